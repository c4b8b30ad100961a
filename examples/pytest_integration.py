"""Votes only if ENABLE_MULTIRUN is on, as suites for the earlier deepeval-multirun do.

ENABLE_MULTIRUN=true pytest examples/pytest_integration.py
"""

import pytest
from deepeval import assert_test
from support_bot import GOOD, VAGUE, correctness, relevancy

from deepeval_multirun import multirun_assert_test, should_use_multirun_evaluation


@pytest.fixture
def assert_func():
    return multirun_assert_test if should_use_multirun_evaluation() else assert_test


def test_states_the_policy(assert_func):
    assert_func(GOOD, [correctness, relevancy])


def test_a_vague_answer_is_still_relevant(assert_func):
    assert_func(VAGUE, [relevancy])


if __name__ == "__main__":
    raise SystemExit(pytest.main([__file__]))
