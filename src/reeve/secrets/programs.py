"""Which programs take an argument, or their input, for code."""

import re
from enum import Enum, auto

from reeve.secrets.vocabulary import vocabulary


class Use(Enum):
    DATA = auto()
    PROGRAM = auto()  # the name of what runs
    NAME = auto()  # a variable's name or an arithmetic expression, either of which bash evaluates
    FORMAT = auto()
    SHELL = auto()
    CODE = auto()  # in another language
    SED = auto()
    SQL = auto()


_SHELL = r"(ba|da|a|z|k|mk|c|tc|fi|rba)?sh|\$\{?(SHELL|BASH)\}?"
_INTERPRETER = r"python[\d.]*|perl|ruby|node|php|lua|expect|pwsh|osascript"
_SQL_CLIENT = r"psql|mysql|mariadb|sqlite3|sqlcmd|sqlplus|clickhouse-client|cqlsh|mongosh|mongo"
# These join their operands into a script. The number is how many operands come first, such as the host.
_JOINERS = {"eval": 0, "watch": 0, "parallel": 0, "trap": 0, "alias": 0, "ssh": 1, "autossh": 1, "pdsh": 0, "tmux": 1}
_TAKES_A_SCRIPT = r"su|runuser|flock|script|sg|vagrant|gcloud|nix-shell|screen"
_READS_A_SCRIPT = frozenset({"su", "at", "batch", "crontab", "source", ".", "parallel", "chroot", "nsenter"})
# Wrappers run their first operand. Each has the options that take a value, and the number of operands to skip.
_WRAPPERS = {
    "sudo": ("ugCDhpRrTtU", 0),
    "doas": ("uC", 0),
    "env": ("uC", 0),
    "xargs": ("IdEaLnPs", 0),
    "sshpass": ("pfdP", 0),
    "nice": ("n", 0),
    "ionice": ("cn", 0),
    "exec": ("a", 0),
    "timeout": ("sk", 1),
    "chroot": ("", 1),
    "nsenter": ("t", 0),
    **dict.fromkeys(("command", "builtin", "nohup", "time", "setsid", "stdbuf", "busybox", "coproc"), ("", 0)),
}
_CARRIERS = frozenset({"kubectl", "oc", "docker", "podman", "nerdctl", "lxc", "incus", "find", "systemd-run", "ip"})
_VALUED_OPTIONS = {"ssh": "BbcDEeFIiJLlmOoPpQRSWw", "autossh": "MBbcDEeFIiJLlmOoPpQRSWw", "watch": "n", "pdsh": "wl"}


def _name(word: str) -> str:
    return word.rpartition("/")[2]


def _first_operand(words: list[str], start: int, valued: str) -> int:
    position = start
    while position < len(words) and re.match(r"-.|\w+=", words[position]):
        position += 2 if re.fullmatch(r"-\w+", words[position]) and words[position][-1] in valued else 1
    return position


def _runs_code(name: str) -> bool:
    runners = "|".join((_SHELL, _INTERPRETER, _SQL_CLIENT, _TAKES_A_SCRIPT, "[gm]?awk|sed"))
    return name in _JOINERS or name in _WRAPPERS or bool(re.fullmatch(runners, name))


def _program(words: list[str], index: int) -> int:
    """The position of the innermost program that gets `words[index]`, behind any wrappers."""
    position = 0
    while position < len(words):
        name = _name(words[position])
        if name in _WRAPPERS:
            valued, skipped = _WRAPPERS[name]
            inner = _first_operand(words, position + 1, valued) + skipped
        elif name in _CARRIERS:
            later = range(position + 1, len(words))
            inner = max(
                next((at + 1 for at in later if words[at] in ("--", "-exec", "-execdir")), 0),
                0 if "--" in words[position:] else _last_runner(words, later, index),
            )
        else:
            break
        if not position < inner <= min(index, len(words) - 1):
            break
        position = inner
    return position


def _last_runner(words: list[str], positions: range, index: int) -> int:
    """In `docker exec db mysql`, the container may be named like a program too, so of a run take the last."""
    runners = [at for at in positions if at <= index and words[at] != "exec" and _runs_code(_name(words[at]))]
    return next((at for at in runners if at + 1 not in runners or _name(words[at]) in _WRAPPERS), 0)


def _script_start(words: list[str], program: int) -> int:
    name = _name(words[program])
    position = program + 1
    for _ in range(_JOINERS[name]):
        position = _first_operand(words, position, _VALUED_OPTIONS.get(name, "")) + 1
    while position < len(words) and words[position].startswith("-") and name != "eval":
        position += 2 if words[position][-1] in _VALUED_OPTIONS.get(name, "") else 1
    return position


def _follows(words: list[str], index: int, option: str) -> bool:
    """Whether the word is the value of an option, given apart from it or attached."""
    return bool(re.fullmatch(option, words[index - 1]) or re.match(rf"(?:{option})[= ]", words[index]))


def use_of(words: list[str], index: int) -> Use:
    """What the command does with one of its words."""
    program = _program(words, index)
    if program == index:
        return Use.PROGRAM
    name, before = _name(words[program]), words[program + 1 : index]
    if name in _JOINERS:
        is_code = index >= _script_start(words, program) or re.match(r"(?i)(-o)?\w+command[= ]", words[index])
        return Use.SHELL if is_code else Use.DATA
    if re.fullmatch(_SHELL, name) or name in ("source", "."):
        is_first = _first_operand([*words[:index], ""], program + 1, "oO") == index
        return Use.SHELL if is_first or words[index - 1] == "-c" else Use.DATA
    if re.fullmatch(_TAKES_A_SCRIPT, name) or name == "env":
        return Use.SHELL if _follows(words, index, r"-\w*[cS]|--command|--run") else Use.DATA
    if name == "ansible":
        return Use.SHELL if _follows(words, index, "-a|--args") else Use.DATA
    if name in vocabulary("namers"):
        return Use.DATA if name != "let" and re.match(r"(?!REEVE_SECRET)\w+=", words[index]) else Use.NAME
    if name == "printf":
        return Use.NAME if before == ["-v"] else Use.FORMAT if before in ([], ["--"]) else Use.DATA
    if any(re.fullmatch(_SHELL, _name(word)) for word in before) and _follows(words, index, r"-\w*c"):
        return Use.SHELL  # behind a wrapper that is not listed
    return _use_by_interpreter(name, words, program, index)


def _use_by_interpreter(name: str, words: list[str], program: int, index: int) -> Use:
    if re.fullmatch(_INTERPRETER, name):
        return Use.CODE if _follows(words, index, r"-\w*[ceEpr]|--eval|-Command") else Use.DATA
    if re.fullmatch(_SQL_CLIENT, name):
        is_query = _follows(words, index, r"-\w*[ceqQ]|--(command|execute|query|eval)") or name == "sqlite3"
        return Use.SQL if is_query else Use.DATA
    is_first = _first_operand([*words[:index], ""], program + 1, "vFf") == index
    if re.fullmatch("[gm]?awk", name) and is_first:
        return Use.CODE
    if name == "sed" and (is_first or _follows(words, index, r"-\w*e|--expression") or words[index - 1] == ""):
        return Use.SED
    return Use.DATA


def inner_script(words: list[str], index: int) -> str:
    """The script that a word of `Use.SHELL` is part of."""
    program = _program(words, index)
    if _name(words[program]) in _JOINERS and index >= (start := _script_start(words, program)):
        return " ".join(words[start:])
    return re.sub(r"^--[\w-]+=", "", words[index])


def runs_input(words: list[str]) -> Use:
    """What the command does with its standard input."""
    if not words:
        return Use.DATA
    program = _program(words, len(words))
    name, rest = _name(words[program]), words[program + 1 :]
    if name in ("ssh", "autossh"):
        return _remote_input(" ".join(words[_script_start(words, program) :]))
    if re.fullmatch(_SHELL, name) or name == "su":
        script = next((rest[at + 1] for at, word in enumerate(rest[:-1]) if re.fullmatch(r"-\w*c", word)), None)
        if script is not None:
            # xargs writes its input into the script.
            is_template = "xargs" in words[:program] and any(re.match("-[Ii]", word) for word in words[:program])
            return Use.SHELL if is_template else _remote_input(script)
        operands = [word for word in rest if word[:1] != "-" and word not in ("/dev/stdin", "pipefail")]
        return Use.DATA if operands and name != "su" and "-s" not in rest else Use.SHELL
    if name in _READS_A_SCRIPT or name == "eval" or (name == "sudo" and {"-i", "-s"} & set(rest)):
        return Use.SHELL
    if re.fullmatch(_INTERPRETER, name) and ("-" in rest or all(word.startswith("-") for word in rest)):
        return Use.CODE
    return Use.SQL if re.fullmatch(_SQL_CLIENT, name) else Use.DATA


def _remote_input(script: str) -> Use:
    """What a script given as text does with its input. An empty one is a login shell."""
    if not script.strip():
        return Use.SHELL
    commands = re.split(r"[;&|\n()]+", re.sub(r"""["']""", "", script))
    uses = {runs_input(command.split()) for command in commands}
    return next((use for use in (Use.SHELL, Use.CODE, Use.SQL) if use in uses), Use.DATA)
