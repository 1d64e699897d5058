from support.cli import Scratch
from support.editor import editor_server
from support.editor_files import ok, refusal

TEXT = """\
nodes:
  - {id: start, type: user_input}
  - {id: out, type: end, data: {text: "{{nodes.start.message}}"}}  # the reply
edges:
  - start -> out
"""


def test_nodes_are_renamed_copied_and_pasted(tmp_path):
    with Scratch(tmp_path) as scratch:
        path = scratch.write("main.flow.yaml", TEXT)
        with editor_server(scratch) as server:

            def post(route, **body):
                return server.client.post(f"/api/editor/{route}", json=body)

            state = ok(server.client.get("/api/editor/flows/main"))
            graph = ok(post("rename-node", graph=state["graph"], id="start", new_id="chat"))
            ok(server.client.put("/api/editor/flows/main", json={"graph": graph, "base_revision": state["revision"]}))
            assert path.read_text() == TEXT.replace("start", "chat")

            text = ok(post("copy", graph=graph, ids=["chat", "out"]))["text"]
            fragment = ok(post("paste", graph=graph, text=text))
            assert [node["id"] for node in fragment["nodes"]] == ["chat_2", "out_2"]
            assert fragment["nodes"][1]["data"] == {"text": "{{nodes.chat_2.message}}"}
            assert [(edge["source"], edge["target"]) for edge in fragment["edges"]] == [("chat_2", "out_2")]

            for answer, said in [
                (post("rename-node", graph=graph, id="chat", new_id="out"), "Another node"),
                (post("copy", graph=graph, ids=["gone"]), "no node"),
                (post("paste", graph=graph, text="Dear all,"), "not a flow"),
            ]:
                assert said in refusal(answer, 422, "bad-request")
