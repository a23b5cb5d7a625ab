"""The error for anything a user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


class RclibError(Exception):
    """A problem with the input, the settings or the machine. The message names the cause and the remedy."""

    def _render_traceback_(self) -> list[str]:
        """Have IPython show the message alone."""
        return [f"RclibError: {self}"]


def unknown(kind: str, name: str, known: Iterable[str]) -> RclibError:
    """The error for a name that does not exist, with the nearest one that does."""
    names = sorted(known)
    close = get_close_matches(name.lower(), names, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."
    return RclibError(f"Unknown {kind} '{name}'. {hint}")


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, or a notebook's stop button, during work that can be taken up again."""

    def _render_traceback_(self) -> list[str]:
        return [
            "Stopped. The work is saved up to its last checkpoint. Run this cell again to go on from there."
        ]
