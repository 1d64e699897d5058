"""Numbers and users' text, made to fit a line."""

from datetime import datetime

from wirework.cli.terminal import harmless


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def one_line(text: str, most: int = 1000) -> str:
    line = harmless(" ".join(text[: 4 * most].split()))
    return line if len(line) <= most and len(text) <= 4 * most else line[: most - 1] + "…"


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    unit, size = next(step for step in (("d", 86_400), ("h", 3600), ("min", 60), ("s", 1)) if seconds >= step[1])
    return f"{seconds / size:.1f} {unit}"


def local_time(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp).astimezone().strftime("%Y-%m-%d %H:%M:%S")


def dollars(cost: float | None) -> str:
    """Nothing for an unknown cost, and never zero for a small one."""
    if cost is None:
        return ""
    return "<$0.0001" if 0 < cost < 0.0001 else f"${cost:,.4f}"
