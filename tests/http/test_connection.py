"""Clients that stall."""

import json
import socket
from contextlib import suppress

import pytest
from support.installation import until
from support.serving import Server, stored, through

from reeve.testing import say


@pytest.fixture(scope="module")
def server(site):
    site.configure(provider="context_tokens = 100000000")
    running = Server(site, "--client-timeout", 1)
    yield running
    assert running.stop() == ""


def rest_of(connection):
    received = b""
    with connection, suppress(ConnectionResetError):
        while chunk := connection.recv(1 << 16):
            received += chunk
    return received


def error_in(response):
    head, _, body = response.partition(b"\r\n\r\n")
    return int(head.split()[1]), json.loads(body)["error"]["kind"]


@pytest.mark.parametrize("sent", [b"", b"GET /healthz HTTP/1.1\r\nHo"])
def test_headers_that_never_end(server, sent):
    connection = socket.create_connection(server.address, timeout=60)
    connection.sendall(sent)
    assert rest_of(connection) == b""


def test_a_second_request_that_never_ends(server):
    connection = server.raw("GET /healthz")
    assert connection.recv(1)
    connection.sendall(b"G")
    rest_of(connection)


def test_an_upload_that_stalls(server):
    connection = server.raw("POST /v1/ops/thread_list\nContent-Length: 10", b"{")
    assert error_in(rest_of(connection)) == (408, "deadline_exceeded")


def test_an_upload_that_is_abandoned_does_nothing(server):
    before = server.op("thread_list")
    with server.raw("POST /v1/ops/thread_create\nContent-Length: 10", b"{}"):
        server.op("capabilities")
    until(lambda: server.others_served() == 0)
    assert server.op("thread_list") == before


@pytest.mark.parametrize(
    ("head", "body"),
    [("not a request", b""), ("POST /v1/ops/thread_list\nTransfer-Encoding: chunked", b"zz\r\n")],
)
def test_what_is_not_http_gets_a_json_error(server, head, body):
    assert error_in(rest_of(server.raw(head, body))) == (400, "invalid_argument")


def test_a_quiet_stream_is_kept_alive(server):
    with server.open("GET", f"/v1/threads/{server.op('thread_create')['id']}/events") as response:
        comments = (line for line in response if line.startswith(b":"))
        assert all(next(comments) for _ in range(4))


def test_a_reader_that_stalls_is_cut_off_and_holds_up_nobody(site, server):
    thread = server.op("thread_create")["id"]
    site.script(*[say("Read.")] * 4)
    with server.raw(f"GET /v1/threads/{thread}/events") as stalled:
        stalled.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        for _ in range(4):  # more than the kernel buffers
            turn = server.op("thread_submit", thread_id=thread, prompt="a few words " * 200_000)
            assert server.op("turn_wait", turn_id=turn["turn_id"])["text"] == "Read."
        until(lambda: server.others_served() == 0)
    with server.events(thread) as viewer:
        seen = [event for _ in range(4) for event in through(viewer)]
    assert stored(seen) == server.stored_events(thread)
