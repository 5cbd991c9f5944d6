import re
from pathlib import Path

import pytest

from reeve.core.config import parse_config
from reeve.core.errors import ConfigError
from reeve.core.mcp_servers import FromVault, McpServer

MANUAL = Path(__file__).parents[3] / "docs" / "mcp-servers.md"


def test_the_manuals_example_loads():
    servers = parse_config(re.findall(r"```toml\n(.*?)```", MANUAL.read_text(), re.DOTALL)[0], MANUAL).mcp_servers
    assert servers["metrics"].headers == {"Authorization": FromVault(secret="metrics-token", prefix="Bearer ")}
    assert servers["tickets"].tools["create_issue"].pin == {"project": "OPS"}


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("", "either `command`"),
        ('command = ["a"]\nurl = "https://example.com"', "either `command`"),
        ('command = "a --stdio"', "mcp_servers.s.command"),
        ('command = [""]', "start with a program"),
        ('command = ["a"]\ncwd = "here"', "`cwd` must start"),
        ('command = ["a"]\nheaders.A = "b"', "goes with `url`"),
        ('command = ["a"]\nenv."A=" = "b"', "cannot name a variable"),
        ('command = ["a"]\nenv.PORT = 80', "mcp_servers.s.env.PORT"),
        ('command = ["a"]\ntimeout = "soon"', "mcp_servers.s.timeout"),
        ('command = ["a"]\ntools.t.hidden = true', "Did you mean `hide`?"),
        ('command = ["a"]\ntools.t.rename = "a.b"', "`rename` takes"),
        ('command = ["a"]\ntools.t.rename = "other__tool"', "`rename` takes"),
        ('command = ["a"]\ntools.t.rename = "x"\ntools.u.rename = "x"', "both renamed"),
        ('url = "example.com"', "write `url` like"),
        ('url = "https://example.com:port"', "write `url` like"),
        ('url = "https://me:hunter2@example.com"', "credentials in `headers`"),
        ('url = "https://example.com"\nenv.A = "b"', "go with `command`"),
        ('url = "https://example.com"\nheaders."A B" = "b"', "cannot name a header"),
    ],
)
def test_a_bad_entry_is_explained(table, said):
    with pytest.raises(ConfigError, match=re.escape(said)) as caught:
        parse_config(f"[mcp_servers.s]\n{table}", "config.toml")
    assert "hunter2" not in caught.value.message


def test_an_entry_made_in_code_is_checked_too():
    with pytest.raises(ValueError, match="either"):
        McpServer()
