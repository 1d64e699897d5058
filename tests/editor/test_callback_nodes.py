import pytest
from playwright.sync_api import expect

from support.cli import FLOW

KINDS = ("before_agent", "after_agent", "before_model", "after_model", "before_tool", "after_tool")
FLOW_TEXT = """
nodes:
  - {id: start, type: user_input, position: {x: 0, y: 0}}
  - {id: helper, type: agent, data: {model: "openai:scripted"}, position: {x: 260, y: 0}}
  - {id: guard, type: callback, position: {x: 700, y: 200}}
  - {id: spare, type: callback, position: {x: 700, y: 420}}
  - {id: lookup, type: tool, data: {code: "def look() -> int: return 1"}, position: {x: 700, y: 640}}
edges:
  - start -> helper
"""


@pytest.fixture
def editor(scratch, edit, model_server):
    scratch.env |= model_server.env
    scratch.write(FLOW, FLOW_TEXT)
    editor = edit()
    editor.node("helper").get_by_label("Expand").click()
    editor.node("helper").get_by_role("tab", name="Callbacks").click()
    return editor


def answering(text):
    return f'def callback(callback_context):\n    print("saw it")\n    return Content(parts=[Part(text="{text}")])\n'


def test_an_agent_has_six_callback_sockets_on_the_right_of_their_rows(editor):
    for kind in KINDS:
        row = editor.node("helper").locator(f'[data-field="{kind}_callback"]').bounding_box()
        x, y = editor.middle(editor.socket(f"helper.{kind}_callback", "target"))
        assert x > row["x"] + row["width"]
        assert row["y"] < y < row["y"] + row["height"]
    assert editor.serious_findings() == []

    editor.node("helper").get_by_role("tab", name="Settings").click()
    expect(editor.node("helper").locator('.socket[data-type="callback"]')).to_have_count(0)


def test_a_callback_node_is_made_from_the_palette_and_is_as_small_as_a_tool(editor):
    editor.page.get_by_role("button", name="Callback", exact=True).click()

    for name in ("callback", "lookup"):
        assert editor.node(name).evaluate("node => [node.offsetWidth, node.offsetHeight]") == [48, 48]
        expect(editor.node(name)).to_contain_text(name)
    assert "async def callback(" in editor.saved_node("callback")["data"]["code"]


def test_a_wired_callback_takes_its_ports_signature_and_survives_collapsing(editor):
    helper, socket = editor.node("helper"), editor.socket("helper.before_model_callback", "target")
    expect(socket).to_have_attribute("data-connected", "false")

    editor.wire("guard.callback", "helper.before_model_callback")
    expect(socket).to_have_attribute("data-connected", "true")
    expect(helper.locator('[data-field="before_model_callback"]')).to_contain_text("Overridden")
    # A port takes one node, and a node serves one kind of port.
    editor.wire("spare.callback", "helper.before_model_callback")
    editor.wire("guard.callback", "helper.after_tool_callback")
    assert editor.saved()["edges"] == ["start -> helper", "guard -> helper.before_model_callback"]

    helper.get_by_label("Collapse").click()
    expect(editor.edge("guard.callback -> helper.before_model_callback")).to_be_visible()
    editor.node("guard").dblclick()
    expect(editor.page.locator(".monaco-editor .view-lines")).to_contain_text("llm_request: LlmRequest")


def test_a_field_runs_until_a_wired_node_overrides_it(editor, scratch, model_server):
    field = editor.node("helper").locator('[data-field="before_agent_callback"] textarea')
    field.fill(answering("from the field"))
    expect(editor.say("Hello")).to_contain_text("from the field")

    editor.node("guard").dblclick()
    editor.page.locator(".monaco-editor .view-lines").click()
    editor.page.keyboard.press("ControlOrMeta+a")
    editor.page.evaluate("text => navigator.clipboard.writeText(text)", answering("from the node"))
    editor.page.keyboard.press("ControlOrMeta+v")
    expect(editor.page.locator(".monaco-editor .view-lines")).to_contain_text("from the node")
    editor.page.get_by_role("dialog").get_by_role("button", name="Close").click()
    editor.wire("guard.callback", "helper.before_agent_callback")

    expect(field).to_be_disabled()
    expect(editor.say("Again")).to_contain_text("from the node")
    expect(editor.node("guard")).to_contain_text("saw it")
    assert editor.saved_node("helper")["data"]["before_agent_callback"] == answering("from the field")
    assert model_server.asks == []


def test_a_callback_dropped_on_a_collapsed_agent_asks_for_its_port_and_follows_its_type(editor):
    page, helper = editor.page, editor.node("helper")
    helper.get_by_label("Collapse").click()
    editor.drag(editor.middle(editor.socket("guard.callback", "source")), editor.middle(helper), drop=False)
    expect(helper).to_contain_text("Drop the callback here")
    page.mouse.up()
    expect(page.get_by_role("dialog").get_by_role("option")).to_have_count(len(KINDS))
    page.get_by_role("option", name="helper.after_model_callback").click()
    assert editor.saved()["edges"][1:] == ["guard -> helper.after_model_callback"]

    editor.node("guard").dblclick()
    page.get_by_label("Type", exact=True).select_option("before_tool")
    assert editor.saved()["edges"][1:] == ["guard -> helper.before_tool_callback"]
