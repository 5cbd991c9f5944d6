"""Getting in, and being kept out, as any HTTP client sees it."""

import asyncio
import json
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from http.cookies import SimpleCookie

import pexpect
import pytest
from support.installation import BIN, sh
from support.serving import Server

from reeve.control import logins, tokens
from reeve.core.errors import ReeveError
from reeve.core.home import Home
from reeve.runtime.node import Node
from reeve.testing import say


def link_token(site, *arguments):
    return site.json("tokens", "link", *arguments)["link"].partition("#login=")[2]


def log_in(server, token, **headers):
    """The cookie, and the headers that a page would then send. None if it is refused."""
    with server.open("POST", "/web/login", token="", headers={"X-Reeve-Link": token, **headers}) as response:
        if response.status == 401:
            return None
        [cookie] = SimpleCookie(response.headers["Set-Cookie"]).values()
        return cookie, {"Cookie": f"{cookie.key}={cookie.value}", "X-Reeve-Proof": json.load(response)["proof"]}


def status(server, headers, path="/v1/ops/thread_list"):
    return server.ask("POST", path, token="", headers=headers)[0]


def test_the_page_is_public_and_may_load_only_its_own_files(server):
    with server.open("GET", "/?interaction=ask_1", token="") as response:
        assert response.headers["Content-Type"].startswith("text/html")
        policy = dict(part.split(" ", 1) for part in response.headers["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["trusted-types"] == "'none'"
    assert set(policy.values()) == {"'none'", "'self'", "'script'"}
    assert server.refusal("GET", "/web/routes.py", token="") == (404, "not_found")
    assert server.refusal("GET", "/web/pulse", token="") == (401, "unauthenticated")
    assert server.refusal("GET", "/web/login", token="") == (405, "unsupported")


def test_a_link_gives_one_session_which_needs_both_its_cookie_and_its_proof(site, server):
    link = site.json("tokens", "link", "on-call", "--grant", "threads.read", "--expires", "1h")["link"]
    url, _, token = link.partition("/#login=")
    assert url == server.url
    assert server.op("thread_list", token=token, expect=401)
    assert log_in(server, server.token) is log_in(server, "") is None
    with ThreadPoolExecutor() as pool:
        [(cookie, headers)] = filter(None, pool.map(lambda _: log_in(server, token), range(6)))
    assert (cookie["httponly"], cookie["samesite"], cookie["secure"], cookie["max-age"]) == (True, "strict", "", "3600")
    assert not any(map(site.stored, (token, cookie.value, headers["X-Reeve-Proof"])))

    assert status(server, headers) == 200
    assert status(server, headers, "/v1/ops/interaction_list") == 403
    assert status(server, {"Cookie": headers["Cookie"]}) == 401
    assert status(server, {"X-Reeve-Proof": headers["X-Reeve-Proof"]}) == 401
    assert status(server, headers | {"Origin": "http://localhost:1"}) == 403
    assert log_in(server, cookie.value + headers["X-Reeve-Proof"]) is None

    def actions():
        return [it["action"] for it in server.op("audit_list", user="web:on-call")["entries"]]

    before = actions()
    assert {"tokens.create", "thread_list"} <= set(before)
    _, pulse = server.ask("GET", "/web/pulse", token="", headers=headers)
    assert pulse.keys() == {"principal", "grants", "threads"}
    assert actions() == before

    assert status(server, headers, "/web/logout") == 200
    assert status(server, headers) == 401


def test_revoking_a_person_ends_their_sessions_and_links(site, server):
    cookie, headers = log_in(server, link_token(site, "leaver"), Origin="https://ops.example.com")
    assert cookie["secure"]
    unused = link_token(site, "leaver")
    site("tokens", "revoke", "leaver")
    assert status(server, headers) == 401
    assert log_in(server, unused) is None
    assert server.op("thread_list")


def test_links_and_sessions_expire_and_are_then_dropped(reeve, monkeypatch):
    async def scenario():
        async with Node(Home(reeve.home), reeve.env) as node:
            store = node.store

            async def invite(person, **options):
                return (await logins.invite(store, "http://localhost", person, **options)).partition("=")[2]

            with pytest.raises(ReeveError, match="Start `reeve serve`"):
                logins.address(store)
            with pytest.raises(ReeveError, match="64 letters"):
                await invite("a/b")
            session, _ = await logins.log_in(store, await invite("brief", session_s=1e-6))
            with pytest.raises(ReeveError, match="expired"):
                tokens.authenticate(store, session, "http")
            with monkeypatch.context() as patch:
                patch.setattr(logins, "LINK_MINUTES", 0)
                late = await invite("late")
            with pytest.raises(ReeveError, match="expired"):
                await logins.log_in(store, late)
            await invite("next")
            assert [it.person for it in tokens.issued(node.journal)] == ["next"]

    asyncio.run(scenario())


def test_an_agents_command_cannot_make_a_link(site, server):
    (site.work / "link.sh").write_text("reeve tokens link agent\n")
    site.script(sh("sh link.sh"), say("Done."))
    server.run(allow="opaque")
    assert "A person has to" in site.model.results()[-1]
    assert "https://reeve.example.com" in site("tokens", "link", "me", "--url", "example.com", expect=2).stderr


def test_a_link_is_printed_to_a_terminal_and_nowhere_else(reeve):
    with pexpect.spawn(str(BIN / "reeve"), ["serve", "--port=0"], env=reeve.env, encoding="utf-8") as terminal:
        terminal.expect(r"http://127.0.0.1:\d+/#login=reeve_\w{48}", timeout=60)


def test_under_tls_the_cookie_is_secure(reeve, need):
    certificate = reeve.root / "server.pem"
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=reeve -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([need("openssl"), *request.split(), "-keyout", certificate, "-out", certificate], check=True)
    server = Server(reeve, "--tls-cert", certificate, trust=ssl.create_default_context(cafile=certificate))
    cookie, _ = log_in(server, link_token(reeve, "on-call"))
    assert cookie["secure"]
    assert server.stop() == ""
