"""The settings for votes. An argument wins over the environment, which wins over the default."""

from __future__ import annotations

import difflib
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypedDict

from deepeval_multirun.core.checks import MAX_RUNS, Given
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.stats.rules import Adaptive, AnyRule, Early, Fixed
from deepeval_multirun.stats.rules.k_of_n import majority

__tracebackhide__ = True

_PREFIX = "MULTIRUN_"
STRATEGIES = ("fixed", "early", "adaptive")


class FurtherSettings(TypedDict, total=False):
    """The settings that are always given by keyword. None means unset."""

    strategy: str | None
    max_runs: int | None
    max_concurrency: int | None
    max_rpm: float | None
    max_requests: int | None
    max_cost: float | None
    max_retries: int | None
    redis_url: str | None


class AllSettings(FurtherSettings, total=False):
    num_runs: int | None
    pass_threshold: int | None
    enable_logging: bool | None
    rate_limit_delay: float | None


def _redis_url(given: Given) -> str:
    url = str(given.value).strip()
    if not url.startswith(("redis://", "rediss://", "unix://")):
        # The value may hold a password, so this one error does not repeat it.
        raise ConfigError(
            f"{given.name} ({given.source}) cannot be used: give a URL such as redis://host:6379/0."
        )
    return url


_READERS: dict[str, Callable[[Given], object]] = {
    "num_runs": lambda given: given.count(most=MAX_RUNS),
    "pass_threshold": lambda given: given.count(most=MAX_RUNS),
    "enable_logging": Given.flag,
    "rate_limit_delay": Given.seconds,
    "strategy": lambda given: given.choice(STRATEGIES),
    "max_runs": lambda given: given.count(most=MAX_RUNS),
    "max_concurrency": lambda given: given.count(most=1_000),
    "max_rpm": Given.positive,
    "max_requests": Given.count,
    "max_cost": Given.positive,
    "max_retries": lambda given: given.count(least=0, most=100),
    "redis_url": _redis_url,
}


@dataclass(frozen=True)
class Settings:
    num_runs: int = 5
    pass_threshold: int = 3
    enable_logging: bool = True
    rate_limit_delay: float = 1.0
    strategy: str = "fixed"
    max_runs: int = 21
    max_concurrency: int = 10
    max_rpm: float | None = None
    max_requests: int | None = None
    max_cost: float | None = None
    max_retries: int = 3
    redis_url: str | None = field(default=None, repr=False)
    given: Mapping[str, Given] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def read(cls, arguments: Mapping[str, object]) -> Settings:
        """From keyword arguments and the environment as it is now."""
        given = _from_environment()
        for name, value in arguments.items():
            if name not in _READERS:
                raise ConfigError(f"{name!r} is not a setting. {_suggestion(name, _READERS)}")
            if value is not None:
                given[name] = Given(name, value)
        return cls.of(given)

    @classmethod
    def of(cls, given: Mapping[str, Given]) -> Settings:
        values: dict[str, Any] = {name: _READERS[name](each) for name, each in given.items()}
        values.setdefault("pass_threshold", majority(values.get("num_runs", cls.num_runs)))
        settings = cls(**values, given=given)
        runs, needed = settings.num_runs, settings.pass_threshold
        if needed > runs:
            raise settings.source("pass_threshold").refused(
                f"it is more than {settings.source('num_runs')}; lower it, or ask for more runs"
            )
        if settings.strategy == "adaptive" and needed != majority(runs):
            raise settings.source("pass_threshold").refused(
                f"{settings.source('strategy')} estimates a majority, which is {majority(runs)} of "
                f"{runs}; leave the threshold unset, or use the strategy 'early'"
            )
        return settings

    def source(self, name: str) -> Given:
        return self.given.get(name) or Given(name, getattr(self, name), "default")

    def shareable(self) -> dict[str, Any]:
        """All that may be printed or stored: the Redis URL can hold a password."""
        return {name: getattr(self, name) for name in _READERS if name != "redis_url"}

    @property
    def rule(self) -> AnyRule:
        if self.strategy == "adaptive":
            return Adaptive(limit=self.max_runs)
        k_of_n = Early if self.strategy == "early" else Fixed
        return k_of_n(limit=self.num_runs, needed=self.pass_threshold)


def variables(prefix: str) -> dict[str, Given]:
    """The environment's variables that start with `prefix`. An empty one counts as unset."""
    found = {}
    for raw_name in sorted(os.environ, reverse=True):  # Upper case comes last, and so wins.
        # A .env file saved with a byte-order mark leaves it on the first name.
        name = raw_name.lstrip("\ufeff").strip().upper()
        if name.startswith(prefix) and (value := os.environ[raw_name].strip()):
            found[name] = Given(name, value, "environment", typed=True)
    return found


def variable(name: str) -> Given | None:
    return variables(name).get(name)


def _from_environment() -> dict[str, Given]:
    given = {}
    for name, value in variables(_PREFIX).items():
        setting = name.removeprefix(_PREFIX).lower()
        if setting in _READERS:
            given[setting] = value
        else:
            _warn_once_of(name)
    return given


@cache
def _warn_once_of(unknown: str) -> None:
    real = [_PREFIX + name.upper() for name in _READERS] + ["ENABLE_MULTIRUN"]
    message = (
        f"The variable {unknown} is not a setting and is ignored. {_suggestion(unknown, real)}"
    )
    warnings.warn(message, MultiRunWarning, stacklevel=2)


def _suggestion(name: str, real: Iterable[str]) -> str:
    return f"Did you mean {difflib.get_close_matches(name, list(real), n=1, cutoff=0)[0]}?"
