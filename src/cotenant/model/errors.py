"""Errors that are shown to people as a message, never as a traceback."""


class CotenantError(Exception):
    """A failure whose text says where it happened and why."""


class BadValueError(CotenantError, ValueError):
    """A value that does not parse. Whoever knows its place adds that to the message."""


def quoted(value: object, limit: int = 60) -> str:
    """A user's value for a message: escaped, and cut if it is long."""
    text = repr(value)
    return text if len(text) <= limit else f"{text[:limit]}..."


def printable(text: str) -> str:
    """Text that cannot move a terminal's cursor or start a new line."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
