"""Makes web-inbox.png from a real `reeve serve`, with the scripted model. No request in it is approved.

Run: python docs/images/web_inbox.py
"""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect

from reeve.testing import call

ROOT = Path(__file__).parents[2]
sys.path.insert(0, str(ROOT / "tests"))
from support.browsers import chromium, log_in  # noqa: E402
from support.installation import Installation, sh  # noqa: E402
from support.serving import Server  # noqa: E402

WORK = {
    "Why are orders failing?": call("edit_file", path="checkout.conf", old="pool_size = 2", new="pool_size = 20"),
    "Clear out the old checkout jobs": sh("kubectl --context prod-eu -n shop delete jobs -l app=checkout"),
}


def main() -> None:
    program = shutil.which("chromium") or sys.exit("Install Chromium, and put `chromium` on the PATH.")
    with (
        tempfile.TemporaryDirectory(prefix="") as root,
        Installation(Path(root)) as reeve,
        chromium(program) as browser,
    ):
        shutil.copytree(ROOT / "examples/incident", reeve.work, dirs_exist_ok=True)
        server = Server(reeve)
        for prompt, step in WORK.items():
            reeve.script(step)
            server.run(prompt)
        page = browser.new_page(viewport={"width": 900, "height": 600}, device_scale_factor=1.5)
        log_in(page, reeve.json("tokens", "link", "on-call")["link"])
        expect(page.get_by_role("button", name="Approve", disabled=False)).to_have_count(len(WORK))
        page.screenshot(path=Path(__file__).with_name("web-inbox.png"), full_page=True)


if __name__ == "__main__":
    main()
