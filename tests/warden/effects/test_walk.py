"""Shell syntax, with the forms that tree-sitter misreads. No command here is run, but for `printf` in the last test."""

import shlex
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.effects import EXAMPLES, effect, parts

from reeve.core.actions import within

READS = [
    "",
    "# nothing",
    "cd app && git status",
    'grep "rm -rf" x.sh',
    "ls 2>/dev/null >&2",
    "ls\r\npwd\r\n",
    "ls \\\n  -l # rm x",
    "/usr/bin/ls",
    "LC_ALL=C TZ=UTC NS=x PAGER=cat ls",
    "export PATH=$PATH:/usr/sbin",
    "echo `ls` `pwd`",
    "cat <<EOF\n  $(date)\nEOF",
    "cat <<'EOF'\n`rm x` $(rm x)\nEOF",
    'for f in *.log; do sed -n 1p "$f"; done',
    'find . | while read -r f; do sort "$f"; done',
    'sort -- "$(cat f)"',
    "for ((i = 0; i < 3; i++)); do echo $((i * 2)); done",
    "case $1 in a|b) ls;; *) pwd;; esac",
    'hosts=(a b); for h in "${hosts[@]}"; do ssh "$h" uptime; done',
    'echo é\\é "ü"',
]
CHANGES = [
    "sed {-n,-i} p f",
    "sed -n p f -i",
    "ls >&out",
    "ls >|out",
    "ls 3>out",
    "! ls >out",
    "ls && ls >out",
    "{ ls; } >out",
    "if true; then ls; fi >out",
    "while false; do :; done >out",
    "for a in -n -i; do sed $a p f; done",
    'A=(-i p); sed "${A[@]}" f',
    "command export X=-i; sed $X p f",
    "sed -n '1{w out\n}' f",
    "sed 's/[/]/x/w out' f",
    'awk \'{printf("%s", $1) > "o"}\' f',
    "awk '{print $1,\n$2 > \"o\"}' f",
    "sort -nrof f",
    "cat <<EOF >out\nx\nEOF",
    "kubectl apply -f a --dry-run=client --dry-run=none",
    "curl -sXPOST x",
    "x=$(ls >out)",
]
OPAQUE = [
    "X=-i; false && X=-n; sed $X p f",
    "X=-n; while true; do sed $X p f; X=-i; done",
    "X=-n; if a=1; then X=-i; fi; sed $X p f",
    "read X; sed $X p f",
    'sed "$(echo -i; true)" p f',
    "for PATH in /tmp; do ls; done",
    ": ${PATH:=/tmp} ${PAGER:=./x}",
    "x='a[$(id)]'; echo $((x))",
    "echo ${x@P}",
    "ls() { cat; }; ls",
    "l[s]",
    "/bin/../tmp/ls",
    "cat </dev/tcp/example.com/80",
    "awk '{a = b / 2; system(\"x\"); c = d / 2}' f",
    "IFS=,; X=-n,-i; sed $X p f",
    'set -- -i; sed "$1" p f',
    "printf -v X %s -i; sed $X p f",
    "find . -name x $(cat f)",
    "sudo PATH=/tmp ls",
    "sed ${X#a} p f",
    "X=a-i; sed ${X#a} p f",
    "X=a/-i; sed ${X##*/} p f",
    "sed $(printf '%s' -i) p f",
    "ls | sed 's/.*/-i/' | xargs sed p f",
    "sort $(ls; echo -of)",
    "echo ls <> f",
    "git log $(cat f)",
    "sysctl $(cat f)",
    "git branch $(cat f)",
    "git config $(cat f)",
    "ifconfig $(cat f)",
    "uniq $(cat f)",
    "cat <<EOF; rm x\na\nEOF",
    "cat <<EOF\n EOF\n'\nEOF\nrm x #'",
    "{rm,x}",
    "PAGER=./x git log",
    "./ls",
    "X=ls; $X",
    "X=get; kubectl $X pods",
]
DESTROYS = [
    "cat <<EOF\na `rm x` b\nEOF",
    "cat <<EOF\n  $(rm x)\nEOF",
    "echo ${x:-`rm x`}",
    'echo "${x:-$(rm x)}"',
    "r\\\nm x",
    "git push >/dev/null --force",
    "git push 2>&1 <<EOF --force\nx\nEOF",
    "ls\n\\rm x",
    "echo `ls` `rm x`",
    "echo `echo \\`rm x\\``",
    'X="$a"b$ls rm x',
    "echo \\ #; rm x",
    'echo "a"#; rm x',
    "echo $(ls)#; rm x",
    "time (rm x)",
    "time { rm x; }",
    "cat <<EOF | rm x\na\nEOF",
    "cat <<EOF && rm x\na\nEOF",
    "[[ -n $(rm x) ]]",
    "(( $(rm x) ))",
    "echo $(( $(rm x) ))",
    "case $(rm x) in a) ;; esac",
    "case a in $(rm x)) ;; esac",
    "for i in $(rm x); do :; done",
    "a=($(rm x))",
    "a[$(rm x)]=1",
    "ls > >(rm x)",
    'cat <<< "$(rm x)"',
    "$'rm' x",
    "r''m x",
    "X=rm; $X f",
    "coproc rm x",
    "! rm x",
    "ls | tee >(rm x)",
    "echo ${x/a/$(rm x)}",
    "echo ${x[$(rm x)]}",
    "if ls; then :; elif rm x; then :; fi",
    'ls "unterminated; ls\n"; rm x; echo \'',
    "export A=$(rm x)",
    "echo $((ls); (rm x))",
    "git reset --har",
    "git -c a=b reset --hard",
    "X=--hard; git reset $X",
    "function f { rm x; }",
    "ls &\nrm x",
    "for ((i=0;i<$(rm x);i++)); do :; done",
    "echo a >$(rm x)",
    "[ a ] && [ b -o $(rm x) ]",
]


@pytest.mark.parametrize(
    ("expected", "scripts"), [("read", READS), ("change", CHANGES), ("opaque", OPAQUE), ("destroy", DESTROYS)]
)
def test_the_effect_survives_the_syntax(expected, scripts):
    assert [(script, effect(script)) for script in scripts if effect(script) != expected] == []


@pytest.mark.parametrize(
    "script",
    [
        "echo " + "a" * 200_000,
        "echo " + "$(" * 500 + "ls" + ")" * 500,
        "echo " + "${a:-" * 500 + "}" * 500,
        "sudo " * 500 + "ls",
        "ls;" * 3000,
        ")" * 100_000,
        "a=xx;" + "a=$a$a;" * 99,
        "for a in 1 2 3 4 5; do " * 20 + "ls;" + "done;" * 20,
        "ls \0",
    ],
    ids=lambda script: repr(script[:12]),
)
def test_a_script_past_a_limit_is_opaque(script):
    assert effect(script) == "opaque"


@pytest.mark.parametrize("start", ["{", "{1", "{1..", "{1..2"])
def test_a_range_with_any_character_cannot_crash_the_parser(start):
    assert {effect(f"echo {start}{chr(point)}") for point in range(0x10000, 0x110000, 0x1000)} == {"opaque"}
    assert effect(f"echo {start}\U0009ca8d; rm a") == "destroy"


commands = st.sampled_from([command for _, command in EXAMPLES if "\n" not in command and command[-1] != "&"])
WRAPPERS = [
    *(f"{wrapper} {{quoted}}" for wrapper in ("sh -c", "sudo bash -c", "ssh web1", "watch", "eval", "su app -c")),
    "ansible web -m shell -a {quoted}",
    *(f"{wrapper} sh -c {{quoted}}" for wrapper in ("kubectl exec web --", "docker exec web", "xargs", "timeout 5")),
    "find . -exec sh -c {quoted} \\;",
    "({text})",
    'echo "$({text})"',
    "cat <({text})",
    "if true; then {text}; fi",
    "while true; do {text}; done",
    "bash <<'END'\n{text}\nEND",
]


@settings(max_examples=500)
@given(commands, st.sampled_from(WRAPPERS))
def test_wrapping_never_lowers_an_effect(command, wrapper):
    assert within(effect(command), effect(wrapper.format(text=command, quoted=shlex.quote(command))))


@settings(max_examples=500)
@given(commands, st.sampled_from([";", "&&", "||", "|", "&", "\n"]), commands)
def test_joining_never_lowers_an_effect(first, operator, second):
    joined = effect(f"{first} {operator} {second}")
    assert within(effect(first), joined)
    assert within(effect(second), joined)


FRAGMENTS = [
    *" \n\t;&|<>(){}[]'\"`\\$#=~*!-,0é\ud800",
    *shlex.split("<< <<< $( ${ $(( )) [[ ]] :- EOF for in do done if then fi case esac while a x= -c -- -exec"),
    *(f"{name} " for name in shlex.split("sh ssh sudo env xargs find sed awk cd read export unset git kubectl eval")),
]


@settings(max_examples=1000)
@example("terraform -=a")
@example("HOME=() PWD=() PATH=(); cd; pwd; PATH=a")
@given(st.text() | st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_any_text_gives_at_least_one_part(text):
    assert parts(text)


PIECES = [
    "a",
    "-",
    "/",
    " ",
    "'b c'",
    "''",
    '"d\\"e"',
    '"$V"',
    "$V",
    "${V}",
    '"${U:-f g}"',
    "\\ ",
    "\\\n",
    "$'\\t'",
    "{h,i}",
]


@settings(max_examples=150)
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_words_are_the_ones_that_bash_makes(need, words):
    script = f"V=' j  k'; printf '%s\\0' start {words} end"
    printed = subprocess.run([need("bash"), "-c", script], env={}, capture_output=True, text=True, check=True).stdout
    part = parts(script)[-1]
    assert effect(script) == "opaque" or [arg for arg in part.args[1:] if arg] == [a for a in printed.split("\0") if a]
