"""What a step of Claude Code or Codex costs with Reeve's tools, beside the same program alone with its own shell.

A step is as in step.py. Alone, each program runs `echo` unasked and with no sandbox.

Run: python benchmarks/hosted.py [ROUNDS]
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from step import PROMPT, STEPS, median, run_claude, script, step_times  # it puts tests/ on the path
from support import vendors
from support.installation import Installation

from reeve.agents.vendors.entries import CLAUDE, CODEX
from reeve.testing import call

ROUNDS, MOST = 3, 1.5


def run_hosted(kind, root: Path) -> list[float]:
    with Installation(root) as reeve, kind(reeve) as agent:
        reeve.configure(f"max_steps = {STEPS + 1}")
        script(reeve.model, "run_command")
        reeve("run", PROMPT, "--agent", agent)
        return step_times(reeve.model)


def run_codex(root: Path) -> list[float]:
    offline = "features = { plugins = false, remote_plugin = false, apps = false, daemon_auto_start = false }"
    with Installation(root) as place, vendors.codex(place, settings=offline):
        place.script(*(call("exec_command", cmd=f"echo {number}") for number in range(STEPS)))
        argv = [CODEX.program(), "exec", "--skip-git-repo-check", "--sandbox=danger-full-access", PROMPT]
        subprocess.run(argv, cwd=place.work, env=place.env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return step_times(place.model)


def main(rounds: int = ROUNDS) -> None:
    if missing := CLAUDE.why_unavailable() or CODEX.why_unavailable():
        sys.exit(missing)
    pairs = {
        CLAUDE.title: (partial(run_claude, CLAUDE.program()), partial(run_hosted, vendors.claude)),
        CODEX.title: (run_codex, partial(run_hosted, vendors.codex)),
    }
    print(f"{'median step, ms':16}{'alone':>8}{'hosted':>8}{'ratio':>8}")
    for title, pair in pairs.items():
        times = {run: [] for run in pair}
        for run in pair * rounds:  # they take turns, so that other load falls on both alike
            with tempfile.TemporaryDirectory() as root:
                times[run].append(run(Path(root)))
        alone, hosted = map(median, times.values())
        print(f"{title:16}{alone:8.1f}{hosted:8.1f}{hosted / alone:8.2f}")
    print(f"{'target, at most':32}{MOST:8.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
