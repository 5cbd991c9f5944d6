"""How long a whole verdict takes, from shell text to decision. The commands are judged and never run.

Run: python benchmarks/verdict.py
"""

import statistics
import tempfile
import time
from pathlib import Path

from reeve.core.actions import Action, Place, Script
from reeve.warden.warden import Situation, Warden

ROUNDS = 200
FREEZE = Path(__file__).parents[1] / "examples/policies/production-freeze.toml"
COMMANDS = [
    "df -h /var",
    "tail -n 200 /var/log/nginx/error.log | grep -c timeout",
    "kubectl -n shop get pods -o wide",
    "kubectl -n shop rollout restart deploy/api",
    "cd app && git status --short && git log --oneline -5",
    "aws --profile staging ec2 describe-instances --output json | jq '.Reservations | length'",
    "sudo systemctl reload nginx",
    "sed -i 's/workers = 2/workers = 4/' app.conf",
    "rm -rf build",
    "./deploy.sh staging",
    'for ns in shop search; do kubectl -n "$ns" get deploy; done',
]


def measure(warden: Warden, situation: Situation, command: str) -> float:
    """Median milliseconds of CPU. Each round's text differs, so that no cache of whole commands could help."""
    times = []
    for number in range(ROUNDS):
        action = Action(title=command, scripts=(Script(f"{command} # {number}", Place(cwd=situation.cwd)),))
        start = time.process_time()
        warden.judge("run_command", action, situation)
        times.append(time.process_time() - start)
    return statistics.median(times) * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as user:
        files = {
            ".kube/config": "current-context: staging\n",
            "project/.git/HEAD": "ref: refs/heads/main\n",
            "project/deploy.sh": "echo deploying\n",
        }
        for name, text in files.items():
            Path(user, name).parent.mkdir(parents=True, exist_ok=True)
            Path(user, name).write_text(text)
        situation = Situation(cwd=f"{user}/project", env={"HOME": user}, agent="builtin", user="ops", allow="read")
        wardens = [Warden(Path(user, ".reeve"), policy) for policy in (Path(user, "none.toml"), FREEZE)]
        rows = [[measure(warden, situation, command) for warden in wardens] for command in COMMANDS]
    print("no policy  four rules  (ms)")
    for (bare, ruled), command in zip(rows, COMMANDS, strict=True):
        print(f"{bare:9.3f}  {ruled:10.3f}  {command}")
    bare, ruled = map(statistics.median, zip(*rows, strict=True))
    print(f"{bare:9.3f}  {ruled:10.3f}  median")


if __name__ == "__main__":
    main()
