"""The real Claude Code and Codex, in an installation's scratch home and against its scripted model."""

from contextlib import contextmanager, suppress
from pathlib import Path

from support.installation import MODEL_KEY


def _cut_off(reeve):
    """As a proxy the scripted model forwards nothing, so any other traffic ends there."""
    reeve.env |= {"HTTPS_PROXY": reeve.model.url, "HTTP_PROXY": reeve.model.url, "NO_PROXY": "127.0.0.1,localhost"}


@contextmanager
def claude(reeve, need=None):
    _cut_off(reeve)
    reeve.env |= {
        "ANTHROPIC_BASE_URL": reeve.model.url,
        "ANTHROPIC_API_KEY": MODEL_KEY,
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        "CLAUDE_CODE_TMPDIR": str(reeve.root),
        "DISABLE_AUTOUPDATER": "1",
    }
    yield "claude"


@contextmanager
def codex(reeve, need=None, *, settings=""):
    """`settings` are more top-level lines for Codex's config.toml."""
    _cut_off(reeve)
    (reeve.user / ".codex").mkdir(exist_ok=True)
    (reeve.user / ".codex/config.toml").write_text(
        f'model = "gpt-5.5"\nmodel_provider = "scripted"\ncheck_for_update_on_startup = false\n{settings}\n'
        f'[model_providers.scripted]\nname = "scripted"\nbase_url = "{reeve.model.url}/v1"\nwire_api = "responses"\n'
        "[analytics]\nenabled = false\n[feedback]\nenabled = false\n"
    )
    yield "codex"


def programs(reeve):
    """The ids of the vendors' processes that have this installation's home. Linux only: elsewhere, none."""
    found = []
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            theirs = (process / "exe").readlink().name.startswith(("claude", "codex"))
            if theirs and f"HOME={reeve.user}".encode() in (process / "environ").read_bytes().split(b"\0"):
                found.append(int(process.name))
    return found


def plant(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
