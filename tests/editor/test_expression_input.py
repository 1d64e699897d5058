from playwright.sync_api import expect

from support.served import eventually

FLOW = """
nodes:
  - {id: start, type: user_input, position: {x: 0, y: 0}}
  - {id: first-draft, type: prompt, position: {x: 260, y: 0}, data: {text: "Dear {{ input.name }}"}}
  - {id: say, type: prompt, position: {x: 600, y: 0}, data: {text: "{{ input }}!"}}
  - {id: big, type: conditional, position: {x: 260, y: 260}, data: {condition: "input.total > 5"}}
  - {id: out, type: end, position: {x: 940, y: 0}}
edges:
  - start.data -> first-draft
  - start.data -> big
  - first-draft -> say
  - say -> out
"""


def after_a_run(scratch, edit):
    scratch.write("main.flow.yaml", FLOW)
    scratch.write(".env", "TOKEN=a-very-secret-word\n")
    editor = edit()
    editor.node("say").wait_for()
    editor.server.run(message="hi", data={"name": "Ada", "total": 7})
    editor.page.reload()
    return editor


def test_expressions_complete_and_show_their_value(scratch, edit):
    editor = after_a_run(scratch, edit)
    page, keys = editor.page, editor.page.keyboard
    options = page.get_by_role("listbox", name="Completions").get_by_role("option")
    preview = page.get_by_role("status", name="Preview")
    box = editor.node("say").get_by_role("textbox", name="Text")
    box.click()
    expect(preview).to_contain_text("Dear Ada!")

    box.fill("")
    for typed, offered in [("{{ no", "nodes"), (".f", "first-draft"), (".t", "text"), (" | upp", "upper")]:
        keys.type(typed)
        expect(options.first).to_contain_text(offered)
        keys.press("Enter")
    expect(box).to_have_value("{{ nodes['first-draft'].text | upper }}")
    expect(preview).to_contain_text("DEAR ADA")
    assert editor.saved_node("say")["data"]["text"] == "{{ nodes['first-draft'].text | upper }}"

    box.fill("{{ secrets.")
    options.filter(has_text="TOKEN").click()
    expect(box).to_have_value("{{ secrets.TOKEN }}")
    expect(preview).to_contain_text("***")

    condition = editor.node("big").get_by_role("textbox", name="Condition")
    condition.fill("input.")
    expect(options).to_have_text(["nameAda", "total7"])
    assert editor.serious_findings() == []
    keys.press("ArrowDown")
    keys.press("Tab")
    keys.type(" > 9")
    expect(condition).to_have_value("input.total > 9")
    expect(preview).to_contain_text("false")
    condition.fill("input.totl > 9")
    expect(preview).to_contain_text("totl")
    condition.blur()
    expect(preview).to_be_hidden()


def test_a_node_runs_alone_or_onwards_on_the_last_runs_values(scratch, edit):
    editor = after_a_run(scratch, edit)
    page = editor.page

    def replies():
        return [run["reply"] for run in editor.server.client.get("/api/runs").json()["items"]]

    draft = editor.node("first-draft").get_by_role("textbox", name="Text")
    draft.fill("Hello {{ input.name }}")
    expect(page.get_by_role("status", name="Preview")).to_contain_text("Hello Ada")
    page.mouse.click(*editor.grip("first-draft"))
    page.keyboard.press("r")
    eventually(lambda: replies() == ["Hello Ada", "Dear Ada!"])
    expect(page.get_by_text("Hello Ada", exact=True).first).to_be_visible()

    page.mouse.click(*editor.grip("say"), button="right")
    page.get_by_role("menuitem", name="Run from here").click()
    eventually(lambda: replies() == ["Hello Ada!", "Hello Ada", "Dear Ada!"])
