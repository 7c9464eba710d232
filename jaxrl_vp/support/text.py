"""A user's text, made safe to print."""

from typing import Any


def printable(text: Any, width: int | None = None) -> str:
    """Spell out control characters, and cut the middle from text that is too long."""
    text = "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))
    if width is None or len(text) <= width:
        return text
    return f"{text[: width - width // 3 - 3]}...{text[-(width // 3) :]}"
