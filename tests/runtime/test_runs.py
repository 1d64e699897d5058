"""What is true of runs in memory alone. tests/store has what is true of every store."""

import pytest

from support.stored_runs import obeying, start, status_of
from wirework.engine.run_states import RunRefused
from wirework.engine.storage import Admission


async def test_the_last_thousand_finished_runs_are_kept_and_all_that_wait():
    loaded = obeying(None)
    paused = await loaded.arun("ask:a")
    oldest = await (await start(loaded, "", Admission(key="k"))).result()
    kept = [(await loaded.arun("")).run_id for _ in range(1000)]
    with pytest.raises(RunRefused, match="There is no run"):
        await status_of(loaded, oldest.run_id)
    assert await status_of(loaded, kept[0]) == "completed"
    assert (await loaded.aanswer(paused.run_id)).reply == "yes"
    assert (await (await start(loaded, "", Admission(key="k"))).result()).status == "completed"


def test_the_blocking_calls_answer_and_resume():
    loaded = obeying(None)
    run_id = loaded.run("ask:a").run_id
    assert loaded.answer(run_id, comment="fine").reply == loaded.resume(run_id).reply == "fine"
