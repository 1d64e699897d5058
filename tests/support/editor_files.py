"""What a tab does to a flow, as plain requests to the real `wirework edit`."""

import copy

TEXT = """\
# Greets people.
name: Greeter
nodes:
  - {id: start, type: user_input}
  # The last word.
  - id: out
    type: end
    data:
      text: hello   # keep it short
edges:
  - start -> out  # the only wire
"""


class Tab:
    def __init__(self, server, flow):
        self.client, self.url = server.client, f"/api/editor/flows/{flow}"
        self.state = ok(self.client.get(self.url))
        self.graph, self.revision = self.state["graph"], self.state["revision"]

    def save(self, graph):
        answer = self.client.put(self.url, json={"graph": graph, "base_revision": self.revision})
        if answer.is_success:
            self.graph, self.revision = graph, answer.json()["revision"]
        return answer

    def say(self, text):
        graph = copy.deepcopy(self.graph)
        graph["nodes"][1]["data"]["text"] = text
        return self.save(graph)

    def versions(self):
        """The reason and the text of each, newest first."""
        listed = ok(self.client.get(f"{self.url}/versions"))
        return [(each["reason"], ok(self.client.get(f"{self.url}/versions/{each['id']}"))["text"]) for each in listed]

    def restore(self, index=0):
        version = ok(self.client.get(f"{self.url}/versions"))[index]
        return ok(self.client.post(f"{self.url}/versions/{version['id']}/restore"))


def ok(answer):
    assert answer.status_code == 200, answer.text
    return answer.json()


def refusal(answer, status, code):
    assert answer.status_code == status, answer.text
    assert answer.json()["error"]["code"] == code
    return answer.json()["error"]["message"]
