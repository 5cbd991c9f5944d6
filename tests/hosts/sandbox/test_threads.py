"""The sandbox as the `reeve` command applies it."""

from support.installation import fake_token, sh

from reeve.testing import call


def test_a_thread_is_confined_and_its_refusals_are_on_record(reeve, need, new_server):
    need("bwrap"), need("curl")
    allowed, other, token = new_server(), new_server(), fake_token()
    reeve.configure(f'sandbox = "workspace-write"\nsandbox_network = ["{allowed.address}"]')
    (reeve.work / "fetch.sh").write_text(
        f"curl -s {allowed.address}/yes; curl -sf {other.address} {other.address} {token}.invalid"
    )
    reeve.script(
        sh("sh fetch.sh"),
        call("write_file", path=f"{reeve.user}/outside", content="x"),
        call("write_file", path="inside", content="x"),
        call("fetch_url", url=f"http://{other.address}/"),
    )
    thread = reeve.json("run", "Fetch", "--allow", "opaque")["thread_id"]
    fetched, outside, _, by_tool = reeve.model.results()
    assert "served /yes" in fetched
    assert f"refused a connection to {other.address}" in fetched
    assert "The sandbox does not allow this" in outside
    assert "allowlist" in by_tool
    assert (reeve.work / "inside").exists()
    assert not other.seen
    first, second = (entry["title"] for entry in reeve.json("warden", "log")["violations"])
    assert first == f"connect to {other.address}"
    assert "REEVE_SECRET_" in second
    assert not reeve.stored(token)
    assert f"denied a connection** to `{other.address}`" in reeve("threads", "export", thread).stdout


def test_without_isolation_no_turn_starts_and_doctor_says_why(reeve):
    reeve.configure('sandbox = "read-only"\nsandbox_runtime = "podman"')
    assert "nothing was run" in reeve("run", "Look", expect=1).stderr
    assert not reeve.model.requests
    [failed] = [check for check in reeve.json("doctor", expect=1)["checks"] if not check["ok"]]
    assert failed["name"] == "sandbox"
    assert "sandbox_image" in failed["detail"]
