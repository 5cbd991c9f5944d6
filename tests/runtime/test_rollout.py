"""A config change over three real nginx servers behind SSH: approved once, killed halfway, resumed and undone."""

import os
import signal
import subprocess
from contextlib import ExitStack
from urllib.request import ProxyHandler, build_opener

from support.installation import PARKED, plan, sh, until
from support.sshd import Fleet, free_port

from reeve.testing import call, say

CONFIG = """daemon off; pid nginx.pid; error_log error.log; events {{}}
http {{ access_log off; {folders} server {{ listen 127.0.0.1:{port}; return 200 "version 1"; }} }}
"""
FOLDERS = " ".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
CHECK = "test ! -e ~/sick && for try in $(seq 200); do curl -s $(cat ~/url) | grep 'version 2' && exit; sleep .05; done"


def serving(server):
    try:
        with build_opener(ProxyHandler({})).open((server.home / "url").read_text()) as response:
            return response.read().decode()
    except OSError:
        return None


def test_a_rollout_survives_a_kill_stops_at_a_failed_check_and_is_undone(reeve, need):
    nginx = f"{need('nginx')} -e error.log -p ~ -c nginx.conf"
    need("curl")
    with Fleet(need("sshd")) as fleet, ExitStack() as stack:
        web = [fleet.start(f"web{number}") for number in (1, 2, 3)]
        for server in web:
            port = free_port()
            (server.home / "nginx.conf").write_text(CONFIG.format(folders=FOLDERS, port=port))
            (server.home / "url").write_text(f"http://127.0.0.1:{port}/")
            process = stack.enter_context(subprocess.Popen(["bash", "-c", f"exec {nginx}"], env={"HOME": server.home}))
            stack.callback(process.terminate)
        until(lambda: [serving(server) for server in web] == ["version 1"] * 3)
        (web[1].home / "sick").touch()
        reeve.configure("".join(server.toml(groups=["web"]) for server in web))
        reload = f"echo ran >> ~/reloads; until [ -e {reeve.work}/go ]; do sleep 0.02; done; {nginx} -s reload"
        reeve.script(
            plan(
                call("edit_file", host="web", path="~/nginx.conf", old="version 1", new="version 2"),
                sh(reload, host="web", check=CHECK),
            ),
            say("web2 is sick."),
        )

        [request] = reeve.json("run", "Roll it out", "--name", "rollout", expect=PARKED)["pending"]
        assert reeve("inbox", request).stdout.count("+http { access_log off;") == 3
        driver = reeve.start("approve", request)
        until((web[0].home / "reloads").exists)
        os.killpg(driver.pid, signal.SIGKILL)
        driver.wait()
        (reeve.work / "go").touch()

        assert reeve.json("resume", "rollout")["text"] == "web2 is sick."
        assert "done: web1; failed: web2; untouched: web3" in reeve.model.results()[0]
        assert [(server.home / "reloads").read_text() for server in web[:2]] == ["ran\n"] * 2
        until(lambda: [serving(server) for server in web] == ["version 2", "version 2", "version 1"])
        assert {entry["answered_by"] is not None for entry in reeve.json("audit", "list")["entries"]} == {True}
        assert reeve("threads", "export", "rollout").stdout.count("was put to a person") == 1

        undone = reeve.json("undo", "rollout")
        assert [call["hosts"] for call in undone["irreversible"] if call["title"] == reload] == [["web1"], ["web2"]]
        assert [edit["host"] for edit in undone["edits"]] == ["web3", "web2", "web1"]
        assert all("version 1" in (server.home / "nginx.conf").read_text() for server in web)
        reeve("audit", "verify")
