"""Makes terminal-ui.svg: the real `reeve` in tmux, with three real sshd servers on loopback and the scripted model.

Run: python docs/images/terminal_ui.py
"""

import io
import shutil
import sys
import tempfile
import time
from pathlib import Path

from rich.console import CONSOLE_SVG_FORMAT, Console
from rich.text import Text

from reeve.testing import call, calls
from reeve.tui.themes import terminal_theme

sys.path.insert(0, str(Path(__file__).parents[2] / "tests"))
from support.installation import Installation, fake_token, sh
from support.sshd import Fleet
from support.terminals import Terminal

SIZE = (100, 36)
FINDING = "**web2** alone logs errors: the upstream times out. The limit in `app.env` is only 2 s, so I will raise it."


def capture() -> str:
    sshd = shutil.which("sshd") or "/usr/sbin/sshd"
    with tempfile.TemporaryDirectory(prefix="rv") as root, Installation(Path(root)) as reeve, Fleet(sshd) as fleet:
        reeve.configure("".join(fleet.start(name).toml(groups=["web"]) for name in ("web1", "web2", "web3")))
        for server in fleet.servers:
            line = "502 GET /orders upstream timed out after 2 s" if server.name == "web2" else "200 GET /orders 12 ms"
            (server.home / "app.log").write_text(f"{line}\n")
        (reeve.work / "app.env").write_text(f"GITHUB_TOKEN={fake_token()}\nUPSTREAM_TIMEOUT=2\n")
        edit = call("edit_file", path="app.env", old="TIMEOUT=2", new="TIMEOUT=10")
        reeve.script(calls(sh("tail -n 1 ~/app.log", host="web"), sh("cat app.env")), calls(edit, text=FINDING))
        with Terminal(reeve, size=SIZE, AWS_PROFILE="prod") as terminal:
            terminal.shows("scripted/m")
            terminal.send("Why do some orders fail with 502?")
            terminal.shows("Permission needed")
            time.sleep(2)  # until its keys are live
            return terminal.screen("-e", "-N")


def main() -> None:
    console = Console(file=io.StringIO(), record=True, width=SIZE[0])
    console.print(Text.from_ansi(capture().removesuffix("\n")), no_wrap=True, crop=True)
    # Without the web fonts, so that the picture loads nothing.
    start, end = CONSOLE_SVG_FORMAT.index("@font-face"), CONSOLE_SVG_FORMAT.index(".{unique_id}-matrix")
    template = CONSOLE_SVG_FORMAT[:start] + CONSOLE_SVG_FORMAT[end:].replace("Fira Code", "DejaVu Sans Mono, Menlo")
    picture = Path(__file__).with_name("terminal-ui.svg")
    console.save_svg(str(picture), title="reeve", theme=terminal_theme(dark=True), code_format=template)


if __name__ == "__main__":
    main()
