"""The error for anything a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class RclibError(Exception):
    """A problem with the input, settings or machine. The message names its cause and remedy."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone."""
        return [f"RclibError: {self}"]


def unknown(kind: str, name: str, known: Iterable[str]) -> RclibError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    close = get_close_matches(name.lower(), names, n=1)
    if close:
        return RclibError(f"Unknown {kind} '{name}'. Did you mean '{close[0]}'?")
    return RclibError(f"Unknown {kind} '{name}'. Choose from: {', '.join(names)}.")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, or a notebook's stop button, during work that can be taken up again."""

    def _render_traceback_(self) -> list[str]:
        return [
            "Stopped. The work is saved up to its last checkpoint. "
            "Run this cell again to go on from there. For your own code, first set reuse = True."
        ]
