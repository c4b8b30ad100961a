import random
import ssl

import pytest

from deepeval_multirun import (
    EvaluationError,
    JudgeUnavailableError,
    MultiRunEvaluator,
    multirun_assert_test,
)
from tests.engine.test_limits import VOTING_SUITE
from tests.support.judges import SimulatedJudge, case, cases, geval
from tests.support.server import BAD_JSON, refusal


@pytest.fixture(autouse=True)
def _quick_clients(monkeypatch):
    monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", lambda *args, **kwargs: None)
    monkeypatch.setenv("MULTIRUN_MAX_RETRIES", "0")


def outcome(number, model="gpt-4.1"):
    try:
        return multirun_assert_test(case(number), [geval(model)]).final_pass
    except EvaluationError as error:
        return error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (refusal(503), "503"),
        (refusal(400, message="a fault that has no name yet"), "no name yet"),
        (refusal(401), "AuthenticationError"),
        (BAD_JSON, "JSON"),
    ],
)
def test_a_dead_judge_fails_fast_with_the_real_cause_and_is_seen_to_recover(fault, cause, server):
    server.fault = lambda number: fault
    errors = [outcome(number) for number in range(60)]
    assert server.requests <= 40
    assert all(cause in str(error) for error in errors)
    assert sum(isinstance(error, JudgeUnavailableError) for error in errors) >= 55
    server.fault = lambda number: None
    assert [outcome(number) for number in range(12)][8:] == [True] * 4


def test_a_judge_of_the_users_that_each_test_makes_anew():
    judges = [SimulatedJudge(ConnectionError("refused")) for _ in range(60)]
    assert all("refused" in str(outcome(n, judge)) for n, judge in enumerate(judges))
    assert sum(judge.calls for judge in judges) <= 80
    assert outcome(0, SimulatedJudge()) is True


@pytest.mark.slow
def test_xdist_workers_share_it(suite, server):
    server.fault = lambda number: refusal(503)
    suite.makepyfile(VOTING_SUITE.format(tests=60))
    suite.runpytest_subprocess("-n", "2", "--tb=no").assert_outcomes(failed=60)
    assert server.requests <= 40


@pytest.mark.slow
def test_scattered_faults_never_trip_it():
    rng = random.Random(1)
    judge = SimulatedJudge(*(rng.choice([0.9, ConnectionError()]) for _ in range(2_000)))
    assert len(MultiRunEvaluator().evaluate(cases(400), [geval(judge)])) == 400
    assert judge.calls == 2_000


def test_nor_do_inputs_that_are_too_long(server):
    server.fault = lambda n: refusal(400, "context_length_exceeded") if n <= 40 else None
    assert [outcome(number) for number in range(9)][-1] is True
