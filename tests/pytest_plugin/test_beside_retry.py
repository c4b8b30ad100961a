"""The real pytest-retry. It breaks pytester's in-process runs, so CI installs it apart."""

import os
from importlib.util import find_spec
from pathlib import Path

import pytest

RETRY = find_spec("pytest_retry")
pytestmark = pytest.mark.skipif(not RETRY, reason="needs pytest-retry")

SUITE = """
import itertools, pytest

def right_half_the_time(calls):
    print("CALL ")
    assert next(calls) % 2

@pytest.mark.llm
def test_marked(calls=itertools.count()): right_half_the_time(calls)

@pytest.mark.flaky(retries=2)
class TestFlaky:
    @pytest.mark.llm
    def test_marked_too(self, calls=itertools.count()): right_half_the_time(calls)

def test_not_ours(calls=itertools.count()): right_half_the_time(calls)
"""
OURS, THEIRS = ("-p", "deepeval_multirun.pytest_plugin"), ("-p", "pytest_retry.retry_plugin")


@pytest.mark.parametrize(
    "arguments",
    [(*OURS, *THEIRS, "--retries=2"), (*THEIRS, *OURS, "-o", "retries=2", "-p", "rerunfailures")],
    ids=["flag, loaded after us", "ini, loaded before us and rerunfailures"],
)
def test_it_retries_other_tests_but_not_inside_our_runs(suite, monkeypatch, arguments):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("PYTHONPATH", str(Path(RETRY.origin).parents[1]), prepend=os.pathsep)
    suite.makeini("[pytest]")
    suite.makepyfile(SUITE)
    result = suite.runpytest_subprocess(*arguments, "-s", "--tb=no", "--strict-markers")
    assert result.parseoutcomes() == {"failed": 2, "passed": 1, "retried": 1}
    assert result.stdout.str().count("CALL ") == 3 + 3 + 2
