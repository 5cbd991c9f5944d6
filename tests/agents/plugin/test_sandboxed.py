import os
import signal
import subprocess

import pytest
from support.installation import sh, until
from support.plugins import IMAGE, add_agent, install, plugin_engine, sandboxed
from support.sandboxes import IMAGE as IMAGE_WITH_NO_PROGRAM

from reeve.core.launch import LaunchError
from reeve.testing import say

pytestmark = pytest.mark.heavy

LOOK = (
    'echo "in $PWD with $FLOCK"; echo baa >note; touch /etc-of-mine || echo "root is read-only";'
    ' touch .git/hooks/x || echo "hooks are read-only"; cat {outside} || echo "nothing else is there"'
)


@pytest.fixture(scope="module")
def engine(need):
    with plugin_engine(need) as engine:
        yield engine


@pytest.fixture
def runtime(request, reeve, engine, need):
    if request.param != "docker":
        yield request.param
        return
    need("docker")
    socket, env = engine.root / "api", engine.env | {"HOME": str(engine.root)}
    with subprocess.Popen(["podman", "system", "service", "--time=0", f"unix://{socket}"], env=env) as service:
        until(socket.exists)
        reeve.env["DOCKER_HOST"] = f"unix://{socket}"
        yield "docker"
        service.terminate()


@pytest.mark.parametrize("runtime", ["podman", "gvisor", "docker"], indirect=True)
def test_a_plugin_works_in_its_container_and_sees_only_the_workspace(reeve, embedded, logged, engine, need, runtime):
    (reeve.work / ".git/hooks").mkdir(parents=True)
    (outside := reeve.user / "diary").write_text("private")
    options = {"work_dir": "/workspace", "socket_path": "/sockets/a.sock", "env": {"FLOCK": "eleven\nsheep"}}
    options |= {} if os.geteuid() else {"memory": "200m", "cpus": 1}
    with sandboxed(reeve, need, runtime, engine, **options) as name:
        steps = sh(LOOK.format(outside=outside)), say("Looked.")
        result = embedded.run(*steps, agent=name, allow="opaque", on_ask="deny")
    assert result.text == "Looked.", logged(result)
    assert (reeve.work / "note").read_text() == "baa\n"
    for seen in ("in /workspace with eleven\nsheep", "root is read-only", "hooks are read-only", "nothing else is"):
        assert reeve.model.saw(seen)
    until(lambda: not engine.containers())


def test_a_profiles_sandbox_is_kept_or_the_turn_is_refused(reeve, embedded, engine, need):
    with sandboxed(reeve, need, engine=engine) as name:
        add_agent(reeve, "online", image=IMAGE, network=True)
        install(reeve, "loose", "exit 1")
        for other in ("online", "loose"):
            with pytest.raises(LaunchError, match="sandbox"):
                embedded.run(agent=other, sandbox="read-only")
        result = embedded.run(agent=name, read_only=True)
    assert result.failure  # it cannot leave its question in the workspace
    assert not list((reeve.work / ".steps").iterdir())


@pytest.mark.parametrize(
    ("ignored", "fault"), [("--cap-drop=ALL", "capabilities"), ("--memory*", "limit on memory")], ids=["caps", "memory"]
)
def test_an_engine_that_ignores_an_option_is_found_out(reeve, embedded, logged, engine, need, ignored, fault):
    with sandboxed(reeve, need, engine=engine, memory="200m") as name:
        dropping = f'for word; do shift; case $word in {ignored}) ;; *) set -- "$@" "$word";; esac; done'
        install(reeve, "x", f'{dropping}\nexec {need("podman")} "$@"').rename(reeve.root / "plugins/podman")
        result = embedded.run(agent=name, prompt="report")
    if os.geteuid() and fault == "capabilities":
        pytest.skip("only root has capabilities to keep")
    assert (result.failure.launch.reason, fault in logged(result)) == ("not_confined", True)


def test_a_missing_image_runtime_or_program_is_explained(reeve, embedded, logged, engine, need):
    with sandboxed(reeve, need, engine=engine, image="localhost/no-such-image") as name:
        add_agent(reeve, "idle", image=IMAGE_WITH_NO_PROGRAM)
        assert "build or pull localhost/no-such-image first" in logged(embedded.run(agent=name))
        assert "ENTRYPOINT" in logged(embedded.run(agent="idle"))
    assert "podman" in reeve.json("agents", "info", name)["description"]
    reeve.env["PATH"] = "/no/such/folder"
    assert "Install podman or docker" in embedded.look(lambda node: node.store.agent(name).why_unavailable())


def test_no_container_outlives_a_dead_plugin_or_a_killed_reeve(reeve, embedded, logged, engine, need):
    reeve.env["TMPDIR"] = str(temp := reeve.root / "tmp")
    temp.mkdir()
    with sandboxed(reeve, need, engine=engine) as name:
        run = reeve.start("run", "die asking", "--agent", name, "--on-ask", "wait")
        until(engine.containers)
        until(lambda: embedded.look(lambda node: node.journal.pending()))
        os.killpg(run.pid, signal.SIGKILL)
        until(lambda: not engine.containers() and not list(temp.glob("reeve-sandbox-*")))
        (reeve.work / "die").touch()
        result = embedded.run(agent=name, prompt="die")
    assert "I am out of sheep" in logged(result)
    assert not engine.containers()
