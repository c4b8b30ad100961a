"""Shows when to vote and when to rerun. Run it with `pytest examples/reruns_and_votes.py`.

Votes steady a random judge. Reruns steady a random application. Together they can cost 25 times
one run: five runs of five votes.
"""

import itertools

import pytest
from support_bot import GOOD, VAGUE, correctness

from deepeval_multirun import multirun_assert_test

# A simulated application, which gives a vague answer one time in five.
answers = itertools.cycle([GOOD, VAGUE, GOOD, GOOD, GOOD])


def test_a_stored_answer_needs_only_votes():
    multirun_assert_test(GOOD, [correctness])


@pytest.mark.llm
def test_a_plain_check_of_a_random_application_needs_only_reruns():
    assert "30 days" in next(answers).actual_output


@pytest.mark.llm
def test_a_judged_random_application_may_need_both():
    # "early" gives the same verdict as five votes, and usually takes three.
    multirun_assert_test(next(answers), [correctness], strategy="early")
