"""Validates the values that users give us, as arguments, options, variables or cells of a file.

Every error names the value, where it came from, and how to correct it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path

from deepeval_multirun.errors import ConfigError

__tracebackhide__ = True

MAX_RUNS = 1_000
"""The most votes on one output, runs of a marked test, or outputs of one case."""
MAX_SAMPLES = 100_000
"""The most samples of a rate, and so the most trials that any check can have."""

_TRUE_WORDS = ("true", "1", "yes", "y", "on", "t", "enable", "enabled")
_FALSE_WORDS = ("false", "0", "no", "n", "off", "f", "disable", "disabled")


@dataclass(frozen=True)
class UserValue:
    """A value as the user gave it, before validation.

    Each method that reads it, such as `count`, returns it as one type or raises a ConfigError.
    """

    name: str
    """The name under which the user gave it, such as "num_runs" or "--multirun-samples"."""
    value: object
    source: str = "argument"
    """Where it came from, in words for an error message."""
    from_text: bool = False
    """Whether it was typed in a shell or a file. Only then may a number be given as text."""
    base_folder: Path | None = None
    """The folder that a relative path starts from, if that is not the current one."""

    def __str__(self) -> str:
        return f"{self.name}={self.value!r} ({self.source})"

    def refused(self, fix: str) -> ConfigError:
        """Returns the error to raise for this value. `fix` tells the user what to give instead."""
        return ConfigError(f"{self} cannot be used: {fix}.")

    def count(self, minimum: int = 1, maximum: int | None = None) -> int:
        """Returns the value as a whole number from `minimum` to `maximum`."""
        value = self._parsed(int)
        if isinstance(value, Integral) and not isinstance(value, bool):
            count = int(value)
            if minimum <= count <= (maximum or math.inf):
                return count
        allowed = f"from {minimum} to {maximum:,}" if maximum else f"of {minimum} or more"
        raise self.refused(f"give a whole number {allowed}")

    def amount(self, unit: str) -> float:
        """Returns the value as a finite number, 0 or more. The error names the `unit`."""
        number = self._finite_number()
        if number is None or number < 0:
            raise self.refused(f"give a finite number of {unit}, 0 or more")
        return number

    def positive(self) -> float:
        """Returns the value as a finite number above 0."""
        number = self._finite_number()
        if number is None or number <= 0:
            raise self.refused("give a finite number above 0")
        return number

    def fraction(self, *, inclusive: bool = False) -> float:
        """Returns the value as a number between 0 and 1. The keyword allows exactly 0 and 1 too."""
        number = self._finite_number()
        if number is not None:
            is_in_range = 0 <= number <= 1 if inclusive else 0 < number < 1
            if is_in_range:
                return number
        allowed = "from 0 to 1" if inclusive else "above 0 and below 1"
        raise self.refused(f"give a fraction {allowed} (0.8 means 80%)")

    def path(self) -> Path:
        """Returns the value as a path from `base_folder` or the current one, with "~" expanded."""
        folder = self.base_folder or Path.cwd()
        return folder / Path(str(self.value).strip()).expanduser()

    def flag(self) -> bool:
        """Returns the value as a boolean. It may be a word such as "yes" or "off"."""
        word = str(self.value).strip().lower()
        if word in _TRUE_WORDS:
            return True
        if word in _FALSE_WORDS:
            return False
        raise self.refused("give true or false")

    def choice(self, options: Sequence[str]) -> str:
        """Returns the one of `options` that the value spells, in any letter case."""
        word = str(self.value).strip().lower()
        if word in options:
            return word
        raise self.refused(f"choose one of {', '.join(options)}")

    def _parsed(self, number_type: type[int | float]) -> object:
        """Returns text from a shell or a file as a number, if it is one, and else the value."""
        if self.from_text:
            with suppress(ValueError):
                return number_type(str(self.value))
        return self.value

    def _finite_number(self) -> float | None:
        value = self._parsed(float)
        with suppress(OverflowError):  # An int can be too large for a float.
            if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
                return float(value)
        return None


def checked_counts(k: object, n: object) -> tuple[int, int]:
    """Returns `k` passes and `n` trials as ints. Raises a ConfigError if they are impossible."""
    passes = UserValue("k", k).count(0)
    trials = UserValue("n", n).count(0)
    if passes > trials:
        raise UserValue("k", k).refused(f"there cannot be more passes than the n={n} trials")
    return passes, trials
