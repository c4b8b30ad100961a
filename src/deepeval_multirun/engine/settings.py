"""Reads and checks the settings for votes, and chooses the stopping rule that they describe.

An argument wins over pytest's command line. After those come the environment, pytest's ini file
and the default. To add a setting, put it in `FurtherSettings`, `_PARSERS` and `Settings`, and give
`MultiRunEvaluator` an attribute for it.
"""

from __future__ import annotations

import difflib
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal, TypedDict

from deepeval_multirun.core.checks import MAX_RUNS, UserValue
from deepeval_multirun.engine.run import current_run
from deepeval_multirun.errors import ConfigError, MultiRunWarning
from deepeval_multirun.stats.rules import Adaptive, AnyRule, Cascade, Early, Fixed
from deepeval_multirun.stats.rules.k_of_n import majority

__tracebackhide__ = True

_VARIABLE_PREFIX = "MULTIRUN_"
STRATEGIES = ("fixed", "early", "adaptive", "cascade")
_REDIS_SCHEMES = ("redis://", "rediss://", "unix://")
# These hold objects, paths or passwords, or have no bearing on a verdict.
_NEVER_PRINTED = ("redis_url", "cache", "cache_days", "judges", "labels")


class FurtherSettings(TypedDict, total=False):
    """The settings that `MultiRunEvaluator` takes only by keyword. None means unset."""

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
    """Every setting, for the functions that take them all by keyword."""

    num_runs: int | None
    pass_threshold: int | None
    enable_logging: bool | None
    rate_limit_delay: float | None


def _parse_redis_url(given: UserValue) -> str:
    url = str(given.value).strip()
    if not url.startswith(_REDIS_SCHEMES):
        # The value may hold a password, so this one error does not repeat it.
        raise ConfigError(
            f"{given.name} ({given.source}) cannot be used: give a URL such as redis://host:6379/0."
        )
    return url


def _parse_cache(given: UserValue) -> str | Path | None:
    """Returns a Redis URL or a path. False switches off a cache that is set elsewhere."""
    if given.value is False:
        return None
    text = str(given.value).strip() if isinstance(given.value, str | os.PathLike) else ""
    if not text:
        raise given.refused("give the path of a file, or a Redis URL")
    if "://" in text:
        scheme, rest = text.split("://", 1)
        return _parse_redis_url(replace(given, value=f"{scheme.lower()}://{rest}"))
    if text.lower() in ("true", "false", "yes", "no", "on", "off", "0", "1"):
        raise given.refused("give the path of a file, or leave it empty for no cache")
    return given.path()


def _parse_judges(given: UserValue) -> tuple[object, ...]:
    """Takes a list, or names between commas. The adapter checks later that each is a model."""
    judges = given.value
    if isinstance(judges, str):
        judges = [name.strip() for name in judges.split(",") if name.strip()]
    if not isinstance(judges, Sequence):
        raise replace(given, value=type(judges)).refused("give a list of models or their names")
    if not 0 < len(judges) <= MAX_RUNS:
        raise given.refused(f"give from 1 to {MAX_RUNS:,} models or their names, or leave it out")
    return tuple(judges)


def _parse_labels(given: UserValue) -> object:
    """Returns a path, or else the value as it is, which is checked when the labels are opened."""
    return given.path() if isinstance(given.value, str | os.PathLike) else given.value


_PARSERS: dict[str, Callable[[UserValue], object]] = {
    "num_runs": lambda given: given.count(maximum=MAX_RUNS),
    "pass_threshold": lambda given: given.count(maximum=MAX_RUNS),
    "enable_logging": UserValue.flag,
    "rate_limit_delay": lambda given: given.amount("seconds"),
    "strategy": lambda given: given.choice(STRATEGIES),
    "max_runs": lambda given: given.count(maximum=MAX_RUNS),
    "margin": lambda given: given.amount("points of score"),
    "max_concurrency": lambda given: given.count(maximum=1_000),
    "max_rpm": UserValue.positive,
    "max_requests": UserValue.count,
    "max_cost": UserValue.positive,
    "max_retries": lambda given: given.count(minimum=0, maximum=100),
    "redis_url": _parse_redis_url,
    "cache": _parse_cache,
    "cache_days": lambda given: given.amount("days"),
    "judges": _parse_judges,
    "labels": _parse_labels,
}


@dataclass(frozen=True)
class Settings:
    """The checked value of every setting. `MultiRunEvaluator` says what each one means."""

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
    given: Mapping[str, UserValue] = field(default_factory=dict, repr=False, compare=False)
    """The settings that were not left at their default, as the user gave them and from where."""

    @classmethod
    def read(
        cls, arguments: Mapping[str, object], arguments_only: Collection[str] = ()
    ) -> Settings:
        """Reads the settings from keyword arguments, pytest's options and the environment.

        An argument that is None counts as not given. The settings named in `arguments_only` are
        taken from the arguments or left at their default.
        """
        pytest_options = current_run().options
        command_line = {
            name: option
            for name, option in pytest_options.items()
            if option.source == "command line"
        }
        given = pytest_options | _settings_in_environment() | command_line  # The last one wins.
        for name in arguments_only:
            given.pop(name, None)
        for name, value in arguments.items():
            if name not in _PARSERS:
                raise ConfigError(f"{name!r} is not a setting. {_did_you_mean(name, _PARSERS)}")
            if value is not None:
                given[name] = UserValue(name, value)
        return cls.from_given(given)

    @classmethod
    def from_given(cls, given: Mapping[str, UserValue]) -> Settings:
        """Checks the given settings, fills in the others, and raises ConfigError on a conflict."""
        values: dict[str, Any] = {name: _PARSERS[name](value) for name, value in given.items()}
        if "judges" in values:
            values.setdefault("num_runs", len(values["judges"]))
        values.setdefault("pass_threshold", majority(values.get("num_runs", cls.num_runs)))
        settings = cls(**values, given=given)
        settings._check_cascade()
        settings._check_panel()
        settings._check_pass_threshold()
        return settings

    def as_given(self, name: str) -> UserValue:
        """Returns a setting's value together with where it came from, for an error message."""
        return self.given.get(name) or UserValue(name, getattr(self, name), "default")

    def printable_values(self) -> dict[str, Any]:
        """Returns the settings that may be printed or stored. Only a cascade has a `margin`."""
        values = {name: getattr(self, name) for name in _PARSERS if name not in _NEVER_PRINTED}
        if self.strategy != "cascade":
            del values["margin"]
        return values

    @cached_property
    def rule(self) -> AnyRule:
        """The stopping rule for the votes of one metric on one output."""
        if self.strategy == "adaptive":
            return Adaptive(limit=self.max_runs)
        if self.strategy == "cascade":
            return Cascade(limit=self.num_runs, margin=self.margin)
        if self.strategy == "early":
            return Early(limit=self.num_runs, needed=self.pass_threshold)
        return Fixed(limit=self.num_runs, needed=self.pass_threshold)

    def _check_cascade(self) -> None:
        if self.strategy != "cascade":
            return
        if self.num_runs != len(self.judges):
            raise self.as_given("num_runs" if self.judges else "strategy").refused(
                "a cascade asks each of its judges once at most; give judges, in the order to ask "
                "them, and leave num_runs unset"
            )
        if self.pass_threshold != majority(self.num_runs):
            raise self.as_given("pass_threshold").refused(
                "in a cascade the mean score decides; leave it unset"
            )

    def _check_panel(self) -> None:
        panel_size = len(self.judges)
        if panel_size < 2:
            return
        if self.num_runs % panel_size != 0:
            raise self.as_given("num_runs").refused(
                f"the {panel_size} judges could not vote equally often; give a multiple of "
                f"{panel_size}, or leave it unset for one vote each"
            )
        if self.strategy == "adaptive":
            raise self.as_given("strategy").refused(
                "its rule assumes one judge, and judges gives several; use 'early' or 'fixed'"
            )

    def _check_pass_threshold(self) -> None:
        if self.pass_threshold > self.num_runs:
            raise self.as_given("pass_threshold").refused(
                f"it is more than {self.as_given('num_runs')}; lower it, or ask for more runs"
            )
        if self.strategy == "adaptive" and self.pass_threshold != majority(self.num_runs):
            raise self.as_given("pass_threshold").refused(
                f"{self.as_given('strategy')} estimates a majority, which is "
                f"{majority(self.num_runs)} of {self.num_runs}; leave the threshold unset, or use "
                "the strategy 'early'"
            )


def environment_variable(name: str) -> UserValue | None:
    """Returns an environment variable, in any letter case, or None if it is unset or empty."""
    return _variables_starting_with(name).get(name)


def _variables_starting_with(prefix: str) -> dict[str, UserValue]:
    """Returns the matching variables that are not empty, by their names in upper case."""
    found = {}
    for raw_name in sorted(os.environ, reverse=True):  # Upper case comes last, and so wins.
        # A .env file that was saved with a byte-order mark leaves it on the first name.
        name = raw_name.lstrip("\ufeff").strip().upper()
        if not name.startswith(prefix):
            continue
        if value := os.environ[raw_name].strip():
            found[name] = UserValue(name, value, "environment", from_text=True)
    return found


def _settings_in_environment() -> dict[str, UserValue]:
    given = {}
    for variable_name, value in _variables_starting_with(_VARIABLE_PREFIX).items():
        setting = variable_name.removeprefix(_VARIABLE_PREFIX).lower()
        if setting in _PARSERS:
            given[setting] = value
        else:
            _warn_of_unknown_variable(variable_name)
    return given


@cache  # The cache makes it warn only once for each name.
def _warn_of_unknown_variable(name: str) -> None:
    known = [_VARIABLE_PREFIX + setting.upper() for setting in _PARSERS] + ["ENABLE_MULTIRUN"]
    message = f"The variable {name} is not a setting and is ignored. {_did_you_mean(name, known)}"
    warnings.warn(message, MultiRunWarning, stacklevel=2)


def _did_you_mean(name: str, known: Iterable[str]) -> str:
    closest = difflib.get_close_matches(name, list(known), n=1, cutoff=0)[0]
    return f"Did you mean {closest}?"
