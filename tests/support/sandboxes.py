"""Sandboxed hosts in a scratch folder, and a container image made of this machine's own programs."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from reeve.core.config import Profile
from reeve.core.home import Home
from reeve.core.ids import new_id
from reeve.hosts.host import Command
from reeve.hosts.sandbox import SandboxedHost

IMAGE = "localhost/reeve-test"
PROGRAMS = ("bash", "cat", "mkdir", "mv", "rm", "sleep", "touch")


class Engine:
    """Podman with storage of its own, and one image."""

    def __init__(self, root):
        self.root = root
        (root / "containers.conf").write_text(
            '[containers]\ndefault_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]\n'
            f'[engine]\nruntime = "runc"\ncgroup_manager = "cgroupfs"\nevents_logger = "none"\ntmp_dir = "{root}/tmp"\n'
        )
        (root / "storage.conf").write_text(
            f'[storage]\ndriver = "vfs"\ngraphroot = "{root}/graph"\nrootless_storage_path = "{root}/graph"\n'
            f'runroot = "{root}/run"\n'
        )
        self.env = {
            "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin",
            "CONTAINERS_CONF": f"{root}/containers.conf",
            "CONTAINERS_STORAGE_CONF": f"{root}/storage.conf",
        }
        with tarfile.open(root / "image.tar", "w", dereference=True) as image:
            for name, source in _image_files().items():
                image.add(source, name)
        self("import", root / "image.tar", IMAGE)

    def __call__(self, *arguments):
        env = self.env | {"HOME": str(self.root)}
        return subprocess.run(["podman", *arguments], env=env, check=True, capture_output=True, text=True).stdout

    def containers(self):
        return self("ps", "--all", "--quiet").split()


def _image_files():
    """A few programs, and as much of Python as the relay needs."""
    import _socket
    import encodings

    python, library = os.path.realpath(sys.executable), Path(encodings.__file__).parent
    files = {f"bin/{name}": shutil.which(name, path=os.defpath) for name in PROGRAMS} | {"usr/bin/python3": python}
    stdlib = f"usr/lib/{library.parent.name}"
    files[f"{stdlib}/os.py"] = os.__file__
    files |= {f"{stdlib}/encodings/{name}.py": library / f"{name}.py" for name in ("__init__", "aliases", "utf_8")}
    files[f"{stdlib}/encodings/ascii.py"] = library / "ascii.py"
    if module := getattr(_socket, "__file__", None):
        files[f"{stdlib}/lib-dynload/{os.path.basename(module)}"] = module
    linked = subprocess.run(["ldd", *map(str, files.values())], capture_output=True, text=True).stdout
    for needed in re.findall(r"(/\S+) \(0x", linked):
        files[needed[1:] if "/ld-" in needed else f"lib/{os.path.basename(needed)}"] = needed
    return files


class Site:
    """A workspace with the user's home, Reeve's home and a master key inside it, which is the hardest case."""

    def __init__(self, root, runtime="bubblewrap", env=()):
        self.root, self.runtime = root, runtime
        name = "work shop" if runtime == "docker" else "work, shop"  # podman's service cannot mount a comma
        self.work, self.tmp, self.outside = root / name, root / "tmp", root / "outside"
        self.user, self.home = self.work / "user", Home(self.work / "deep" / "home")
        self.home.key = self.work / "master.key"
        for folder in (self.tmp, self.outside, self.home.path, self.work / ".git/hooks", self.work / ".reeve"):
            folder.mkdir(parents=True)
        for name in (".ssh/id", ".aws/credentials", ".kube/config", ".kube/other", ".netrc"):
            (self.user / name).parent.mkdir(parents=True, exist_ok=True)
            (self.user / name).write_text(f"private {name}\n")
        for path in (self.home.config, self.home.key, self.outside / "file"):
            path.write_text("private\n")
        (self.work / ".git/config").write_text("[core]\n")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(self.user), "TMPDIR": str(self.tmp), **dict(env)}
        self.refusals, self._hosts, self._runner = [], [], asyncio.Runner()
        self.wait = self._runner.run

    def __enter__(self):
        return self

    def __exit__(self, *_):
        (self.work / "go").touch()
        for host in self._hosts:
            self.wait(host.close())
        self._runner.close()

    def profile(self, **settings):
        defaults = {"sandbox": "workspace-write", "sandbox_runtime": self.runtime, "sandbox_image": IMAGE}
        return Profile(**defaults | settings)

    def host(self, grace_s=10, **settings):
        def refused(*refusal):
            self.refusals.append(refusal)

        profile = self.profile(**settings)
        self._hosts.append(SandboxedHost(profile, str(self.work), self.env, self.home, refused, grace_s=grace_s))
        return self._hosts[-1]

    def run(self, host, script, timeout_s=60):
        witness = self.wait(host.prepare(new_id("call")))
        outcome = self.wait(host.run(Command(script=script, cwd=None, timeout_s=timeout_s), witness))
        outcome.release()
        return outcome

    def start(self, host, script):
        witness = self.wait(host.prepare(new_id("call")))
        assert self.wait(host.start(Command(script=script, cwd=None, timeout_s=60), witness)) is None
        return witness
