from pathlib import Path

import pytest

import wirework
from support.model_flows import model as model
from support.model_server import Reply

REFUND = Path(__file__).parents[2] / "examples/refund.flow.yaml"


def desk(ask):
    calls = [("find_order", {"order": "A-1001"}), ("refund", {"order": "A-1001", "euros": 34})]
    return Reply(calls=[calls[len(ask.results)]]) if len(ask.results) < 2 else " | ".join(ask.results)


@pytest.mark.parametrize(
    ("answer", "said", "payments"),
    [
        ({}, "Refunded 34.00", ["Paying 34.00 euros for A-1001"]),
        ({"value": {"order": "A-1001", "euros": 10}}, "Refunded 10.00", ["Paying 10.00 euros for A-1001"]),
        ({"approved": False, "comment": "No photo"}, "No photo", []),
    ],
)
def test_only_an_approved_refund_is_paid(model, answer, said, payments):
    model.script = desk
    flow = wirework.load(REFUND)
    paused = flow.run("Order A-1001 arrived broken")
    assert [(ask.kind, ask.value) for ask in paused.pending] == [("tool", {"order": "A-1001", "euros": 34})]
    done = flow.answer(paused.run_id, **answer)
    assert "Teapot" in done.reply and said in done.reply
    assert [log.strip() for node in done.nodes.values() for log in node.logs] == payments
    assert len(model.asks) == 3
