"""The errors that users are meant to read."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or usage. Commands exit with 2.

    Args:
        message: Names the cause and the mend.

    Example:
        >>> mi_ray.Sweep(seed=3)
        Traceback (most recent call last):
        mi_ray.errors.InputError: Unknown sweep key 'seed'. Did you mean 'seeds'?...
    """


class DivergedError(RuntimeError):
    """A training loss stopped being finite."""


def unknown(what: str, given: str, valid: Iterable[str]) -> InputError:
    """The error for a name that is not among `valid`, with the nearest one that is."""
    names = [str(name) for name in valid]
    nearest = get_close_matches(given, names, n=1, cutoff=0.4)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    listing = f" Choose from: {', '.join(names)}." if 0 < len(names) <= 16 else ""
    return InputError(f"Unknown {what} {given!r}.{hint}{listing}")
