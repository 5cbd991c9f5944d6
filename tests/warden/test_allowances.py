import msgspec
import pytest
from support.verdicts import put, rule

from reeve.warden.allowances import Allowance


def test_an_allowance_covers_a_verb_within_its_scope(bench):
    bench.kubeconfig("blue", blue="shop")
    remembered = bench.judge("kubectl get pods && kubectl rollout restart deploy/api").remember
    [allowance] = msgspec.json.decode(msgspec.json.encode(remembered), type=tuple[Allowance, ...])
    assert (allowance,) == remembered
    assert allowance.describe() == (
        "Always allow `kubectl rollout restart` with any arguments, on this machine, with kube context blue, "
        f"with namespace shop, within {bench.work}, but never to destroy anything."
    )
    expected = {
        "kubectl -n shop rollout restart deploy/web": "allow",
        "kubectl rollout undo deploy/api": "ask",
        "kubectl -n search rollout restart deploy/api": "ask",
        "kubectl --context green -n shop rollout restart deploy/api": "ask",
        "sudo kubectl --context blue -n shop rollout restart deploy/api": "ask",
        "ssh web1 kubectl --context blue -n shop rollout restart deploy/api": "ask",
        "kubectl rollout restart deploy/api > /etc/motd": "ask",
        "kubectl rollout restart deploy/api; touch a": "ask",
    }
    assert {c: bench.decide(c, allowances=remembered, hosts={"web1": ()}) for c in expected} == expected


def test_an_allowance_stores_no_argument(bench):
    [allowance] = bench.judge("gh secret set DEPLOY --body not-a-real-token").remember
    assert "`gh secret set` with any arguments" in allowance.describe()
    assert b"not-a-real-token" not in msgspec.json.encode(allowance)


def test_file_changes_are_scoped_to_the_workspace_or_to_the_file(bench):
    (bench.work / "out").symlink_to(bench.root)
    inside, outside = bench.judge("touch a").remember, bench.touch("write_file", "/etc/motd").remember
    commands = ["touch sub/b", "touch ../b", "touch out/b", "mkdir b"]
    assert [bench.decide(command, allowances=inside) for command in commands] == ["allow", "ask", "ask", "ask"]
    decisions = [bench.touch("write_file", p, allowances=outside).verdict.decision for p in ("/etc/motd", "/etc/hosts")]
    assert decisions == ["allow", "ask"]


def test_a_home_directory_is_too_wide_a_scope(bench):
    remembered = bench.judge("touch ~/a", cwd=str(bench.user)).remember
    assert [bench.decide(c, cwd=str(bench.user), allowances=remembered) for c in ("touch ~/a", "touch ~/.bashrc")] == [
        "allow",
        "ask",
    ]


@pytest.mark.parametrize("command", ["./deploy.sh staging", "bash deploy.sh staging"])
def test_a_script_is_remembered_by_its_content(bench, command):
    script = put(bench.work / "deploy.sh", "echo one")
    remembered = bench.judge(command).remember
    assert bench.decide(command, allowances=remembered) == "allow"
    assert bench.decide(command.replace("staging", "prod"), allowances=remembered) == "ask"
    assert bench.decide(f"LD_PRELOAD=x.so {command}", allowances=remembered) == "ask"
    assert bench.decide(f"echo id > deploy.sh; {command}", allowances=remembered, allow="change") == "ask"
    script.write_text("echo two")
    assert bench.decide(command, allowances=remembered) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        "touch a && rm b",
        "echo $API_KEY > a",
        "rev .env > a",
        "mkdir a",
        "kubectx green; kubectl cordon a",
        "ssh unlisted touch a",
        "$(cat program) a",
        "$PROGRAM a",
        "python3 -c 'print(1)'",
        "python3.12 - <<E\nprint(1)\nE",
        "cat a | sh",
        "psql -c 'select f()'",
        "./missing.sh",
        'touch "a$(cat name)"',
        "ls",
    ],
)
def test_some_things_are_never_remembered(bench, command):
    bench.policy(rule('program == "mkdir"', "ask"))
    bench.env["API_KEY"] = "value"
    assert bench.judge(command, secret_variables=frozenset({"API_KEY"})).remember == ()


def test_an_allowance_yields_to_a_destroy_a_rule_and_read_only(bench):
    put(bench.work / ".git/HEAD", "ref: refs/heads/main\n")
    remembered = bench.judge("git push").remember
    assert bench.judge("git push origin", allowances=remembered).verdict.rule == "always-allow"
    assert bench.decide("git push --force", allowances=remembered) == "ask"
    assert bench.decide("git push", allowances=remembered, read_only=True) == "deny"
    bench.policy(rule('verb == "push"', "ask", name="level"))
    assert bench.decide("git push", allowances=remembered) == "ask"


@pytest.mark.parametrize(
    "command", ["touch a; mkdir b", "make test", "kill 12", "ssh web1 sudo systemctl reload nginx"]
)
def test_what_is_offered_lets_the_same_call_run(bench, command):
    hosts = {"web1": ()}
    judgement = bench.judge(command, hosts=hosts, allowances=bench.judge(command, hosts=hosts).remember)
    assert (judgement.verdict.decision, judgement.remember) == ("allow", ())
