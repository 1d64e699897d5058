"""What a service said, short enough for an error message."""

_LONGEST = 1000


def excerpt(text: str) -> str:
    """A long answer is left out whole: a cut could split a secret that it quotes, which would then not be masked."""
    text = text.strip()
    return text if len(text) <= _LONGEST else f"a text of {len(text):,} characters"
