"""What kubectl, gcloud, Terraform and git have selected, read from their own files and cached until those change."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from reeve.core import tomlfile
from reeve.core.errors import ConfigError

T = TypeVar("T")


class Unreadable(Exception):
    """The file is there, and what it selects cannot be told."""


class _Target(Struct):
    namespace: str | None = None


class _Named(Struct):
    name: str
    context: _Target | None = None


class _Kubeconfig(Struct, rename="kebab"):
    current_context: str | None = None
    contexts: list[_Named] | None = None


def kube_context(files: Sequence[str]) -> str:
    """Where several files are listed, the first to set a value wins."""
    return next(filter(None, (_read(file, _kubeconfig).current_context for file in files)), "")


def kube_namespace(files: Sequence[str], context: str) -> str:
    for file in files:
        for named in _read(file, _kubeconfig).contexts or ():
            if named.name == context:
                return (named.context and named.context.namespace) or "default"
    return ""


def gcloud_project(folder: str, configuration: str) -> str:
    name = configuration or _read(f"{folder}/active_config", str.strip) or "default"
    return _read(f"{folder}/configurations/config_{name}", _core_project)


def terraform_workspace(directory: str, data_dir: str) -> str:
    folder = os.path.join(directory, data_dir or ".terraform")
    return _read(f"{folder}/environment", str.strip) or ("default" if os.path.isdir(folder) else "")


def git_branch(directory: str, git_dir: str) -> str:
    """Empty outside a repository, and on a detached head."""
    found = (f"{folder}/.git" for folder in upward(os.path.realpath(directory)))
    path = os.path.join(directory, git_dir) if git_dir else next(filter(os.path.exists, found), "")
    if not path:
        return ""
    if os.path.isfile(path):  # a linked worktree or a submodule
        path = os.path.join(os.path.dirname(path), _read(path, str.strip).removeprefix("gitdir: "))
    branch = _read(f"{path}/HEAD", str.strip).partition("ref: refs/heads/")[2]
    if branch == ".invalid":  # the reftable format keeps the real head elsewhere
        raise Unreadable
    return branch


def upward(directory: str) -> Iterator[str]:
    """An absolute directory and each above it, the root as empty text."""
    directory = directory.rstrip("/")
    while directory:
        yield directory
        directory = directory.rpartition("/")[0]
    yield ""


def _read(path: str, parse: Callable[[str], T]) -> T:
    try:
        value: T = _watched(path, parse).get()
    except (ConfigError, ValueError):
        raise Unreadable from None
    return value


@lru_cache(maxsize=256)
def _watched(path: str, parse: Callable[[str], T]) -> tomlfile.Watched[T]:
    def load(file: Path) -> T:
        if os.path.exists(file) and not os.path.isfile(file) and file != Path(os.devnull):
            raise Unreadable  # reading a pipe would block, or take what the command was meant to get
        return parse(tomlfile.read_text(file))

    return tomlfile.Watched(Path(path), load)


def _kubeconfig(text: str) -> _Kubeconfig:
    if not text:
        return _Kubeconfig()
    import yaml

    try:
        # The base loader keeps a context named `2024` or `on` as text. libyaml's would crash on deep nesting.
        data = yaml.load(text, yaml.BaseLoader) or {}
        present = {key: value for key, value in data.items() if value not in ("", "null", "~")}
        return msgspec.convert(present, _Kubeconfig)
    except (yaml.YAMLError, RecursionError, AttributeError, msgspec.ValidationError):
        raise Unreadable from None


def _core_project(text: str) -> str:
    if not text:
        return ""
    import configparser

    parser = configparser.ConfigParser(interpolation=None, strict=False)
    try:
        parser.read_string(text)
    except configparser.Error:
        raise Unreadable from None
    return parser.get("core", "project", fallback="")
