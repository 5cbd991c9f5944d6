"""Private sshd servers on loopback ports, and the client configuration that reaches them.

    with Fleet(need("sshd")) as fleet:
        web1 = fleet.start("web1", via=fleet.start("bastion"))
        reeve.configure(web1.toml(groups=["web"]))

Every server logs in to this machine, but each has a home (`web1.home`) and a temporary folder (`web1.tmp`) of its own.
"""

import getpass
import json
import os
import shlex
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import pytest
from support.installation import until

from reeve.core.config import HostEntry

OPERATOR, OPERATOR_ID = "operator1", 47001


class Fleet:
    def __init__(self, sshd):
        self.sshd, self.servers = sshd, []
        self.root = Path(tempfile.mkdtemp(prefix="rv-ssh")).resolve()
        self.root.chmod(0o755)
        self.config, self.known_hosts = self.root / "ssh_config", self.root / "known_hosts"
        self.user_key = make_key(self.root / "user_key")
        self.config.write_text(
            f"IdentityFile {self.user_key}\nIdentitiesOnly yes\nIdentityAgent none\nUpdateHostKeys no\n"
            f"UserKnownHostsFile {self.known_hosts}\nGlobalKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\n"
        )
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.stop()
        shutil.rmtree(self.root, ignore_errors=True)

    def start(self, name, *, via=None, settings="", password=None, sudo="PASSWD", shell="/bin/sh"):
        """With a password, the login is as a user who exists only for this server, and may use sudo."""
        server = Server(self, name, settings, password, sudo, shell)
        self.servers.append(server)
        with self.config.open("a") as config, self.known_hosts.open("a") as known_hosts:
            config.write(f"Host {name}\n HostName 127.0.0.1\n Port {server.port}\n User {server.user}\n")
            config.write(f" ProxyJump {via.name}\n" if via else "")
            known_hosts.write(f"[127.0.0.1]:{server.port} {server.key.with_suffix('.pub').read_text()}")
        return server


class Server:
    def __init__(self, fleet, name, settings, password, sudo, shell):
        self.fleet, self.name, self.user = fleet, name, OPERATOR if password else getpass.getuser()
        self.root = fleet.root / name
        self.home, self.tmp, self.log = self.root / "home", self.root / "tmp", self.root / "log"
        for folder in (self.home, self.tmp):
            folder.mkdir(parents=True)
        self.key, self.port = make_key(self.root / "host_key"), free_port()
        (self.root / "sshd_config").write_text(
            f"{settings}\nListenAddress 127.0.0.1:{self.port}\nHostKey {self.key}\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {fleet.user_key}.pub\nUsePAM {'no' if password else 'yes'}\nLogLevel VERBOSE\n"
            f"KbdInteractiveAuthentication no\nPasswordAuthentication {'yes' if password else 'no'}\n"
            f"SetEnv HOME={self.home} TMPDIR={self.tmp}\n"
        )
        argv = [fleet.sshd, "-D", "-E", self.log, "-f", self.root / "sshd_config"]
        if password:
            argv = [*with_operator(self.root, self.home, password, sudo, shell), *argv]
            for folder in (self.home, self.tmp):
                os.chown(folder, OPERATOR_ID, OPERATOR_ID)
        self.log.touch()
        self.process = subprocess.Popen(argv, stdin=subprocess.DEVNULL, start_new_session=True)
        until(lambda: "listening" in self.log.read_text() or self.process.poll() is not None)
        assert self.process.poll() is None, self.log.read_text()

    def entry(self, **more):
        return HostEntry(**{"ssh": self.name, "ssh_options": ("-F", str(self.fleet.config)), **more})

    def toml(self, **more):
        keys = {"ssh": self.name, "ssh_options": ["-F", str(self.fleet.config)], **more}
        return f"[hosts.{self.name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in keys.items())

    def logins(self):
        return self.log.read_text().count("Accepted p")  # publickey or password

    def connections(self):
        listing = subprocess.check_output(["ps", "-A", "-o", "pid=,ppid="], text=True)
        return [int(pid) for pid, parent in map(str.split, listing.splitlines()) if int(parent) == self.process.pid]

    def drop_connections(self):
        for pid in self.connections():
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)  # each connection leads a group, and its shells are in others

    def stop(self):
        if self.process.poll() is None:
            self.drop_connections()
            self.process.terminate()
            self.process.wait()


def make_key(path):
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", path], check=True)
    return path


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def with_operator(root, home, password, sudo="PASSWD", shell="/bin/sh"):
    """The words that run a program in a mount namespace of its own, where there is one more user, who may use sudo."""
    if (
        os.geteuid()
        or subprocess.run(["sh", "-c", "unshare -m true && command -v sudo"], capture_output=True).returncode
    ):
        pytest.skip("a user for the test needs root, sudo and a private mount namespace")
    hashed = subprocess.check_output(["openssl", "passwd", "-6", "-stdin"], input=password, text=True).strip()
    rule = f"{OPERATOR} ALL=(ALL) {sudo}: ALL" if sudo else ""
    files = {
        "passwd": f"{Path('/etc/passwd').read_text()}{OPERATOR}:x:{OPERATOR_ID}:{OPERATOR_ID}::{home}:{shell}\n",
        "group": f"{Path('/etc/group').read_text()}{OPERATOR}:x:{OPERATOR_ID}:\n",
        "shadow": f"root:*:19000::::::\n{OPERATOR}:{hashed}:19000::::::\n",
        "sudoers": f"Defaults !fqdn, !syslog, !lecture, timestamp_timeout=0\n{rule}\n",
    }
    for name, text in files.items():
        (root / name).write_text(text)
    (root / "sudoers").chmod(0o440)
    mounts = "".join(f"mount --bind {shlex.quote(str(root / name))} /etc/{name} && " for name in files)
    return ["unshare", "-m", "sh", "-c", f'{mounts}exec "$@"', "sh"]
