"""A home in one file, and back."""

import os
import shutil
import tarfile
import tempfile
import zlib
from contextlib import closing
from pathlib import Path

from reeve.core.clock import now
from reeve.core.errors import ConfigError, ReeveError
from reeve.core.home import Home
from reeve.journal.database import Database
from reeve.journal.locks import Locks
from reeve.journal.reader import Reader
from reeve.journal.verification import verify
from reeve.secrets.keys import KEY_FINGERPRINT, load_keys

_JOURNAL, _KEY = "journal.db", "master.key"


def _members(home: Home) -> dict[str, Path]:
    return {"config.toml": home.config, "policy.toml": home.policy, _KEY: home.key, _JOURNAL: home.journal}


def back_up(home: Home, database: Database, target: Path, *, with_key: bool) -> None:
    """Safe while turns run. The file appears whole or not at all."""
    if target.exists():
        raise ReeveError("failed_precondition", f"{target} exists. Choose another name.")
    if not target.parent.is_dir():
        raise ConfigError(f"There is no folder {target.parent}.")
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".reeve-") as folder:
        copy, draft = Path(folder, _JOURNAL), Path(folder, "archive")
        database.copy_to(copy)
        copy.chmod(0o600)
        draft.touch(0o600)
        with draft.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=6, dereference=True) as archive:
                for name, path in (_members(home) | {_JOURNAL: copy}).items():
                    if path.exists() and (with_key or name != _KEY):
                        archive.add(path, name)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)


def restore(home: Home, source: Path, *, force: bool) -> Path | None:
    """Nothing is touched until the backup has verified. Returns the folder that holds whatever it replaced."""
    home.create()
    if not force and _has_records(home):
        raise ReeveError("failed_precondition", f"{home.path} has a journal already. Add --force to move it aside.")
    if any(Locks(home.locks).is_held(lock.name) for lock in home.locks.iterdir()):
        raise ReeveError("failed_precondition", "A turn is being driven. Stop it first: see `reeve threads list`.")
    with tempfile.TemporaryDirectory(dir=home.path, prefix="restoring-") as folder:
        unpacked = _unpack(source, Path(folder), list(_members(home)))
        _check(unpacked[_JOURNAL], unpacked.get(_KEY, home.key), source)
        targets = {name: path for name, path in _members(home).items() if name in unpacked}
        if _KEY in targets and home.key.exists() and home.key.read_bytes() == unpacked[_KEY].read_bytes():
            del targets[_KEY]
        companions = [Path(f"{home.journal}-{suffix}") for suffix in ("wal", "shm")]
        replaced = [path for path in (*targets.values(), *companions) if path.exists()]
        aside = home.path / f"replaced-{now().replace(':', '')}"
        for path in replaced:
            aside.mkdir(mode=0o700, exist_ok=True)
            shutil.move(path, aside / path.name)
        for name, path in targets.items():
            shutil.move(unpacked[name], path)
    return aside if replaced else None


def _has_records(home: Home) -> bool:
    if not home.journal.exists():
        return False
    try:
        with closing(Database(home.journal)) as database:
            return bool(database.execute("SELECT 1 FROM events LIMIT 1"))
    except ReeveError:
        return True


def _unpack(source: Path, folder: Path, names: list[str]) -> dict[str, Path]:
    """Only the names that a backup has, and only as plain files."""
    unpacked = {}
    try:
        with tarfile.open(source) as archive:
            for member in archive:
                if member.name in names and member.isfile() and (content := archive.extractfile(member)):
                    path = unpacked[member.name] = folder / member.name
                    path.touch(0o600)
                    with path.open("wb") as file:
                        shutil.copyfileobj(content, file)
                        file.flush()
                        os.fsync(file.fileno())
    except (tarfile.TarError, EOFError, zlib.error):
        unpacked.clear()
    if _JOURNAL not in unpacked:
        raise ConfigError(f"{source} is not a whole backup made by `reeve backup`. Nothing was changed.")
    return unpacked


def _check(journal_path: Path, key_path: Path, source: Path) -> None:
    with closing(Database(journal_path)) as database:
        journal = Reader(database)
        keys = load_keys(key_path, journal.setting(KEY_FINGERPRINT) or "")
        if faults := verify(journal, keys.chain).faults:
            raise ReeveError("failed_precondition", f"{source} does not verify, so nothing was changed. {faults[0]}")
