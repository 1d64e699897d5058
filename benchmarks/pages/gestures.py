"""Opens a React Flow page, drags a node and types into it, and times the frames meanwhile."""

import statistics
from collections.abc import Callable
from itertools import pairwise

from playwright.sync_api import Locator, Page, expect

STEPS = 60
TYPED = "the quick brown fox jumps over the lazy dog, and goes to sleep"

NEXT_FRAME = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))"
WHEN_DRAWN = """async count => {
    const has = selector => document.querySelectorAll(selector).length;
    while (has('.react-flow__node') < count || has('.react-flow__edge') < count - 1) {
        if (performance.now() > 20000) throw new Error('The flow was not drawn.');
        await NEXT_FRAME;
    }
    await NEXT_FRAME;
    return performance.now();
}""".replace("NEXT_FRAME", NEXT_FRAME)
RECORD_FRAMES = """() => {
    const frames = window.frameTimes = [];
    const note = time => window.frameTimes === frames && frames.push(time) && requestAnimationFrame(note);
    requestAnimationFrame(note);
}"""
TAKE_FRAMES = "() => { const frames = window.frameTimes; window.frameTimes = null; return frames; }"


def measure_page(page: Page, url: str, count: int, node_id: str) -> dict[str, float]:
    page.goto(url, wait_until="commit")
    figures = {"Time to open": page.evaluate(WHEN_DRAWN, count)}
    node = page.locator(f'.react-flow__node[data-id="{node_id}"]')
    figures["A frame while dragging, all in view"] = _mean_frame(page, lambda: _drag(page, node))
    _zoom_in(page, node)
    figures["A frame while dragging, close up"] = _mean_frame(page, lambda: _drag(page, node))
    box = node.locator("textarea")
    box.fill("")
    figures["A frame while typing"] = _mean_frame(page, lambda: _type(page))
    expect(box).to_have_value(TYPED)
    return figures


def _mean_frame(page: Page, gesture: Callable[[], None]) -> float:
    """Each step of a gesture waits for its frame, so every frame has work to do."""
    page.wait_for_timeout(1000)
    page.evaluate(RECORD_FRAMES)
    gesture()
    times = page.evaluate(TAKE_FRAMES)
    return statistics.fmean(later - earlier for earlier, later in pairwise(times))


def _grip(node: Locator) -> tuple[float, float]:
    box = node.bounding_box()
    assert box is not None
    return box["x"] + box["width"] * 0.7, box["y"] + box["height"] * 0.08


def _drag(page: Page, node: Locator) -> None:
    x, y = _grip(node)
    page.mouse.move(x, y)
    page.mouse.down()
    for step in range(1, STEPS + 1):
        page.mouse.move(x + min(step, STEPS + 4 - step), y)
    assert _grip(node)[0] > x, "the node did not move"
    page.mouse.up()


def _type(page: Page) -> None:
    for key in TYPED:
        page.keyboard.press(key)
        page.evaluate(NEXT_FRAME)


def _zoom_in(page: Page, node: Locator) -> None:
    page.mouse.move(*_grip(node))
    while (box := node.bounding_box()) and box["width"] < 200:
        page.mouse.wheel(0, -100)
        page.evaluate(NEXT_FRAME)
