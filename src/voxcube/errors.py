"""The error that users can mend themselves."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Bad input. The message is one line that names the file or value, and the cause."""


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name outside `known`, with the likeliest correction."""
    choices = sorted(known)
    close = difflib.get_close_matches(name.lower(), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"unknown {kind} {name!r}.{hint} Choose from: {', '.join(choices) or '(none)'}")
