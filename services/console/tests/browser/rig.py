"""The console as a real process, and what the tests know about it."""

from dataclasses import dataclass
from pathlib import Path

import httpx

from harness import BINARY, PATIENCE, Program

CONSOLE = Path(BINARY).with_name("threadle-console")
READER = "a-token-that-only-reads"
# A page takes the place of the sign-in page a moment after a browser has loaded that.
READY = "nav [aria-current]"


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def say(page, text):
    """Types into the composer, and presses Enter."""
    page.locator("#composer textarea").fill(text)
    page.keyboard.press("Enter")


@dataclass
class Console:
    process: Program
    url: str
    link: str
    token: str

    @classmethod
    def of(cls, process, data):
        """Reads what a server prints as it starts."""
        assert " is listening on " in process.line()
        url = process.line().removeprefix("the console is at ").rstrip("/")
        link = process.line().rsplit(" ", 1)[1]
        return cls(process, url, link, (data / "token").read_text())

    def http(self, token=None, **options):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(
            base_url=self.url, headers=headers, trust_env=False, timeout=PATIENCE, **options
        )
