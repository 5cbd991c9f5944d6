import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from support.installation import fake_token, sh

from reeve.testing import call, fail, say


def verdict(word, summary="The disk is 97% full."):
    return call("report_verdict", verdict=word, summary=summary)


class Pager(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.notices.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def pager(reeve):
    with HTTPServer(("127.0.0.1", 0), Pager) as server:
        server.notices, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        reeve.configure(f'[notify]\nurls = ["json://127.0.0.1:{server.server_port}"]\nlink = "https://reeve.example/"')
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    ("steps", "status", "line"),
    [
        ([verdict("alert"), verdict("ok", "Fine.")], 0, "OK: Fine."),
        ([verdict("alert"), fail(400, "No")], 11, "ALERT: The disk is 97% full."),
        ([say("All is well.")], 12, "UNKNOWN: The agent gave no verdict."),
        ([verdict("ok"), sh("sleep 60")], 12, "UNKNOWN: The turn reached its time limit"),
    ],
)
def test_a_check_ends_with_a_verdict_and_its_exit_status(reeve, steps, status, line):
    reeve.script(*steps)
    limit = "4s" if "time limit" in line else "1m"
    assert reeve("run", "Disks?", "--check", "--timeout", limit, expect=status).stdout.splitlines()[-1].startswith(line)


def test_a_notice_is_redacted_has_a_link_and_is_not_repeated_until_all_has_been_well(reeve, embedded, pager):
    first = embedded.run(verdict("alert", f"It leaks {fake_token()}"), check=True)
    embedded.run(verdict("alert", "Still."), check=True)
    [notice] = pager.notices
    assert notice["title"] == "Reeve alert: Go"
    assert notice["message"].startswith("It leaks REEVE_SECRET_")
    assert notice["message"].endswith(f"https://reeve.example/?thread={first.thread_id}")

    embedded.run(verdict("alert"), prompt="Another check", check=True)
    embedded.run(verdict("ok"), check=True)
    embedded.run(verdict("alert"), check=True)
    assert len(pager.notices) == 3


def test_parking_and_failure_are_told_once_unless_a_person_is_looking_on(reeve, embedded, pager):
    parked = embedded.run(sh("touch made"))
    embedded.follow(parked)
    embedded.run(fail(400, "No such model"))
    embedded.run(fail(400, "No such model"), prompt="Watched", on_ask="prompt")
    assert [notice["title"] for notice in pager.notices] == ["Reeve parked: Go", "Reeve failure: Go"]
    assert pager.notices[0]["message"].endswith(f"?interaction={parked.pending[0]}")


def test_a_notice_that_fails_costs_the_turn_nothing_and_is_tried_again(reeve, embedded, pager):
    pager.status = 500
    reeve.script(verdict("alert"))
    done = reeve("run", "Go", "--check", "--json", expect=11)
    assert json.loads(done.stdout)["finding"]["verdict"] == "alert"
    assert "No notice was sent" in done.stderr
    pager.status, tries = 200, len(pager.notices)
    embedded.run(verdict("alert"), check=True)
    assert len(pager.notices) == tries + 1
