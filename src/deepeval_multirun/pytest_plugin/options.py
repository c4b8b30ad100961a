"""Command-line options and their ini twins."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pytest

from deepeval_multirun.errors import ConfigError

RERUN_COUNTS = {
    "llm_flaky_max_runs": "the most runs of a test marked llm (default 5)",
    "llm_flaky_min_passes": "the passes that it needs (default: one fewer than the runs)",
}
_LLM_FLAKY = RERUN_COUNTS | {
    "llm_flaky_exclude_marker": "a test with this marker too runs once (default langsmith_dataset)",
    "llm_flaky_title": "the summary's title (default LLM TESTS SUMMARY)",
}
FILES = {
    "multirun_results": "write each case's record to this JSON Lines file",
    "multirun_html": "write a page for review",
    "multirun_markdown": "write a short Markdown summary",
    "multirun_baseline": "fail the run if it regressed against this baseline",
    "multirun_save_baseline": "put this run's cases in this baseline",
}
BASELINES = ("multirun_baseline", "multirun_save_baseline")
SETTINGS = {
    "multirun_cache": "keep the judge's replies in this file, or at this Redis URL",
    "multirun_labels": "let the labels in this CSV file settle their cases",
}
_SWITCHES = {
    "multirun": "let the judge vote in every deepeval.assert_test call",
    "multirun_deterministic": "one input gives one output, so a new output is a real change",
    "multirun_confirm": "run a test that fails again, and fail it only if this change broke it",
    "multirun_complete": "fail the run if a selected test's check could not be compared",
    "multirun_same_process": "run it again in this process, and not in a new one",
    "multirun_screen": "pass a check of the baseline on its first vote, if that vote passes",
}
COMPLETE = "multirun_complete"
UPDATE, ACCEPT = "multirun_update", "multirun_accept"
_WAYS_TO_SAVE = {
    UPDATE: "add what is new, changed or mended to the baseline, and drop what has gone",
    ACCEPT: "draw the selected tests again, and put whatever they give in the baseline",
}
MUST_PASS = "multirun_must_pass"
_MUST_PASS_HELP = "one failed verdict of this metric or tag is red; can be repeated"
SAMPLES = "multirun_samples"
_ONLY_FOR_CONFIRMING = (SAMPLES, "multirun_same_process", "multirun_screen")
MIN_PASS_RATE = "multirun_min_pass_rate"
_NUMBERS = {
    MIN_PASS_RATE: "the run is green if this share of judged cases passes",
    SAMPLES: "the outputs of each check that a baseline is given (default 5)",
}
# A stored expectation changes only when someone asks for it.
_NO_INI = ("multirun_save_baseline", "no_llm_flaky_report")


def add(parser: pytest.Parser, plugins: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("multirun", "LLM tests (deepeval-multirun)")
    for name, text in _SWITCHES.items():
        group.addoption(flag(name), action="store_true", default=None, help=text)
        parser.addini(name, text, type="bool", default=False)
    for name, text in (FILES | SETTINGS | _NUMBERS).items():
        group.addoption(flag(name), metavar="N" if name in _NUMBERS else "PATH", help=text)
    for name, text in _WAYS_TO_SAVE.items():
        group.addoption(flag(name), action="store_true", help=text)
    group.addoption(flag(MUST_PASS), action="append", metavar="NAME", help=_MUST_PASS_HELP)
    parser.addini(MUST_PASS, _MUST_PASS_HELP, type="linelist")
    if not _replace_llm_flaky(plugins):
        for name, text in _LLM_FLAKY.items():
            group.addoption(flag(name), metavar="N" if name in RERUN_COUNTS else "TEXT", help=text)
        group.addoption("--no-llm-flaky-report", action="store_true", help="hide the summary")
    for name, text in (_LLM_FLAKY | FILES | SETTINGS | _NUMBERS).items():
        if name not in _NO_INI:
            parser.addini(name, text, default="")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def given(config: pytest.Config, name: str) -> tuple[str, str, str] | None:
    """An option as (the name that the user typed, its value, its source); None if it is unset."""
    if (value := config.getoption(name)) is not None and str(value).strip():
        return flag(name), str(value).strip(), "command line"
    if name in _NO_INI:
        return None
    try:
        # pytest 9 refuses a value in [tool.pytest] that is not of the one type that was declared.
        stored = getattr(config, "_inicfg", {}).get(name)
        value = stored.value if stored else config.getini(name) or ""
        if not isinstance(value, str | int | float):
            raise TypeError(f"give one value, not {value!r}")
    except (TypeError, ValueError) as error:
        raise pytest.UsageError(f"The ini option {name} cannot be used: {error}") from None
    return (name, str(value).strip(), "ini file") if str(value).strip() else None


def is_on(config: pytest.Config, name: str) -> bool:
    if not (found := given(config, name)):
        return False
    from deepeval_multirun.core.checks import Given

    return Given(*found).flag()


def is_confirming(config: pytest.Config) -> bool:
    """Updating and accepting draw their outputs by confirming's rounds, so they switch it on."""
    return any(map(config.getoption, _WAYS_TO_SAVE)) or is_on(config, "multirun_confirm")


def must_pass_names(config: pytest.Config) -> list[tuple[str, object, str]]:
    """Those of the command line and those of the ini file, each list as `given` gives a value."""
    stored = getattr(config, "_inicfg", {}).get(MUST_PASS)
    in_ini = stored.value if stored else config.getini(MUST_PASS)
    if isinstance(in_ini, str):
        in_ini = [line for line in in_ini.splitlines() if line.strip()]
    lists = [
        (flag(MUST_PASS), config.getoption(MUST_PASS), "command line"),
        (MUST_PASS, in_ini, "ini file"),
    ]
    return [each for each in lists if each[1]]


def refuse_what_cannot_work(config: pytest.Config) -> None:
    """Refuses options that would do nothing, or that contradict each other."""
    saving = [
        flag(name) for name in (*_WAYS_TO_SAVE, "multirun_save_baseline") if config.getoption(name)
    ]
    if len(saving) > 1:
        raise pytest.UsageError(f"{saving[0]} and {saving[1]} both save the baseline. Give one.")
    needing_one = [name for name in _WAYS_TO_SAVE if config.getoption(name)]
    if is_on(config, COMPLETE) and not saving:
        needing_one.append(COMPLETE)
    if needing_one and not given(config, "multirun_baseline"):
        raise pytest.UsageError(
            f"{flag(needing_one[0])} needs a baseline. Add --multirun-baseline=PATH, or set "
            "multirun_baseline in the ini file."
        )
    if not is_confirming(config):
        for name in _ONLY_FOR_CONFIRMING:
            if (found := given(config, name)) and found[2] == "command line":
                raise pytest.UsageError(f"{found[0]} does nothing without --multirun-confirm.")
    elif not any_given(config, BASELINES):
        raise pytest.UsageError(
            "--multirun-confirm needs a baseline. Add --multirun-baseline=PATH, and the first time "
            "also --multirun-update."
        )


def path(config: pytest.Config, name: str) -> Path | None:
    """A path on the command line starts where pytest was called; one in an ini file, beside it."""
    if not (found := given(config, name)):
        return None
    beside_ini = found[2] == "ini file" and config.inipath and config.inipath.parent
    return ((beside_ini or config.invocation_params.dir) / Path(found[1]).expanduser()).resolve()


def text(config: pytest.Config, name: str, default: str) -> str:
    return found[1] if (found := given(config, name)) else default


def any_given(config: pytest.Config, names: Iterable[str]) -> bool:
    return any(given(config, name) for name in names)


@contextmanager
def as_usage_error() -> Iterator[None]:
    try:
        yield
    except ConfigError as error:
        raise pytest.UsageError(str(error)) from None


def _replace_llm_flaky(plugins: pytest.PytestPluginManager) -> bool:
    """Switch llm-flaky off. True if it loaded first, and so has added the options we share."""
    names = ("llm_flaky", "llm_flaky.plugin")
    loaded = any(plugins.has_plugin(name) for name in names)
    for name in names:
        if plugins.has_plugin(name):
            plugins.unregister(name=name)
        plugins.register(object(), name)  # Takes the name. Merely blocked, `-p` would load it.
    return loaded
