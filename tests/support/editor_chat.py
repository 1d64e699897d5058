"""The chat and the run panels of an `Editor`."""

from playwright.sync_api import expect


def use_model(scratch, model_server):
    scratch.env |= model_server.env | {"WIREWORK_MODEL": "openai:scripted"}


def message_box(editor):
    return editor.page.get_by_role("textbox", name="Message", exact=True)


def turns(editor):
    return editor.page.locator("[data-turn]")


def send(editor, text, until="completed"):
    """The new turn, once it has that status."""
    expect(message_box(editor)).to_be_visible()
    count = turns(editor).count()
    message_box(editor).fill(text)
    message_box(editor).press("Enter")
    return reaches(turns(editor).nth(count), until)


def reaches(turn, status):
    expect(turn).to_have_attribute("data-turn", status)
    return turn


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def has_status(editor, node, status):
    expect(editor.node(node).locator(".card")).to_have_attribute("data-status", status)


def badge(editor, node):
    return editor.node(node).locator("[data-run-badge]")
