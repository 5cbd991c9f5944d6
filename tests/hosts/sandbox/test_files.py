"""The file operations of a sandboxed host reach what its commands reach, and no more."""

import os
import shlex

import pytest

import reeve
from reeve.core.errors import ReeveError
from reeve.hosts import disk
from reeve.hosts.sandbox.layout import plan


def succeeds(site, operation):
    try:
        site.wait(operation)
    except ReeveError:
        return False
    return True


@pytest.mark.parametrize("mode", ["read-only", "workspace-write"])
def test_file_operations_and_commands_agree(site, mode):
    (site.work / "plain").write_text("text")
    (site.work / "foreign").write_text("text")
    if os.geteuid() == 0:
        os.chown(site.work / "foreign", 12, 34)
        (site.work / "foreign").chmod(0o600)
    paths = [site.work / name for name in ("plain", "foreign", ".git/config", "master.key")]
    paths += [site.user / name for name in (".ssh/id", ".netrc", ".kube/config", ".kube/other")]
    paths += [site.home.config, site.outside / "file"]
    for number, path in enumerate(list(paths)):
        (site.work / f"to{number}").symlink_to(path)
        (site.work / f"via{number}").symlink_to(path.parent)
        paths += [site.work / f"to{number}", site.work / f"via{number}" / path.name]
    host = site.host(sandbox=mode, sandbox_grants=("~/.kube/config",))
    tries = 'read -rn1 < "$path" && echo -n r; (echo text >> "$path") && echo -n w; echo'
    script = f"for path in {shlex.join(map(str, paths))}; do {tries}; done"
    by_command = site.run(host, script).stdout.head.decode().splitlines()
    by_tool = []
    for path in paths:
        target = site.wait(host.locate(str(path))).target
        by_tool.append(
            "r" * succeeds(site, host.read(target, ahead=1)) + "w" * succeeds(site, host.write(target, b"x"))
        )
    assert dict(zip(paths, by_tool, strict=True)) == dict(zip(paths, by_command, strict=True))
    assert set(by_tool) == {"", "r", "r" if mode == "read-only" else "rw"}


def test_each_operation_is_refused_with_its_reason(site):
    host, kept = site.host(), disk.snapshot(str(site.outside / "file"), "/nowhere")
    for operation, reason in [
        (host.listing(str(site.user / ".ssh"), 9), "sandbox_grants"),
        (host.stat(str(site.home.config)), "belongs to Reeve"),
        (host.read("/proc/self/environ", ahead=9), "its own copy"),
        (host.snapshot(str(site.work / "deep")), "deep/home belongs to Reeve"),
        (host.remove(str(site.work / ".git")), "takes effect outside"),
        (host.write(str(site.work / ".git/hooks/pre-commit"), b""), "takes effect outside"),
        (host.restore(str(site.outside / "new"), kept), "its own copy"),
    ]:
        with pytest.raises(ReeveError, match=reason):
            site.wait(operation)


def test_reeves_own_code_is_read_only_in_a_workspace_that_holds_it(site):
    package = os.path.dirname(reeve.__file__)
    layout = plan(site.profile(), os.path.dirname(os.path.realpath(package)), site.env, [], [])
    assert layout.rule(os.path.realpath(disk.__file__)).access == "read"
    assert layout.rule(f"{layout.workspace}/beside").access == "write"


def test_a_container_shows_the_file_tools_only_the_workspace_and_the_grants(site):
    host = site.host(sandbox_runtime="podman", sandbox_grants=(str(site.outside),))
    assert site.wait(host.read(str(site.outside / "file"), ahead=99)).onward == b"private\n"
    assert site.wait(site.host().stat(os.__file__))
    with pytest.raises(ReeveError, match="image"):
        site.wait(host.stat(os.__file__))


def test_an_edit_in_the_workspace_can_be_made_and_taken_back(site):
    host, path = site.host(), str(site.work / "a" / "b" / "file")
    absent = site.wait(host.snapshot(path))
    assert (absent.missing_parents, site.wait(host.stat(path))) == (2, None)
    site.wait(host.write(path, b"new"))
    assert site.wait(host.snapshot(path)).content == b"new"
    assert [node.name for node in site.wait(host.listing(os.path.dirname(path), 9))[1]] == ["file"]
    site.wait(host.restore(path, absent))
    assert not (site.work / "a").exists()


def test_a_folder_swapped_for_a_link_after_the_check_leads_nowhere_new(site, monkeypatch):
    (site.work / "folder").mkdir()
    write = disk.write

    def swap_and_write(*arguments):
        (site.work / "folder").rename(site.work / "moved")
        (site.work / "folder").symlink_to(site.outside)
        write(*arguments)

    monkeypatch.setattr(disk, "write", swap_and_write)
    site.wait(site.host().write(str(site.work / "folder" / "file"), b"new"))
    assert ((site.outside / "file").read_text(), (site.work / "moved/file").read_text()) == ("private\n", "new")
