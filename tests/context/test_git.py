import asyncio
import os
import subprocess

import pytest

from reeve.context import git as source
from reeve.context.workplace import Workplace
from reeve.core.config import Profile


class Repository:
    def __init__(self, root, program):
        self.path, self.program, self.sprung = root / "repo", program, root / "sprung"
        self.env = {"PATH": os.path.dirname(program), "HOME": str(root)}
        self.trap = root / "trap"
        self.trap.write_text(f"#!/bin/sh\n: > {self.sprung}\nexit 1\n")
        self.trap.chmod(0o755)
        self.path.mkdir()
        self("init", "-b", "trunk")
        (self.path / "app.conf").write_text("one\n")
        self("add", ".")
        self("commit", "-m", "Add the app")

    def __call__(self, *arguments, stdin=""):
        command = [self.program, "-c", "user.name=a", "-c", "user.email=a@example.com", *map(str, arguments)]
        done = subprocess.run(command, cwd=self.path, env=self.env, input=stdin, capture_output=True, text=True)
        return done.stdout.strip()

    def described(self):
        place = Workplace(
            cwd=str(self.path), env=self.env, user="a", profile=Profile(), hosts={}, home=self.path.parent / "home"
        )
        return "\n".join(piece.text for piece in asyncio.run(source.git(place)))


@pytest.fixture
def repo(tmp_path, need, monkeypatch):
    monkeypatch.setattr(source, "PATIENCE_SECONDS", 30)
    return Repository(tmp_path, need("git"))


def test_it_gives_the_branch_the_changes_and_the_history(repo):
    (repo.path / "app.conf").write_text("changed\n")
    text = repo.described()
    assert all(words in text for words in ("Branch: trunk", " M app.conf", "Add the app"))


def monitor(repo):
    repo("config", "core.fsmonitor", repo.trap)


def hook(repo):
    (repo.path / ".git/hooks").mkdir(exist_ok=True)
    (repo.path / ".git/hooks/post-index-change").symlink_to(repo.trap)


def filter_named(name, kind):
    def plant(repo):
        (repo.path / ".gitattributes").write_text(f"* filter={name}\n")
        repo("config", f"filter.{name}.{kind}", repo.trap)
        repo("config", f"filter.{name}.required", "true")

    return plant


def signature(repo):
    head, _, message = repo("cat-file", "commit", "HEAD").partition("\n\n")
    signed = f"{head}\ngpgsig -----BEGIN PGP SIGNATURE-----\n x\n -----END PGP SIGNATURE-----\n\n{message}\n"
    repo("update-ref", "HEAD", repo("hash-object", "-t", "commit", "-w", "--stdin", stdin=signed))
    repo("config", "log.showSignature", "true")
    repo("config", "gpg.program", repo.trap)


def lazy_fetch(repo):
    tree = repo("rev-parse", "HEAD^{tree}")
    (repo.path / ".git/objects" / tree[:2] / tree[2:]).unlink()
    for key, value in {"url": repo.path, "promisor": "true", "uploadpack": repo.trap}.items():
        repo("config", f"remote.origin.{key}", value)
    repo.env["GIT_NO_LAZY_FETCH"] = "0"


def submodule(repo):
    (repo.path / "sub").mkdir()
    (repo.path / "sub/.gitattributes").write_text("* filter=x\n")
    for step in ("init", "add .", "commit -m inner"):
        repo("-C", "sub", *step.split())
    repo("add", "sub")
    repo("-C", "sub", "config", "filter.x.clean", repo.trap)
    os.utime(repo.path / "sub/.gitattributes", (1, 1))


FILTERS = [filter_named("x", "clean"), filter_named("A.b", "process"), filter_named("a=b", "clean")]


@pytest.mark.parametrize("plant", [monitor, hook, signature, lazy_fetch, submodule, *FILTERS])
def test_a_repository_starts_no_program(repo, plant):
    plant(repo)
    os.utime(repo.path / "app.conf", (1, 1))
    repo.sprung.unlink(missing_ok=True)
    assert "Add the app" in repo.described()
    assert not repo.sprung.exists()
    repo("status")
    repo("log")
    assert repo.sprung.exists(), "plain git would not have run it either"


def test_a_git_in_the_repository_is_not_the_one_used(repo):
    (repo.path / "git").symlink_to(repo.trap)
    repo.env["PATH"] = f".:{repo.path}:{repo.env['PATH']}"
    assert "Branch: trunk" in repo.described()
    assert not repo.sprung.exists()


def test_a_git_that_hangs_is_given_up(repo, monkeypatch):
    monkeypatch.setattr(source, "PATIENCE_SECONDS", 0.1)
    os.mkfifo(repo.path / "pipe")
    repo("config", "include.path", repo.path / "pipe")
    assert "could not be read" in repo.described()


def test_endless_output_is_cut_on_a_whole_line(repo):
    for number in range(1500):
        (repo.path / f"{number:0200}.end").touch()
    changes = [line for line in repo.described().splitlines() if line.startswith("??")]
    assert 0 < len(changes) < 1500
    assert all(line.endswith(".end") for line in changes)
