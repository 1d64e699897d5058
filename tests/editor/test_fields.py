from playwright.sync_api import expect

from support.cli import FLOW


def test_a_custom_node_gets_its_form_from_its_signature(scratch, edit):
    scratch.write(
        "wirework_nodes/shout.py",
        '''
        from typing import Literal

        import wirework

        @wirework.node
        def shout(input: str, times: int = 1, ending: Literal["!", "?"] = "!", loud: bool = False) -> str:
            """Repeat the text."""
            return input * times + ending
        ''',
    )
    scratch.chain({"id": "loudly", "type": "shout"})
    editor = edit()
    node = editor.node("loudly")

    node.get_by_label("Times", exact=True).fill("3")
    node.get_by_label("Ending", exact=True).select_option(label="?")
    node.get_by_label("Loud", exact=True).click()
    assert editor.saved_node("loudly")["data"] == {"times": 3, "ending": "?", "loud": True}

    node.locator('[data-field="times"]').hover()
    node.get_by_label("Use an expression for Times").click()
    node.get_by_label("Times", exact=True).fill("{{ input | length }}")
    assert editor.saved_node("loudly")["data"]["times"] == "{{ input | length }}"
    node.get_by_label("Use an expression for Times").click()
    assert editor.saved_node("loudly")["data"]["times"] == 3

    node.get_by_label("Times", exact=True).fill("1")
    node.get_by_label("Loud", exact=True).click()
    assert editor.saved_node("loudly")["data"] == {"ending": "?"}


def test_labels_are_ports_and_their_wires_follow_them(scratch, edit):
    scratch.write(
        FLOW,
        """
        nodes:
          - {id: start, type: user_input}
          - {id: route, type: classifier, data: {labels: {billing: Invoices, other: The rest}}}
          - {id: out, type: end}
        edges: [start -> route, route.billing -> out]
        """,
    )
    editor = edit()
    route = editor.node("route")

    route.get_by_label("Labels name 1").fill("счёт")
    editor.page.keyboard.press("Enter")
    route.get_by_label("Add to Labels").click()
    expect(editor.socket("route.new", "source")).to_be_visible()
    expect(editor.edge("route.счёт -> out.input")).to_be_attached()

    route.get_by_label("Expand").click()
    route.get_by_label("Retries").fill("2")
    saved = editor.saved()
    assert saved["edges"] == ["start -> route", "route.счёт -> out"]
    assert saved["nodes"][1]["data"] == {"labels": {"счёт": "Invoices", "other": "The rest", "new": ""}}
    assert saved["nodes"][1]["retries"] == 2
    assert editor.serious_findings() == []
