"""What a step costs beside Claude Code's, and how that grows over a long turn.

A step is the time from the scripted model's response to its next request, in which the agent runs one `echo`. Both
agents are the real programs with their default storage, so Reeve judges, redacts and commits synchronously. Claude Code
is the binary in `claude-agent-sdk`, with an empty environment and a fresh home. It speaks only Anthropic's API.

Run: python benchmarks/step.py [ROUNDS]
"""

import statistics
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

from reeve.testing import ScriptedModel, call

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.installation import Installation

STEPS, EDGE, ROUNDS = 200, 20, 5
MOST_OF_PEER, MOST_GROWTH = 0.5, 1.5
PEER, PROMPT = "Claude Code", "Count."


def script(model: ScriptedModel, tool: str) -> None:
    model.script(*(call(tool, command=f"echo {number}") for number in range(STEPS)))


def step_times(model: ScriptedModel) -> list[float]:
    """In milliseconds. A run counts only if every command's output came back."""
    printed = [str(number) in result.splitlines() for number, result in enumerate(model.results())]
    assert printed == [True] * STEPS, model.results()[:3]
    assert len(model.requests) == STEPS + 1
    return [(after.arrived - before.answered) * 1000 for before, after in pairwise(model.requests)]


def run_reeve(api: str, root: Path) -> list[float]:
    with Installation(root) as reeve:
        reeve.configure(f"max_steps = {STEPS + 1}", api=api)
        script(reeve.model, "run_command")
        reeve("run", PROMPT)
        return step_times(reeve.model)


def run_claude(binary: Path, root: Path) -> list[float]:
    with ScriptedModel() as model:
        script(model, "Bash")
        env = {
            "PATH": "/usr/bin:/bin",
            "HOME": str(root),
            "TMPDIR": str(root),
            "ANTHROPIC_BASE_URL": model.url,
            "ANTHROPIC_API_KEY": "key-of-the-scripted-model",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }
        argv = [binary, "--print", PROMPT, "--allowedTools", "Bash(echo:*)"]
        (work := root / "work").mkdir()
        subprocess.run(argv, cwd=work, env=env, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, check=True)
        return step_times(model)


def claude_binary() -> Path:
    if not ((package := find_spec("claude_agent_sdk")) and package.origin):
        sys.exit("This needs Claude Code: pip install -c constraints.txt claude-agent-sdk")
    return Path(package.origin).parent / "_bundled/claude"


def median(runs: list[list[float]], steps: slice = slice(None)) -> float:
    return statistics.median(time for run in runs for time in run[steps])


def main(rounds: int = ROUNDS) -> None:
    agents = {PEER: partial(run_claude, claude_binary())}
    agents |= {f"reeve, {api}": partial(run_reeve, api) for api in ("anthropic", "openai-chat", "openai-responses")}
    times = {name: [] for name in agents}
    for _ in range(rounds):  # they take turns, so that other load falls on all alike
        for name, run in agents.items():
            with tempfile.TemporaryDirectory() as root:
                times[name].append(run(Path(root)))
    print(f"{'median, ms':24}{'step':>8}{'ratio':>8}{f'first {EDGE}':>10}{f'last {EDGE}':>10}{'growth':>8}")
    for name, runs in times.items():
        step, first, last = median(runs), median(runs, slice(EDGE)), median(runs, slice(-EDGE, None))
        print(f"{name:24}{step:8.1f}{step / median(times[PEER]):8.2f}{first:10.1f}{last:10.1f}{last / first:8.2f}")
    print(f"{'target, at most':32}{MOST_OF_PEER:8.2f}{MOST_GROWTH:28.2f}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
