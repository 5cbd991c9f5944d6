import signal
import subprocess
import sys

KEEPER = [sys.executable, "-m", "reeve.models.embedded_keeper"]


def test_a_command_that_ignores_interrupts_ends_with_its_input():
    deaf = "import signal, time; signal.signal(2, signal.SIG_IGN); print(input(), flush=True); time.sleep(600)"
    with subprocess.Popen(
        [*KEEPER, sys.executable, "-c", deaf], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as keeper:
        keeper.stdin.write(b"hello\n")
        keeper.stdin.flush()
        assert keeper.stdout.readline() == b"hello\n"
        keeper.stdin.close()
        assert keeper.stdout.read() == b""
    assert keeper.returncode == 128 + signal.SIGINT


def test_the_output_ends_with_the_command_and_its_status_is_kept():
    with subprocess.Popen([*KEEPER, "sh", "-c", "kill -9 $$"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as keeper:
        assert keeper.stdout.read() == b""
    assert keeper.returncode == 128 + signal.SIGKILL
