import os
import warnings
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from deepeval_multirun import (
    ConfigError,
    MultiRunEvaluator,
    get_multirun_config,
    should_use_multirun_evaluation,
)
from deepeval_multirun.core.checks import UserValue
from deepeval_multirun.engine.settings import Settings
from tests.support.programs import python


def test_the_defaults(monkeypatch):
    monkeypatch.delenv("MULTIRUN_RATE_LIMIT_DELAY")
    assert get_multirun_config() == {
        "num_runs": 5,
        "pass_threshold": 3,
        "rate_limit_delay": 1.0,
        "enable_logging": True,
        "strategy": "fixed",
        "max_runs": 21,
        "max_concurrency": 10,
        "max_rpm": None,
        "max_retries": 3,
    }
    assert MultiRunEvaluator(**get_multirun_config()).num_runs == 5
    assert should_use_multirun_evaluation() is False


def test_an_argument_wins_and_the_threshold_follows_the_runs(monkeypatch):
    monkeypatch.setenv("MULTIRUN_NUM_RUNS", " 9 ")
    monkeypatch.setenv("MULTIRUN_PASS_THRESHOLD", "")
    monkeypatch.setenv("multirun_strategy", "Early\r")
    from_environment, from_arguments = MultiRunEvaluator(), MultiRunEvaluator(2, None, False, 0.5)
    assert (from_environment.pass_threshold, from_environment.strategy) == (5, "early")
    assert (from_arguments.pass_threshold, from_arguments.enable_logging) == (2, False)
    with pytest.raises(AttributeError, match="read-only"):
        from_arguments.num_runs = 3


@pytest.mark.parametrize(
    ("word", "meaning"),
    [
        *((w, True) for w in ("1", "TRUE", " yes ", "On")),
        *((w, False) for w in ("0", "No", "", " ")),
    ],
)
def test_booleans(word, meaning, monkeypatch):
    monkeypatch.setenv("ENABLE_MULTIRUN", word)
    assert should_use_multirun_evaluation() is meaning


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("num_runs", value) for value in (0, -1, 1001, 2.5, "five", True)),
        *(("rate_limit_delay", value) for value in (-1, float("inf"), float("nan"), "soon")),
        ("pass_threshold", 6),
        ("enable_logging", "maybe"),
        ("strategy", "fast"),
        ("max_concurrency", 0),
        ("max_rpm", 0),
        ("max_cost", -1),
        ("max_retries", -1),
    ],
)
def test_a_bad_setting_names_its_value_and_source(name, value, monkeypatch):
    with pytest.raises(ConfigError) as refused:
        MultiRunEvaluator(**{name: value})
    assert f"{name}={value!r} (argument) cannot be used: " in str(refused.value)
    monkeypatch.setenv(variable := f"MULTIRUN_{name.upper()}", str(value))
    with pytest.raises(ValueError, match=rf"{variable}='{value}' \(environment\)"):
        get_multirun_config()


def test_settings_that_clash_name_both_sources(monkeypatch):
    monkeypatch.setenv("MULTIRUN_PASS_THRESHOLD", "4")
    with pytest.raises(ConfigError, match=r"THRESHOLD='4' \(environment.*num_runs=3 \(argument"):
        MultiRunEvaluator(num_runs=3)
    with pytest.raises(ConfigError, match="estimates a majority"):
        MultiRunEvaluator(strategy="adaptive")


def test_misspellings_get_the_nearest_name(monkeypatch):
    with pytest.raises(ConfigError, match="Did you mean max_rpm"):
        MultiRunEvaluator(maxrpm=5)
    monkeypatch.setenv("MULTIRUN_NUMRUNS", "7")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [MultiRunEvaluator().num_runs for _ in range(3)] == [5, 5, 5]
    (warning,) = [each for each in caught if "MULTIRUN_NUMRUNS" in str(each.message)]
    assert "Did you mean MULTIRUN_NUM_RUNS?" in str(warning.message)


@pytest.mark.slow
def test_a_dotenv_file_counts_though_deepeval_was_not_imported_first():
    del os.environ["DEEPEVAL_DISABLE_DOTENV"]
    Path(".env").write_bytes(b"\xef\xbb\xbfMULTIRUN_NUM_RUNS=7\r\n\r\nENABLE_MULTIRUN = Yes\r\n")
    code = "import deepeval_multirun as m; c = m.get_multirun_config()"
    shown = python("-c", f"{code}; print(c['num_runs'], m.should_use_multirun_evaluation())")
    assert shown.split() == ["7", "True"]


anything = st.text() | st.integers() | st.floats() | st.booleans() | st.lists(st.none())


@given(
    st.dictionaries(st.sampled_from([*Settings().printable_values(), "redis_url"]), anything),
    st.booleans(),
)
def test_any_input_gives_settings_or_our_error(values, typed):
    try:
        settings = Settings.from_given(
            {name: UserValue(name, v, from_text=typed) for name, v in values.items()}
        )
    except ConfigError:
        return
    written = {
        name: value for name, value in settings.printable_values().items() if value is not None
    }
    again = Settings.from_given(
        {name: UserValue(name, str(v), from_text=True) for name, v in written.items()}
    )
    assert again.printable_values() == settings.printable_values()
