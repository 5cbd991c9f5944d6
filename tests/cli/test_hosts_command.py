from support.installation import fake_token
from support.sshd import Fleet


def test_hosts_are_imported_listed_and_checked(reeve, need):
    password, config = fake_token(3)[4:20], reeve.home / "config.toml"
    with Fleet(need("sshd")) as fleet:
        up, down = fleet.start("up"), fleet.start("down")
        down.stop()
        (reeve.work / "inventory").write_text(
            f"[web]\nup ansible_become_password={password}\ndown ansible_password=abc\n"
            f"[web:vars]\nansible_ssh_common_args=-F {fleet.config}\n"
        )
        reeve.configure("# mine")
        before = config.read_text()
        preview = reeve("hosts", "import", "inventory", "--dry-run", "--json").stdout
        assert '"added":["up","down"]' in preview
        assert password not in preview
        assert config.read_text() == before

        report = reeve.json("hosts", "import", "inventory")
        assert report["secrets"] == ["sudo/up"]
        assert "`ssh/down` is not in the vault" in report["notes"][0]
        assert config.read_text().startswith(before)
        assert not reeve.stored(password)
        assert reeve.json("hosts", "list", "up") == {"hosts": [{"name": "up", "ssh": "up", "groups": ["web"]}]}

        config.write_text(config.read_text().replace('password_secret = "ssh/down"', ""))
        first, second = reeve.json("hosts", "check", "web", expect=1)["hosts"]
        assert (first["ok"], second["ok"], second["kind"]) == (True, False, "unavailable")
        assert first["detail"].startswith(f"{up.user} on ")
    assert "Did you mean `web`?" in reeve("hosts", "check", "wbe", expect=1).stderr
