"""ACP agents on the scripted model: a small one of our own, and the real opencode."""

import json
import sys
from contextlib import contextmanager
from pathlib import Path

SMALL = [sys.executable, "-IS", str(Path(__file__).with_name("small_acp_agent.py"))]


def add_agent(reeve, name, command, more=""):
    with (reeve.home / "config.toml").open("a") as config:
        config.write(f"\n[agents.{name}]\nacp = {json.dumps(command)}\n{more}\n")
    return name


@contextmanager
def small_acp(reeve, need=None):
    """`sh` uses its own shell, after a permission request. Once parked it repeats the request by itself."""
    yield add_agent(reeve, "small", [*SMALL, reeve.model.url])


@contextmanager
def small_acp_over_mcp(reeve, need=None):
    """`sh` uses Reeve's `run_command`."""
    yield add_agent(reeve, "small", [*SMALL, reeve.model.url, "mcp"])


@contextmanager
def opencode(reeve, need):
    """Its model calls `bash` or `reeve_run_command`. The scripted model is also a dead end for other traffic."""
    url = reeve.model.url
    provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": f"{url}/v1", "apiKey": "none"}}
    config = {
        "provider": {"scripted": provider | {"models": {"m": {}, "other": {}}}},
        "enabled_providers": ["scripted"],
        "model": "scripted/m",
        "permission": {"*": "ask"},
        "experimental": {"continue_loop_on_deny": True},
        "agent": {"title": {"disable": True}},
        "share": "disabled",
        "snapshot": False,
    }
    unwanted = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
    reeve.env |= {f"OPENCODE_DISABLE_{it}": "1" for it in unwanted}
    reeve.env |= dict.fromkeys(("HTTP_PROXY", "HTTPS_PROXY", "npm_config_registry"), url)
    reeve.env |= {"NO_PROXY": "127.0.0.1,localhost", "TMPDIR": str(reeve.root)}
    reeve.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(config)
    yield add_agent(reeve, "opencode", [need("opencode"), "acp"])
