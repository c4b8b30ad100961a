"""Checks of what users give us. Every complaint names the value, its source and the fix."""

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
MAX_SAMPLES = 100_000

_TRUE = ("true", "1", "yes", "y", "on", "t", "enable", "enabled")
_FALSE = ("false", "0", "no", "n", "off", "f", "disable", "disabled")


@dataclass(frozen=True)
class Given:
    """A value as the user gave it. Only a `typed` one, from a shell or a file, may be text."""

    name: str
    value: object
    source: str = "argument"
    typed: bool = False
    base: Path | None = None
    """The folder that a relative path starts from, if not the current one."""

    def __str__(self) -> str:
        return f"{self.name}={self.value!r} ({self.source})"

    def refused(self, fix: str) -> ConfigError:
        return ConfigError(f"{self} cannot be used: {fix}.")

    def count(self, least: int = 1, most: int | None = None) -> int:
        value = self._parsed(int)
        whole = isinstance(value, Integral) and not isinstance(value, bool)
        if whole and least <= (count := int(value)) <= (most or math.inf):  # type: ignore[call-overload]
            return int(count)
        span = f"from {least} to {most:,}" if most else f"of {least} or more"
        raise self.refused(f"give a whole number {span}")

    def amount(self, unit: str) -> float:
        if (number := self._number()) >= 0:
            return number
        raise self.refused(f"give a finite number of {unit}, 0 or more")

    def positive(self) -> float:
        if (number := self._number()) > 0:
            return number
        raise self.refused("give a finite number above 0")

    def fraction(self, *, ends: bool = False) -> float:
        number = self._number()
        if 0 < number < 1 or (ends and number in (0, 1)):
            return number
        span = "from 0 to 1" if ends else "above 0 and below 1"
        raise self.refused(f"give a fraction {span} (0.8 means 80%)")

    def path(self) -> Path:
        return (self.base or Path.cwd()) / Path(str(self.value).strip()).expanduser()

    def flag(self) -> bool:
        word = str(self.value).strip().lower()
        if word in _TRUE + _FALSE:
            return word in _TRUE
        raise self.refused("give true or false")

    def choice(self, options: Sequence[str]) -> str:
        word = str(self.value).strip().lower()
        if word in options:
            return word
        raise self.refused(f"choose one of {', '.join(options)}")

    def _parsed(self, parse: type[int | float]) -> object:
        if self.typed:
            with suppress(ValueError):
                return parse(str(self.value))
        return self.value

    def _number(self) -> float:
        """The value if it is a finite number, else NaN, which fails every comparison."""
        value = self._parsed(float)
        with suppress(OverflowError):
            if isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value):
                return float(value)
        return math.nan


def checked_counts(k: object, n: object) -> tuple[int, int]:
    """Passes and trials that could really have happened."""
    passes, trials = Given("k", k).count(0), Given("n", n).count(0)
    if passes > trials:
        raise Given("k", k).refused(f"there cannot be more passes than the n={n} trials")
    return passes, trials
