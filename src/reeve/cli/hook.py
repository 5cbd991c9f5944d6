"""`reeve hook`."""

import os
from pathlib import Path

import click

from reeve.cli.config_file import replace_file
from reeve.cli.opening import with_node
from reeve.cli.output import say, warn
from reeve.core import tomlfile
from reeve.core.errors import ConfigError
from reeve.hook.answering import hook_profile
from reeve.hook.guarding import user_settings
from reeve.hook.settings import hook_command, parse, with_hook
from reeve.runtime.node import Node
from reeve.runtime.upkeep import record

_LIMITS = """
The control level is `gated`: Claude runs its own tools, and Warden judges each call first. It does not:
  - hide secrets from Claude's model: only the journal is redacted
  - keep edits for `reeve undo`, or run commands in a sandbox
  - send requests to `reeve inbox`: you answer them at Claude's own prompt
  - see @file mentions, ! commands, other hooks, or what an approved script goes on to do
  - hold if hooks are switched off, by a flag or by a repository's settings
For all of Reeve's promises, use `reeve run --agent claude`. To remove the hook: `reeve hook uninstall claude`."""

_agent = click.argument("agent", type=click.Choice(["claude"]), expose_value=False)
_project = click.option("--project", is_flag=True, help="Only in this folder, through .claude/settings.local.json.")


@click.group()
def hook() -> None:
    """Have Warden judge, and the journal record, each call of your own Claude Code."""


@hook.command()
@_agent
@_project
@click.option("--profile", default="default", metavar="NAME", help="The profile whose level and rulebooks apply.")
def install(project: bool, profile: str) -> None:
    """Add the hook to Claude Code's settings. All else in them stays as it is."""
    path = _settings(project)

    async def work(node: Node) -> bool:
        hook_profile(node.store.config(), profile)
        if parse(_read(path), path).get("disableAllHooks"):
            raise ConfigError(f"{path} sets `disableAllHooks`, so the hook would not run. Remove that setting first.")
        return await _edit(node, "hook.install", path, hook_command(node.store.home, profile))

    changed = with_node(work)
    say(f"Added the hook to {path}. Restart Claude Code." if changed else f"The hook is already in {path}.")
    say(_LIMITS)


@hook.command()
@_agent
@_project
def uninstall(project: bool) -> None:
    """Take the hook out again. What it recorded stays in the journal."""
    path = _settings(project)
    if with_node(lambda node: _edit(node, "hook.uninstall", path, None)):
        say(f"Removed the hook from {path}. Restart Claude Code.")
    else:
        warn(f"{path} has no hook of Reeve's.")


def _settings(project: bool) -> Path:
    return Path(".claude/settings.local.json").absolute() if project else user_settings(os.environ)


def _read(path: Path) -> str:
    """With its byte order mark, if it has one."""
    return path.read_bytes().decode() if tomlfile.read_text(path) else ""


async def _edit(node: Node, operation: str, path: Path, command: str | None) -> bool:
    text = _read(path)
    if (edited := with_hook(text, path, command)) == text:
        return False
    await record(node.store, operation, str(path))
    path.resolve().parent.mkdir(parents=True, exist_ok=True)
    replace_file(path.resolve(), edited)
    return True
