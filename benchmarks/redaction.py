"""How fast log text is redacted, beside Kingfisher's scanner on the same text.

Run: python benchmarks/redaction.py
"""

import random
import statistics
import string
import time
import tracemalloc
from collections.abc import Callable

from kingfisher_sdk import Scanner

from reeve.secrets.redactor import Redactor

SIZE = 4 << 20
ROUNDS = 7
LINES = {
    '{ip} - - [03/Mar/2025:10:14:07 +0000] "GET /v1/orders/{n}?page=2 HTTP/1.1" 200 {n} "-" "curl/8.5.0"': 35,
    '{{"ts":"2025-03-03T10:14:07Z","level":"info","msg":"request done","trace_id":"{hex}","ms":{n}}}': 30,
    'time=2025-03-03T10:14:07Z level=warn msg="slow query" table=orders rows={n} peer={ip}': 20,
    "Mar  3 10:14:07 web1 systemd[1]: Started session-{n}.scope - Session {n} of User deploy.": 8,
    "I0303 10:14:07.{n} 1 reflector.go:351] Caches populated for *v1.Pod from informers/factory.go:159": 6,
    "Mar  3 10:14:07 web1 sshd[{n}]: Failed password for invalid user admin from {ip} port {n} ssh2": 0.5,
    'time=2025-03-03T10:14:07Z level=debug msg="cache miss" key=orders:{n}': 0.5,
}


def log_text(rng: random.Random) -> str:
    lines, size = [], 0
    while size < SIZE:
        [line] = rng.choices(list(LINES), list(LINES.values()))
        ip, trace = f"10.0.{rng.randrange(256)}.{rng.randrange(256)}", rng.randbytes(16).hex()
        lines.append(line.format(ip=ip, n=rng.randrange(60000), hex=trace) + "\n")
        size += len(lines[-1])
    return "".join(lines)


def word(rng: random.Random, length: int) -> str:
    return "".join(rng.choices(string.ascii_letters + string.digits, k=length))


def seconds(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def compare(title: str, redactor: Redactor, text: str) -> None:
    scanner, data = Scanner(), text.encode()
    rounds = [(seconds(lambda: redactor.redact(text)), seconds(lambda: scanner.scan(data))) for _ in range(ROUNDS)]
    ours, theirs = (len(data) / statistics.median(times) / 1e6 for times in zip(*rounds, strict=True))
    print(f"{title:34} {ours:5.0f} MB/s   Kingfisher {theirs:5.0f} MB/s   ratio {ours / theirs:.2f}")


def main() -> None:
    rng = random.Random(1)
    clean = log_text(rng)
    lines = clean.splitlines(keepends=True)
    for _ in range(40):
        lines[rng.randrange(len(lines))] = rng.choice(
            [f"retrying with ghp_{word(rng, 36)}\n", f"dial postgres://app:{word(rng, 20)}@db/orders failed\n"]
        )
    redactor = Redactor(b"benchmark")
    print(f"first use                          {seconds(lambda: redactor.redact('ready')) * 1e3:5.1f} ms")
    small = seconds(lambda: [redactor.redact("deployment.apps/api restarted\n") for _ in range(5000)])
    print(f"a 30-byte result                   {small / 5000 * 1e6:5.1f} µs")
    compare("log text", redactor, clean)
    compare("with 40 secrets in it", redactor, "".join(lines))

    values = [word(rng, rng.randrange(12, 48)) for _ in range(2000)]
    learning = seconds(lambda: ([redactor.learn(value, "token") for value in values], redactor.redact("ready")))
    print(f"learning 2,000 values              {learning * 1e3:5.1f} ms")
    compare("with 2,000 values known", redactor, clean)

    tracemalloc.start()
    redactor.redact(clean)
    print(f"peak Python memory for 4 MiB       {tracemalloc.get_traced_memory()[1] / 1e6:5.1f} MB, with the result")


if __name__ == "__main__":
    main()
