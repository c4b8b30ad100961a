"""Defines the plugin's command-line options and ini keys, and reads their values.

An option has one name here, which is its ini key: `multirun_html` is `--multirun-html` on the
command line. The command line overrules the ini file.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from deepeval_multirun.errors import ConfigError

VOTE_EVERYWHERE = "multirun"
DETERMINISTIC = "multirun_deterministic"
CONFIRM = "multirun_confirm"
COMPLETE = "multirun_complete"
SAME_PROCESS = "multirun_same_process"
SCREEN = "multirun_screen"
RESULTS = "multirun_results"
HTML = "multirun_html"
MARKDOWN = "multirun_markdown"
BASELINE = "multirun_baseline"
SAVE_BASELINE = "multirun_save_baseline"
UPDATE = "multirun_update"
ACCEPT = "multirun_accept"
MUST_PASS = "multirun_must_pass"
MIN_PASS_RATE = "multirun_min_pass_rate"
SAMPLES = "multirun_samples"
EXCLUDE_MARKER = "llm_flaky_exclude_marker"
TITLE = "llm_flaky_title"
NO_SUMMARY = "no_llm_flaky_report"

# The options by kind, each with its help text.
_SWITCHES = {
    VOTE_EVERYWHERE: "let the judge vote in every deepeval.assert_test call",
    DETERMINISTIC: "one input gives one output, so a new output is a real change",
    CONFIRM: "run a test that fails again, and fail it only if this change broke it",
    COMPLETE: "fail the run if a selected test's check could not be compared",
    SAME_PROCESS: "run it again in this process, and not in a new one",
    SCREEN: "pass a check of the baseline on its first vote, if that vote passes",
}
FILES = {
    RESULTS: "write each case's record to this JSON Lines file",
    HTML: "write a page for review",
    MARKDOWN: "write a short Markdown summary",
    BASELINE: "fail the run if it regressed against this baseline",
    SAVE_BASELINE: "put this run's cases in this baseline",
}
VOTE_SETTINGS = {
    "multirun_cache": "keep the judge's replies in this file, or at this Redis URL",
    "multirun_labels": "let the labels in this CSV file settle their cases",
}
_NUMBERS = {
    MIN_PASS_RATE: "the run is green if this share of judged cases passes",
    SAMPLES: "the outputs of each check that a baseline is given (default 5)",
}
_SAVING_MODES = {
    UPDATE: "add what is new, changed or mended to the baseline, and drop what has gone",
    ACCEPT: "draw the selected tests again, and put whatever they give in the baseline",
}
_MUST_PASS_HELP = "one failed verdict of this metric or tag is red; can be repeated"
RERUN_COUNTS = {
    "llm_flaky_max_runs": "the most runs of a test marked llm (default 5)",
    "llm_flaky_min_passes": "the passes that it needs (default: one fewer than the runs)",
}
_SHARED_WITH_LLM_FLAKY = RERUN_COUNTS | {
    EXCLUDE_MARKER: "a test with this marker too runs once (default langsmith_dataset)",
    TITLE: "the summary's title (default LLM TESTS SUMMARY)",
}

BASELINES = (BASELINE, SAVE_BASELINE)
_ONLY_FOR_CONFIRMING = (SAMPLES, SAME_PROCESS, SCREEN)
# Saving has no ini key, because a baseline should change only when someone asks for it.
_WITHOUT_INI_KEY = (SAVE_BASELINE, NO_SUMMARY)

_COMMAND_LINE = "command line"
_INI_FILE = "ini file"


class GivenOption(NamedTuple):
    """An option that the user set. Its fields are the first arguments of `UserValue`."""

    name: str
    """The flag or the ini key, whichever the user typed."""
    value: Any
    source: str

    @property
    def is_from_ini_file(self) -> bool:
        return self.source == _INI_FILE


def add_options(parser: pytest.Parser, plugins: pytest.PytestPluginManager) -> None:
    group = parser.getgroup("multirun", "LLM tests (deepeval-multirun)")
    for name, help_text in _SWITCHES.items():
        group.addoption(flag(name), action="store_true", default=None, help=help_text)
        parser.addini(name, help_text, type="bool", default=False)
    for name, help_text in (FILES | VOTE_SETTINGS | _NUMBERS).items():
        group.addoption(flag(name), metavar="N" if name in _NUMBERS else "PATH", help=help_text)
    for name, help_text in _SAVING_MODES.items():
        group.addoption(flag(name), action="store_true", help=help_text)
    group.addoption(flag(MUST_PASS), action="append", metavar="NAME", help=_MUST_PASS_HELP)
    parser.addini(MUST_PASS, _MUST_PASS_HELP, type="linelist")

    llm_flaky_added_its_options = _switch_off_llm_flaky(plugins)
    if not llm_flaky_added_its_options:
        for name, help_text in _SHARED_WITH_LLM_FLAKY.items():
            metavar = "N" if name in RERUN_COUNTS else "TEXT"
            group.addoption(flag(name), metavar=metavar, help=help_text)
        group.addoption(flag(NO_SUMMARY), action="store_true", help="hide the summary")

    for name, help_text in (_SHARED_WITH_LLM_FLAKY | FILES | VOTE_SETTINGS | _NUMBERS).items():
        if name not in _WITHOUT_INI_KEY:
            parser.addini(name, help_text, default="")


def _switch_off_llm_flaky(plugins: pytest.PytestPluginManager) -> bool:
    """Unregisters the llm-flaky plugin, which ours replaces. Returns whether it had been loaded."""
    names = ("llm_flaky", "llm_flaky.plugin")
    was_loaded = any(plugins.has_plugin(name) for name in names)
    for name in names:
        if plugins.has_plugin(name):
            plugins.unregister(name=name)
        # A placeholder takes the name. If it were only blocked, `-p` could still load the plugin.
        plugins.register(object(), name)
    return was_loaded


def flag(name: str) -> str:
    """Returns the option as it is spelled on the command line."""
    return "--" + name.replace("_", "-")


def lookup(config: pytest.Config, name: str) -> GivenOption | None:
    """Returns the option with its value as text, or None if it is unset or blank."""
    value = config.getoption(name)
    if value is not None and str(value).strip():
        return GivenOption(flag(name), str(value).strip(), _COMMAND_LINE)
    if name in _WITHOUT_INI_KEY:
        return None
    try:
        value = _ini_value(config, name, default="")
        if not isinstance(value, str | int | float):
            raise TypeError(f"give one value, not {value!r}")
    except (TypeError, ValueError) as error:
        raise pytest.UsageError(f"The ini option {name} cannot be used: {error}") from None
    value_text = str(value).strip()
    return GivenOption(name, value_text, _INI_FILE) if value_text else None


def _ini_value(config: pytest.Config, name: str, default: object) -> object:
    """Returns an ini key's value, as it was written where pytest keeps that.

    pytest 9's `getini` refuses a value in [tool.pytest] that is not of the one declared type, such
    as a number where text was declared.
    """
    if as_written := getattr(config, "_inicfg", {}).get(name):
        return as_written.value
    return config.getini(name) or default


def any_given(config: pytest.Config, names: Iterable[str]) -> bool:
    return any(lookup(config, name) for name in names)


def is_on(config: pytest.Config, name: str) -> bool:
    option = lookup(config, name)
    if option is None:
        return False
    from deepeval_multirun.core.checks import UserValue  # Not at the top, to keep start-up cheap.

    return UserValue(*option).flag()


def is_confirming(config: pytest.Config) -> bool:
    """Returns whether confirming is on. Updating and accepting imply it, as they use its rounds."""
    return any(config.getoption(name) for name in _SAVING_MODES) or is_on(config, CONFIRM)


def get_text(config: pytest.Config, name: str, default: str) -> str:
    option = lookup(config, name)
    return str(option.value) if option else default


def get_path(config: pytest.Config, name: str) -> Path | None:
    """Returns the option as an absolute path, or None if it is unset.

    A relative path starts beside the ini file if it is given there, and otherwise where pytest was
    called.
    """
    option = lookup(config, name)
    if option is None:
        return None
    if option.is_from_ini_file and config.inipath:
        base = config.inipath.parent
    else:
        base = config.invocation_params.dir
    return (base / Path(option.value).expanduser()).resolve()


def must_pass_lists(config: pytest.Config) -> list[GivenOption]:
    """Returns the command line's list of must-pass names and the ini file's, unless it is empty."""
    in_ini_file = _ini_value(config, MUST_PASS, default=[])
    if isinstance(in_ini_file, str):
        in_ini_file = [line for line in in_ini_file.splitlines() if line.strip()]
    lists = [
        GivenOption(flag(MUST_PASS), config.getoption(MUST_PASS), _COMMAND_LINE),
        GivenOption(MUST_PASS, in_ini_file, _INI_FILE),
    ]
    return [option for option in lists if option.value]


def check_combinations(config: pytest.Config) -> None:
    """Raises a usage error for options that would do nothing, or that contradict each other."""
    saving = [flag(name) for name in (*_SAVING_MODES, SAVE_BASELINE) if config.getoption(name)]
    if len(saving) > 1:
        raise pytest.UsageError(f"{saving[0]} and {saving[1]} both save the baseline. Give one.")

    needing_a_baseline = [name for name in _SAVING_MODES if config.getoption(name)]
    if is_on(config, COMPLETE) and not saving:
        needing_a_baseline.append(COMPLETE)
    if needing_a_baseline and not lookup(config, BASELINE):
        raise pytest.UsageError(
            f"{flag(needing_a_baseline[0])} needs a baseline. Add --multirun-baseline=PATH, or set "
            "multirun_baseline in the ini file."
        )

    if not is_confirming(config):
        for name in _ONLY_FOR_CONFIRMING:
            option = lookup(config, name)
            if option and not option.is_from_ini_file:
                raise pytest.UsageError(f"{option.name} does nothing without --multirun-confirm.")
    elif not any_given(config, BASELINES):
        raise pytest.UsageError(
            "--multirun-confirm needs a baseline. Add --multirun-baseline=PATH, and the first time "
            "also --multirun-update."
        )


@contextmanager
def as_usage_error() -> Iterator[None]:
    """Turns a ConfigError into pytest's usage error, which is shown without a traceback."""
    try:
        yield
    except ConfigError as error:
        raise pytest.UsageError(str(error)) from None
