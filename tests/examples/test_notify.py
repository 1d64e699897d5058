import json
from pathlib import Path

import wirework
from support.model_flows import model as model
from support.slack_server import refusal
from support.slack_server import slack as slack
from support.smtp_server import part
from support.smtp_server import smtp as smtp

NOTIFY = Path(__file__).parents[2] / "examples/notify.flow.yaml"
UPDATE = "Ticket **12** is closed."


def test_the_update_reaches_both(model, smtp, slack):
    model.script = lambda ask: json.dumps({"subject": "Réglé", "response": UPDATE})
    assert wirework.load(NOTIFY).run("12 done").reply == UPDATE
    (mail,) = smtp.mails
    assert (mail["subject"], part(mail, "html")) == ("Réglé", "<p>Ticket <strong>12</strong> is closed.</p>")
    assert slack.posts == [{"channel": "#updates", "text": "Ticket *12* is closed."}]


def test_resuming_after_slack_refused_repeats_neither_the_model_nor_the_mail(model, smtp, slack):
    slack.answers = [refusal("not_in_channel")] * 3
    flow = wirework.load(NOTIFY)
    failed = flow.run("12 done")
    assert "Invite the app" in failed.error["message"]
    assert flow.resume(failed.run_id).status == "completed"
    assert (len(model.asks), len(smtp.mails), len(slack.posts)) == (1, 1, 4)
