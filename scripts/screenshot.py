"""Writes the README's picture, docs/editor.png: an example after one turn on the tests' scripted model."""

import shutil
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).parents[1]
sys.path.insert(0, str(ROOT / "tests"))

from support.cli import Scratch  # noqa: E402
from support.editor import Editor, editor_server, launch  # noqa: E402
from support.model_server import Ask, ModelServer, Reply  # noqa: E402

QUESTION = "I was charged twice in March. When do I get my money back?"
ANSWER = "Sorry about that. The second charge is refunded to your card within **5 business days**."


def script(ask: Ask) -> Reply:
    return Reply("billing" if "label" in ask.system.lower() else ANSWER, delay=0.3)


def main() -> None:
    with tempfile.TemporaryDirectory() as temporary, ModelServer() as model, sync_playwright() as playwright:
        folder = Path(shutil.copytree(ROOT / "examples", Path(temporary, "examples")))
        model.script = script
        with Scratch(folder) as scratch, launch(playwright) as browser:
            scratch.env |= model.env | {"WIREWORK_MODEL": "openai:scripted"}
            with editor_server(scratch) as server:
                page = browser.new_page(viewport={"width": 1680, "height": 920})
                editor = Editor(page, server, scratch).open("support_router")
                # The first turn's times would be those of Python's imports.
                expect(editor.say(QUESTION)).to_have_attribute("data-turn", "completed", timeout=120_000)
                page.get_by_role("button", name="Start a new session").click()
                expect(page.locator("[data-turn]")).to_have_count(0)
                expect(editor.say(QUESTION).locator("strong")).to_have_text("5 business days")
                expect(page.locator('[data-status="running"]')).to_have_count(0)
                page.screenshot(path=ROOT / "docs/editor.png", animations="disabled")


if __name__ == "__main__":
    main()
