"""The real UI in a real terminal: a tmux server of the installation's own."""

import shlex
import subprocess
from itertools import count

from support.installation import BIN, until

_servers = count()


class Terminal:
    """When `reeve` ends, the screen stays, with its exit status and the terminal's modes."""

    def __init__(self, reeve, *arguments, size=(80, 24), **env):
        self._reeve, self._socket = reeve, reeve.root / f"tmux{next(_servers)}"
        self._env = reeve.env | {"COLORTERM": "truecolor"} | env
        command = f'{shlex.join([str(BIN / "reeve"), *map(str, arguments)])}; echo "exit $?"; stty -a; read _'
        self.tmux("new-session", "-d", "-x", size[0], "-y", size[1], "bash", "-c", command)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.tmux("kill-server")

    def tmux(self, *arguments):
        argv = ["tmux", "-u", "-f", "/dev/null", "-S", self._socket, *map(str, arguments)]
        return subprocess.run(argv, env=self._env, cwd=self._reeve.work, capture_output=True, text=True).stdout

    def screen(self, *options):
        return self.tmux("capture-pane", "-p", *options)

    def shows(self, text):
        try:
            return until(lambda: text in (screen := self.screen("-J")) and screen)
        except AssertionError:
            raise AssertionError(f"{text!r} never showed:\n{self.screen()}") from None

    def press(self, *keys):
        self.tmux("send-keys", *keys)

    def type(self, text):
        self.press("-l", text)

    def send(self, text):
        self.type(text)
        self.press("Enter")

    def answer(self, key, until_shown):
        """A request ignores keys at first, so press until it takes one."""
        until(lambda: until_shown in self.screen() or self.press(key) or self.tmux("run-shell", "sleep 0.3"))
        self.press("C-u")  # the last may have come too late, and gone into the prompt

    def processes(self):
        """The ids of the CLI and of the UI."""
        shell = self.tmux("display-message", "-p", "#{pane_pid}").strip()
        cli = _pgrep("-P", shell)
        return cli, _pgrep("-P", cli, "-f", "reeve.tui")


def _pgrep(*arguments):
    return int(subprocess.run(["pgrep", *map(str, arguments)], capture_output=True, check=True).stdout)
