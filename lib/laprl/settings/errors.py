"""Messages for bad input: one line that names it, and the nearest valid choice."""

from collections.abc import Iterable
from difflib import get_close_matches

from laprl.envs.names import letters


class UserError(ValueError):
    """Something that the user can mend. The command line prints it without a traceback."""

    def _render_traceback_(self) -> list[str]:
        """Give IPython the one line to show in place of a traceback."""
        return [str(self)]


def choose(kind: str, given: object, choices: Iterable[str]) -> str:
    """Return the choice that `given` spells, whatever its case and punctuation."""
    options = list(choices)
    spelt = {letters(option): option for option in options}
    if given in options or letters(given) in spelt:
        return str(given) if given in options else spelt[letters(given)]
    raise UserError(unknown(kind, given, options))


def unknown(kind: str, given: object, choices: Iterable[str]) -> str:
    spelt = {letters(option): option for option in choices}
    nearest = get_close_matches(letters(given), spelt, n=1, cutoff=0)
    return f"unknown {kind} {given!r}" + (
        f"; did you mean {spelt[nearest[0]]!r}?" if nearest else ""
    )


def one_line(text: object) -> str:
    return " ".join(str(text).split())
