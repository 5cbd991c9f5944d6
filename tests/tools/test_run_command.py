import asyncio
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.tool_calls import Bench, Job, until

from reeve.core.actions import Action, Place, Script
from reeve.core.errors import ReeveError
from reeve.tools.tool import Passage


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    with Bench(tmp_path_factory.mktemp("commands")) as bench:
        yield bench


def sh(bench, command, **options):
    return bench.call("run_command", command=command, **options)


def test_a_result_has_the_status_and_both_streams(bench):
    result = sh(bench, "echo out; echo err >&2; exit 3")
    assert (result.status, result.summary, result.exit_status) == ("failed", "exit status 3", 3)
    assert result.passages == (Passage("out\n"), Passage("err\n", "stderr"))
    assert (sh(bench, "true").status, sh(bench, "true").passages) == ("ok", ())
    assert not list(bench.tmp.iterdir())


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("cat\nread line\necho after", "after\n"),
        ("cat <<'END'\n$a \\n 'b'\nEND\necho $LINENO", "$a \\n 'b'\n4\n"),
        ("echo a \\\n b # comment", "a b\n"),
        ("shopt -s extglob\ncase aa in +(a)) echo yes;; esac", "yes\n"),
        ("yes | head -1; echo ${PIPESTATUS[0]}", "y\n141\n"),
        ("(: </dev/tty) 2>/dev/null || echo no terminal", "no terminal\n"),
        ("echo $PAGER $GIT_PAGER $GIT_TERMINAL_PROMPT", "cat cat 0\n"),
        ("echo late > >(sleep 0.01; cat)", "late\n"),
        ("printf 'a\\377b'", "a\ufffdb"),
        pytest.param(f": {'x' * 200_000}\necho long", "long\n", id="longer than a pipe"),
    ],
)
def test_scripts_behave_as_written_and_wait_for_nobody(bench, command, output):
    assert sh(bench, command).passages == (Passage(output),)


@settings(max_examples=60)
@given(st.text(st.sampled_from("\\'\"$`!\n\r\x01\x7fnx0") | st.characters(codec="utf-8", min_codepoint=1), min_size=1))
def test_any_text_reaches_bash_unchanged(bench, text):
    assert sh(bench, f"printf %s {shlex.quote(text)}").passages == (Passage(text),)


@pytest.mark.parametrize(
    ("command", "status", "message"),
    [
        ("true\n\nno-such-program", 127, "line 3: no-such-program"),
        ("true\nfi\necho never", 2, "line 2: syntax error"),
        ("echo 'open", 2, "unexpected EOF"),
        ("-x", 127, "-x: command not found"),
    ],
)
def test_errors_name_the_right_line(bench, command, status, message):
    result = sh(bench, command)
    [passage] = result.passages
    assert (result.exit_status, passage.label) == (status, "stderr")
    assert message in passage.text


def test_a_signal_and_a_timeout_are_named(bench):
    assert sh(bench, "kill -9 $$").summary.startswith("exit status 137 (Killed")
    result = sh(bench, "echo so far; sleep 30", timeout_s=0.4)
    assert (result.status, result.summary, result.exit_status) == ("failed", "timed out after 0.4 s", None)
    assert result.passages == (Passage("so far\n"),)


def test_the_directory_judged_is_the_one_used(bench):
    assert bench.describe("run_command", command="ls") == Action(
        title="ls", scripts=(Script("ls", Place(cwd=str(bench.work))),)
    )
    assert bench.describe("run_command", command="ls", cwd="~").scripts[0].place.cwd == str(bench.user)
    assert sh(bench, "pwd", cwd="../user").passages == (Passage(f"{bench.user}\n"),)
    assert sh(bench, "pwd", cwd="gone").summary == (
        f"not run: working directory {bench.work}/gone: No such file or directory"
    )


@pytest.mark.parametrize("command", ["echo \0", "echo \ud800"])
def test_text_that_bash_cannot_take_is_refused(bench, command):
    tool, job = bench.tools["run_command"], Job()
    job.witness = bench.wait(tool.witness({}, job.call_id))
    with pytest.raises(ReeveError, match=r"NUL|surrogate"):
        bench.wait(tool.run({"command": command}, job))
    assert bench.recover("run_command", job) is None


def test_an_interrupt_stops_the_command_and_keeps_its_output(bench):
    tool, job, arguments = bench.tools["run_command"], Job(), {"command": "echo so far; : > up; sleep 30"}

    async def scenario():
        job.witness = await tool.witness(arguments, job.call_id)
        waiting = asyncio.create_task(tool.run(arguments, job))
        await until((bench.work / "up").exists)
        waiting.cancel()
        return await tool.recover(arguments, job, stop=True)

    result = bench.wait(scenario())
    assert (result.status, result.passages) == ("stopped", (Passage("so far\n"),))
    result.release()
    assert bench.recover("run_command", job, **arguments).status == "unknown"


@pytest.mark.parametrize("count", [500_000, 1_000_000])
def test_long_output_is_whole_or_says_how_much_is_missing(bench, count):
    text = sh(bench, f"seq -f %.0f 1000001 {1_000_000 + count}").passages[0].text
    lines = text.splitlines()
    missing = [int(line.split()[1].replace(",", "")) for line in lines if len(line) != 7]
    assert (lines[0], lines[-1], len(missing)) == ("1000001", str(1_000_000 + count), count == 1_000_000)
    assert (len(lines) - len(missing)) * 8 + sum(missing) == count * 8
