"""The settings for votes. An argument wins over the environment, which wins over the default."""

from __future__ import annotations

import difflib
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, TypedDict

from deepeval_multirun.core.checks import MAX_RUNS, Given
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.stats.rules import Adaptive, AnyRule, Cascade, Early, Fixed
from deepeval_multirun.stats.rules.k_of_n import majority

__tracebackhide__ = True

_PREFIX = "MULTIRUN_"
STRATEGIES = ("fixed", "early", "adaptive", "cascade")
REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
# They hold objects, paths or passwords, or have no bearing on a verdict.
_NOT_SHARED = ("redis_url", "cache", "cache_days", "judges", "labels")


class FurtherSettings(TypedDict, total=False):
    """The settings that are always given by keyword. None means unset."""

    strategy: str | None
    max_runs: int | None
    margin: float | None
    max_concurrency: int | None
    max_rpm: float | None
    max_requests: int | None
    max_cost: float | None
    max_retries: int | None
    redis_url: str | None
    cache: str | os.PathLike[str] | Literal[False] | None
    cache_days: float | None
    judges: Sequence[Any] | None
    labels: Any


class AllSettings(FurtherSettings, total=False):
    num_runs: int | None
    pass_threshold: int | None
    enable_logging: bool | None
    rate_limit_delay: float | None


def _redis_url(given: Given) -> str:
    url = str(given.value).strip()
    if not url.startswith(REDIS_SCHEMES):
        # The value may hold a password, so this one error does not repeat it.
        raise ConfigError(
            f"{given.name} ({given.source}) cannot be used: give a URL such as redis://host:6379/0."
        )
    return url


def _cache(given: Given) -> str | Path | None:
    """A Redis URL or a path. False switches off a cache that the environment sets."""
    if given.value is False:
        return None
    if not isinstance(given.value, str | os.PathLike) or not (text := str(given.value).strip()):
        raise given.refused("give the path of a file, or a Redis URL")
    if "://" in text:
        scheme, rest = text.split("://", 1)
        return _redis_url(replace(given, value=f"{scheme.lower()}://{rest}"))
    if text.lower() in ("true", "false", "yes", "no", "on", "off", "0", "1"):
        raise given.refused("give the path of a file, or leave it empty for no cache")
    return given.path()


def _judges(given: Given) -> tuple[object, ...]:
    """Whether each is a model is for the adapter to say."""
    listed = given.value
    if isinstance(listed, str):
        listed = [name.strip() for name in listed.split(",") if name.strip()]
    if not isinstance(listed, Sequence):
        raise replace(given, value=type(listed)).refused("give a list of models or their names")
    if not 0 < len(listed) <= MAX_RUNS:
        raise given.refused(f"give from 1 to {MAX_RUNS:,} models or their names, or leave it out")
    return tuple(listed)


_READERS: dict[str, Callable[[Given], object]] = {
    "num_runs": lambda given: given.count(most=MAX_RUNS),
    "pass_threshold": lambda given: given.count(most=MAX_RUNS),
    "enable_logging": Given.flag,
    "rate_limit_delay": lambda given: given.amount("seconds"),
    "strategy": lambda given: given.choice(STRATEGIES),
    "max_runs": lambda given: given.count(most=MAX_RUNS),
    "margin": lambda given: given.amount("points of score"),
    "max_concurrency": lambda given: given.count(most=1_000),
    "max_rpm": Given.positive,
    "max_requests": Given.count,
    "max_cost": Given.positive,
    "max_retries": lambda given: given.count(least=0, most=100),
    "redis_url": _redis_url,
    "cache": _cache,
    "cache_days": lambda given: given.amount("days"),
    "judges": _judges,
    "labels": lambda given: (
        given.path() if isinstance(given.value, str | os.PathLike) else given.value
    ),
}


@dataclass(frozen=True)
class Settings:
    num_runs: int = 5
    pass_threshold: int = 3
    enable_logging: bool = True
    rate_limit_delay: float = 1.0
    strategy: str = "fixed"
    max_runs: int = 21
    margin: float = 0.15
    max_concurrency: int = 10
    max_rpm: float | None = None
    max_requests: int | None = None
    max_cost: float | None = None
    max_retries: int = 3
    redis_url: str | None = field(default=None, repr=False)
    cache: str | Path | None = field(default=None, repr=False)
    cache_days: float = 14
    judges: tuple[object, ...] = field(default=(), repr=False)
    labels: Any = field(default=None, repr=False)
    given: Mapping[str, Given] = field(default_factory=dict, repr=False, compare=False)

    @classmethod
    def read(cls, arguments: Mapping[str, object], only_given: Collection[str] = ()) -> Settings:
        """From keyword arguments, pytest's options and the environment as it is now."""
        options = current_run().options
        typed = {name: each for name, each in options.items() if each.source == "command line"}
        standing = options | _from_environment() | typed
        given = {name: each for name, each in standing.items() if name not in only_given}
        for name, value in arguments.items():
            if name not in _READERS:
                raise ConfigError(f"{name!r} is not a setting. {_suggestion(name, _READERS)}")
            if value is not None:
                given[name] = Given(name, value)
        return cls.of(given)

    @classmethod
    def of(cls, given: Mapping[str, Given]) -> Settings:
        values: dict[str, Any] = {name: _READERS[name](each) for name, each in given.items()}
        if judges := values.get("judges"):
            values.setdefault("num_runs", len(judges))
        values.setdefault("pass_threshold", majority(values.get("num_runs", cls.num_runs)))
        settings = cls(**values, given=given)
        runs, needed = settings.num_runs, settings.pass_threshold
        if settings.strategy == "cascade" and runs != len(judges or ()):
            raise settings.source("num_runs" if judges else "strategy").refused(
                "a cascade asks each of its judges once at most; give judges, in the order to ask "
                "them, and leave num_runs unset"
            )
        if settings.strategy == "cascade" and needed != majority(runs):
            raise settings.source("pass_threshold").refused(
                "in a cascade the mean score decides; leave it unset"
            )
        if judges and runs % len(judges):
            raise settings.source("num_runs").refused(
                f"the {len(judges)} judges could not vote equally often; give a multiple of "
                f"{len(judges)}, or leave it unset for one vote each"
            )
        if judges and len(judges) > 1 and settings.strategy == "adaptive":
            raise settings.source("strategy").refused(
                "its rule assumes one judge, and judges gives several; use 'early' or 'fixed'"
            )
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
        """All that may be printed or stored."""
        left_out = _NOT_SHARED if self.strategy == "cascade" else (*_NOT_SHARED, "margin")
        return {name: getattr(self, name) for name in _READERS if name not in left_out}

    @cached_property
    def rule(self) -> AnyRule:
        if self.strategy == "adaptive":
            return Adaptive(limit=self.max_runs)
        if self.strategy == "cascade":
            return Cascade(limit=self.num_runs, margin=self.margin)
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
