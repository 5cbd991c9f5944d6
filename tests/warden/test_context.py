import os
import subprocess

import pytest
from support.verdicts import put, rule


@pytest.fixture
def bench(bench):
    bench.kubeconfig("blue", blue="shop", green="search")
    bench.kubeconfig("other", bench.work / "other.yaml", other="jobs")
    put(bench.user / ".config/gcloud/active_config", "work")
    put(bench.user / ".config/gcloud/configurations/config_work", "[core]\nproject = shop-1\n")
    put(bench.user / ".config/gcloud/configurations/config_lab", "[core]\nproject = lab-1\n")
    put(bench.work / "envs/eu/.terraform/environment", "eu")
    put(bench.work / ".git/HEAD", "ref: refs/heads/fix/timeout\n")
    put(bench.work / "app/.git", "gitdir: ../.git/modules/app\n")
    put(bench.work / ".git/modules/app/HEAD", "ref: refs/heads/main\n")
    return bench


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("kubectl get pods", {"kube": "blue", "namespace": "shop"}),
        ("kubectl --context green get pods", {"kube": "green", "namespace": "search"}),
        ("kubectl --context=a get pods --context=green -nweb", {"kube": "green", "namespace": "web"}),
        ("kubectl get pods -A", {"kube": "blue", "namespace": None}),
        ("kubectl get pods --server https://192.0.2.1", {"kube": None}),
        ("kubectl -s https://192.0.2.1 get pods", {"kube": None}),
        ("kubectl --kubeconfig other.yaml get pods", {"kube": "other", "namespace": "jobs"}),
        ("export KUBECONFIG=missing:other.yaml:~/.kube/config; kubectl get pods", {"kube": "other"}),
        ("KUBECONFIG=missing kubectl get pods", {"kube": "", "namespace": ""}),
        ("KUBECONFIG=$(ls) kubectl get pods", {"kube": None}),
        ("c=green; kubectl --context $c get pods", {"kube": "green"}),
        ("HELM_KUBECONTEXT=green helm list", {"kube": "green", "namespace": "search"}),
        ("sudo kubectl get pods", {"kube": None}),
        ("kubectl exec api -- kubectl get pods", {"kube": None}),
        ('cd "$(cat where)" && kubectl get pods', {"kube": "blue"}),
        ("ssh web1 kubectl get pods", {"kube": None, "namespace": None}),
        ("ssh web1 kubectl --context a -n b get pods", {"kube": "a", "namespace": "b"}),
        ("aws s3 ls", {"aws": ""}),
        ("env AWS_PROFILE=a aws s3 ls", {"aws": "a"}),
        ("AWS_PROFILE=a aws --profile b s3 ls", {"aws": "b"}),
        ("ssh web1 aws s3 ls", {"aws": None}),
        ("gcloud compute disks list", {"gcloud": "shop-1"}),
        ("gcloud --configuration lab compute disks list", {"gcloud": "lab-1"}),
        ("gcloud compute disks list --project=x", {"gcloud": "x"}),
        ("terraform plan", {"terraform": "default"}),
        ("terraform -chdir=envs/eu plan", {"terraform": "eu"}),
        ("cd envs/eu && tofu plan", {"terraform": "eu"}),
        ('cd "$(cat where)" && tofu plan', {"terraform": None}),
        ("cd envs && git status", {"git_branch": "fix/timeout"}),
        ("git -C app log -C", {"git_branch": "main"}),
        ("git -C / status", {"git_branch": ""}),
        ("kubectl config use-context green; kubectl get pods", {"kube": None, "namespace": None}),
        ("kubectl config use-context green; kubectl --context blue -n a get pods", {"kube": "blue"}),
        ("kubectx green; kubectl get pods", {"kube": None}),
        ("kubens a; kubectl get pods", {"kube": "blue", "namespace": None}),
        ("aws --region x eks update-kubeconfig --name a; helm list", {"kube": None}),
        ("cp other.yaml ~/.kube/config; kubectl get pods", {"kube": None}),
        ("cp a other.yaml; kubectl --kubeconfig other.yaml get pods", {"kube": None}),
        ("echo a > kube-notes.txt; kubectl get pods", {"kube": "blue"}),
        ("kubectl config get-contexts; touch a; kubectl get pods", {"kube": "blue"}),
        ("git switch main && git push", {"git_branch": None}),
        ("git switch main && kubectl get pods", {"kube": "blue"}),
        ("terraform workspace select a && terraform plan", {"terraform": None}),
        ("gcloud config set project a; gsutil ls", {"gcloud": None}),
        ("source env.sh; aws s3 ls", {"aws": None}),
        ("./login.sh; aws s3 ls", {"aws": ""}),
        ("./login.sh; kubectl get pods", {"kube": None}),
    ],
)
def test_context_of_the_last_part(bench, command, expected):
    context = bench.context(command)
    assert {key: context[key] for key in expected} == expected


def test_a_switch_counts_throughout_a_loop_and_not_before_it(bench):
    parts = bench.judge("kubectl get ns; while true; do kubectl get pods; kubectx green; done").parts
    assert [part.context["kube"] for part in parts if part.program == "kubectl"] == ["blue", None]


def test_a_rule_on_context_reaches_into_a_pod(bench):
    bench.policy(rule('effect == "destroy" && context.kube == "green"', "deny"))
    assert bench.decide("kubectl --context green exec api -- rm -r /data") == "deny"
    assert bench.decide("kubectl exec api -- rm -r /data --context green") == "ask"


def test_a_part_carries_only_the_keys_that_could_matter(bench):
    bench.policy(rule('effect == "destroy" && context.kube.startsWith("prod")', "deny"))
    assert bench.context("touch a") == {}
    assert bench.context("git push") == {"git_branch": "fix/timeout"}
    assert bench.context("rm a") == {"kube": "blue"}
    assert len(bench.context("./deploy.sh")) == 6


def test_a_changed_file_is_read_again(bench):
    assert bench.context("kubectl get pods")["kube"] == "blue"
    bench.kubeconfig("2024")
    assert bench.context("kubectl get pods")["kube"] == "2024"


@pytest.mark.parametrize(
    "content", [b"current-context: [", b"- a", b"\xff\xfe", b"current-context: {a: b}", b"[" * 9999]
)
def test_a_broken_kubeconfig_is_unknown(bench, content):
    (bench.user / ".kube/config").write_bytes(content)
    assert bench.context("kubectl get pods")["kube"] is None


def test_a_kubeconfig_as_an_editor_saves_it(bench):
    (bench.user / ".kube/config").write_bytes(
        b'\xef\xbb\xbfcontexts: null\r\n\r\ncurrent-context: "prod" # careful\r\n'
    )
    assert bench.context("kubectl get pods")["kube"] == "prod"


def test_a_pipe_is_not_read(bench):
    os.mkfifo(bench.work / "pipe")
    assert bench.context("kubectl --kubeconfig pipe get pods")["kube"] is None


def test_the_branch_of_a_real_worktree(bench, need):
    git = [need("git"), "-c", "user.name=a", "-c", "user.email=a@example.com"]
    for words in (
        "init -q -b trunk real",
        "-C real commit -q --allow-empty -m a",
        "-C real worktree add -q -b side ../tree",
    ):
        subprocess.run(git + words.split(), cwd=bench.root, env=bench.env, check=True)
    branches = [bench.context(f"git -C {bench.root / name} status")["git_branch"] for name in ("real", "tree")]
    assert branches == ["trunk", "side"]
