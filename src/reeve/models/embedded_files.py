"""Finding a model's files: in a folder, in the Hugging Face cache, or by downloading them once."""

import fnmatch
import os
import re
import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from reeve.core.errors import ConfigError, ReeveError
from reeve.core.text import shorten

_HUB_NAME = re.compile(r"(\w[\w.-]{0,95}/)?\w[\w.-]{0,95}", re.ASCII)
_REQUIRED = ("config.json", "tokenizer.json", "tokenizer_config.json", "model*.safetensors")
# A repository often holds the same weights in several other formats too.
_WANTED = [
    "chat_template.jinja",
    "config.json",
    "generation_config.json",
    "model-*.safetensors",
    "model.safetensors",
    "model.safetensors.index.json",
    "tokenizer.json",
    "tokenizer_config.json",
]
_SPARE_BYTES = 100_000_000  # the journal may be on the same disk
_NOTICE_BYTES = 50_000_000  # the least progress that is worth a line


def folder_named(name: str) -> Path | None:
    """The model folder that `name` refers to, or None if it is a Hugging Face name."""
    if name.isprintable() and os.path.isdir(folder := os.path.expanduser(name)):
        _require_model(name, _listing(folder))
        return Path(folder).absolute()
    if not _HUB_NAME.fullmatch(name):
        raise ConfigError(f"{shorten(name, 200)!r} is neither a folder nor a Hugging Face name such as owner/model.")
    return None


def fetch(name: str, notice: Callable[[str], None]) -> Path:
    """The folder that holds the model. The network is used only if some of its files are missing."""
    from huggingface_hub import errors

    try:
        return folder_named(name) or _cached(name) or _download(name, notice)
    except ReeveError:
        raise
    except errors.DryRunError as error:
        raise _refusal(name, error.__cause__) from None
    except Exception as error:  # the hub's client passes on the errors of HTTP, Xet and the disk as they come
        raise _refusal(name, error) from None


def _listing(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError as error:
        raise ConfigError(f"Cannot read {folder}: {error.strerror}.") from None


def _require_model(name: str, files: list[str]) -> None:
    if missing := [pattern for pattern in _REQUIRED if not fnmatch.filter(files, pattern)]:
        raise ConfigError(
            f"{name} is not a model that Reeve can run: it has no {', '.join(missing)}. "
            "Choose a chat model with safetensors weights."
        )


def _cached(name: str) -> Path | None:
    from huggingface_hub import errors, snapshot_download

    with suppress(errors.LocalEntryNotFoundError, ConfigError):
        return folder_named(snapshot_download(name, allow_patterns=_WANTED, local_files_only=True))
    return None


def _download(name: str, notice: Callable[[str], None]) -> Path:
    from huggingface_hub import constants, hf_hub_download, snapshot_download

    files = snapshot_download(name, allow_patterns=_WANTED, dry_run=True)
    _require_model(name, [file.filename for file in files])
    size = sum(file.file_size or 0 for file in files if file.will_download)
    cache = Path(constants.HF_HUB_CACHE)
    cache.mkdir(parents=True, exist_ok=True)
    if (free := shutil.disk_usage(cache).free) < size + _SPARE_BYTES:
        raise ReeveError(
            "resource_exhausted",
            f"{name} needs {_amount(size + _SPARE_BYTES)} of disk space, and {cache} has {_amount(free)}. "
            "Free some, or point HF_HUB_CACHE at a larger disk.",
        )
    notice(f"Downloading {name} ({_amount(size)}) to {cache}. This happens once.")
    meter = _meter(size, notice)
    for file in files:  # on this thread, so that an interrupt removes the partial file
        hf_hub_download(name, file.filename, revision=file.commit_hash, tqdm_class=meter)
    # This records the revision and its list of files, which `_cached` needs.
    return Path(snapshot_download(name, allow_patterns=_WANTED))


def _meter(size: int, notice: Callable[[str], None]) -> type[Any]:
    """A progress bar class for huggingface_hub that gives a notice for each tenth of `size`."""
    from huggingface_hub.utils.tqdm import tqdm

    done = reported = 0

    class Meter(tqdm):
        def update(self, n: float | None = 1) -> None:
            nonlocal done, reported
            done += int(n or 0)
            if done - reported >= max(size // 10, _NOTICE_BYTES) and done < size:
                reported = done
                notice(f"Downloaded {_amount(done)} of {_amount(size)}.")

        def update_transfer(self, _: object, **__: object) -> None:
            """Without these two, a Xet download opens a second bar and each byte counts twice."""

        set_transfer_postfix_str = update_transfer

    return Meter


def _refusal(name: str, cause: BaseException | None) -> ReeveError:
    from huggingface_hub import errors

    status = cause.response.status_code if isinstance(cause, errors.HfHubHTTPError) else None
    if isinstance(cause, errors.HFValidationError) or status in (401, 403, 404):
        return ConfigError(
            f"{name} is not a folder, and Hugging Face has no such model that you may download. "
            "Check the name; for a private or gated model, set HF_TOKEN."
        )
    return ReeveError(
        "unavailable",
        f"Cannot download {name}: {shorten(str(cause), 200).rstrip('.')}. "
        "Check the network and the disk, or give the path of a folder that holds the model.",
    )


def _amount(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
