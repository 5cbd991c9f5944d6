"""A container that holds one program, which is reached only through the Unix socket on which it listens."""

import asyncio
import os
import shutil
import stat
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from reeve.core.agent_config import AgentConfig, Runtime
from reeve.core.config import Profile
from reeve.core.errors import ConfigError
from reeve.hosts.local import SPOOL_ROOTS
from reeve.hosts.sandbox.cell import trusted_path, unenforceable
from reeve.hosts.sandbox.container import START_S, Running, bind, confinement, engine
from reeve.hosts.sandbox.layout import Mount, plan
from reeve.hosts.sandbox.probe import resident_probe

SUGGESTED_BASE = "docker.io/library/python:3.13-slim"
STOP_S = 20
MAX_ENVIRONMENT_BYTES = 16_000  # what a FIFO holds on any system
_NEEDS: dict[Runtime, tuple[str, ...]] = {"podman": ("podman",), "docker": ("docker",), "gvisor": ("podman", "runsc")}
_UNSOUND = "The container is not isolated as it should be, so its program was not started."
# The caretaker's log is a file, so only the end of what the container prints may reach it.
_OUTPUT_BYTES = 4000
_KEEPING_THE_END = f'{{ "$@"; echo "It exited with status $?."; }} 2>&1 | tail -c {_OUTPUT_BYTES}'


class _Image(Struct, rename="pascal"):
    entrypoint: list[str] | None = None
    cmd: list[str] | None = None


def runtimes(env: Mapping[str, str]) -> list[Runtime]:
    """Those whose programs are on the PATH, in order of preference. None is started."""
    path = env.get("PATH", os.defpath)
    return [name for name, needed in _NEEDS.items() if all(shutil.which(it, path=path) for it in needed)]


class Resident:
    """It sees the workspace as a sandboxed command would, and nothing else of this machine."""

    def __init__(
        self, config: AgentConfig, profile: Profile, cwd: str, env: Mapping[str, str], private: Iterable[str]
    ) -> None:
        self._config, self._workspace = config, os.path.realpath(cwd)
        self._runtime: Runtime = config.runtime or next(iter(runtimes(env)), "podman")
        mode = "read-only" if profile.read_only or profile.sandbox == "read-only" else "workspace-write"
        confined = structs.replace(profile, sandbox=mode, sandbox_runtime=self._runtime)
        layout = plan(confined, self._workspace, env, private, filter(None, (env.get("TMPDIR"), *SPOOL_ROOTS)))
        self._mounts, self._env = layout.mounts(), {**env, "PATH": trusted_path(env, layout)}
        self._engine = engine(self._runtime, self._env["PATH"], network=config.network, listens=True)
        self._stopped = False
        self.work_dir = config.work_dir or self._workspace
        self.output = ""  # its end, once the container has stopped

    @property
    def is_unsound(self) -> bool:
        return _UNSOUND in self.output

    async def start(self, variables: Mapping[str, str], temp: str) -> None:
        """The program's variables go down the lifeline, where neither `ps` nor the engine's records show them."""
        block = b"".join(os.fsencode(f"{name}={value}") + b"\0" for name, value in variables.items()) + b"\0"
        if len(block) > MAX_ENVIRONMENT_BYTES:
            raise ConfigError(f"A container's `env` may hold {MAX_ENVIRONMENT_BYTES:,} bytes.")
        program = await self._program()
        self._running = running = Running(self._mounts, temp)
        self.socket = f"{running.folder}/socket"
        try:
            running.feed(block)
            command = [*self._engine, "run", *self._options(), *program, "--socket", self._config.socket_path]
            running.launch(["/bin/sh", "-c", _KEEPING_THE_END, "reeve-plugin", *command], self._env)
        except BaseException:
            running.let_go()
            raise
        self._log = running.open_log()

    def pin_socket(self) -> None:
        """Give it a name out of the program's reach, or a link put in its place could lead to any socket here."""
        bound = f"{self._running.folder}/sockets/{os.path.basename(self._config.socket_path)}"
        with suppress(OSError):
            os.link(bound, self.socket, follow_symlinks=False)
            if not stat.S_ISSOCK(os.lstat(self.socket).st_mode):
                os.unlink(self.socket)

    async def ended(self) -> None:
        while "(exit status" not in self._printed():  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def stop(self) -> None:
        """Return once the engine has removed the container. It does so even if this is cancelled."""
        if self._stopped:
            return
        self._stopped = True
        self._running.let_go()
        with self._log, suppress(TimeoutError):
            async with asyncio.timeout(STOP_S):
                await self.ended()
            output = self._printed().rpartition("(exit status")[0]
            # Redaction might not know a secret that the cut has gone through.
            self.output = (output if len(output.encode()) < _OUTPUT_BYTES else output.partition("\n")[2]).strip()

    def _printed(self) -> str:
        return os.pread(self._log.fileno(), 1 << 16, 0).decode(errors="replace")

    async def _program(self) -> list[str]:
        image = self._config.image or ""
        inspection = await asyncio.create_subprocess_exec(
            *(self._engine[0], "image", "inspect", "--format={{json .Config}}", image),
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=self._env,
        )
        try:
            out, err = await asyncio.wait_for(inspection.communicate(), START_S)
            found = msgspec.json.decode(out, type=_Image)
        except TimeoutError:
            raise unenforceable(f"{self._runtime} did not answer in {START_S} s.") from None
        except ValueError:
            said = " ".join(err.decode(errors="replace").split())[-600:]
            advice = f"Reeve pulls nothing: build or pull {image} first. {SUGGESTED_BASE} is a good base for one."
            raise unenforceable(f"{said} {advice}") from None
        finally:
            if inspection.returncode is None:
                inspection.kill()
        if program := [*(found.entrypoint or ()), *(found.cmd or ())]:
            return program
        raise ConfigError(f"The image {image} names no program. Give it an ENTRYPOINT.")

    def _options(self) -> list[str]:
        config, running = self._config, self._running
        options = confinement(self._runtime, running, network=config.network, read_only_root=config.read_only_root)
        options += [f"--memory={config.memory_bytes}", f"--memory-swap={config.memory_bytes}"] * bool(config.memory)
        options += [f"--cpus={config.cpus}"] * bool(config.cpus)
        options += ["--http-proxy=false"] * (self._runtime != "docker")  # a proxy's URL may hold a password
        options.append(bind(f"{running.folder}/sockets", os.path.dirname(config.socket_path), "write"))
        inside = [self._moved(mount) for mount in self._mounts]
        options += [bind(running.source(it), at.path, it.access) for it, at in zip(self._mounts, inside, strict=True)]
        probe = resident_probe(config, self._runtime, inside)
        first = Path(__file__).with_name("resident.sh").read_text("utf-8")
        script = f"(\n{probe}\n) >/dev/null || {{ echo '{_UNSOUND}'; exit 1; }}\n{first}"
        return [*options, f"--workdir={self.work_dir}", "--entrypoint=bash", config.image or "", "-c", script, "reeve"]

    def _moved(self, mount: Mount) -> Mount:
        if not Path(mount.path).is_relative_to(self._workspace):
            return mount
        return structs.replace(mount, path=str(self.work_dir / Path(mount.path).relative_to(self._workspace)))
