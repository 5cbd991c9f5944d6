"""The system's Chromium, under Playwright."""

from contextlib import closing, contextmanager

from playwright.sync_api import expect, sync_playwright

DESKTOP = {"viewport": {"width": 1100, "height": 800}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
_FLAGS = ("--disable-gpu", "--disable-quic")  # Playwright itself turns off updates, sync and background traffic


@contextmanager
def chromium(path):
    expect.set_options(timeout=30_000)
    with sync_playwright() as it, closing(it.chromium.launch(executable_path=path, args=_FLAGS)) as browser:
        yield browser


def log_in(page, link):
    page.goto(link)
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("button", name="Log out")).to_be_visible()
