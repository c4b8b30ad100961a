import asyncio
import itertools
import threading

import numpy as np
import pytest

from deepeval_multirun import (
    BudgetExceededError,
    ConfigError,
    EvaluationError,
    assert_eval,
    metric_scorer,
    run_case,
    run_case_budgeted,
    run_suite,
    run_suite_budgeted,
)
from tests.support.judges import case, geval, in_turn
from tests.support.programs import python
from tests.support.server import REQUEST_COST, refusal


def test_fixed_size_verdicts():
    results = run_suite([("good", 1), ("bad", 0)], bool)
    assert [(r.case_id, r.k, r.n, r.verdict.name) for r in results] == [
        ("good", 20, 20, "PASS"),
        ("bad", 0, 20, "FAIL"),
    ]
    assert assert_eval("good", bool, 1) == results[0]


def test_early_stopping_draws_only_what_it_needs():
    calls = itertools.count()
    good, bad = run_suite_budgeted([("good", 1), ("bad", 0)], lambda s: next(calls) >= 0 and s)
    assert (good.n, bad.n, next(calls)) == (24, 8, 32)
    assert assert_eval("good", bool, 1, max_samples=200).n == 24
    unclear = run_case_budgeted("unclear", in_turn(1, 1, 0, 1, 1), None, max_samples=45)
    assert (unclear.n, unclear.verdict.name) == (45, "INCONCLUSIVE")


@pytest.mark.parametrize(
    ("scores", "arguments", "message"),
    [
        ([0], {}, r"id: FAIL\. 0 of 20 passed \(0%\).*below the threshold of 0\.8"),
        ([1] * 9 + [0], {}, r"INCONCLUSIVE.*\n20 samples are too few to tell.*max_samples=200"),
        ([1], {"n_samples": 15}, "could never have passed: a threshold of 0.8 needs at least 16"),
        ([1], {"max_samples": 5}, "max_samples=5 could never have passed"),
        ([1, 1, 0, 1, 1], {"max_samples": 50}, "too near the threshold"),
    ],
)
def test_a_failed_assertion_says_what_to_do(scores, arguments, message):
    with pytest.raises(AssertionError, match=message):
        assert_eval("id", in_turn(*scores), None, **arguments)


def test_scorers_run_in_the_callers_thread_outside_any_loop():
    threads = set()

    def scorer(_):
        threads.add(threading.current_thread())
        return asyncio.run(asyncio.sleep(0, result=True))

    assert run_case("id", scorer, None).k == 20
    assert threads == {threading.current_thread()}


def test_max_concurrency_overlaps_samples():
    all_here = threading.Barrier(10, timeout=60)
    assert run_case("id", lambda _: all_here.wait() >= 0, None, max_concurrency=10).k == 20


@pytest.mark.parametrize("at_once", [1, 4])
def test_an_async_scorer_is_awaited_also_inside_a_running_loop(at_once):
    async def scorer(sample):
        return await asyncio.sleep(0, result=sample)

    async def notebook_cell():
        return run_case("id", scorer, False, max_concurrency=at_once)

    assert run_case("id", scorer, False, max_concurrency=at_once).k == 0
    assert asyncio.run(notebook_cell()).k == 0


@pytest.mark.parametrize("value", [0, 1, 1.0, True, np.True_, np.False_, np.int64(1)], ids=repr)
def test_answers_that_are_fine(value):
    assert run_case("id", lambda _: value, None).k == 20 * value


@pytest.mark.parametrize("value", ["FAIL", "1", 0.3, 2, None, [True], np.array([1, 1])], ids=repr)
def test_answers_that_are_refused_at_once(value):
    calls = []
    with pytest.raises(ConfigError, match="neither a pass nor a failure"):
        run_case("id", lambda _: calls.append(1) or value, None)
    assert calls == [1]


def test_an_exception_is_an_error_and_not_a_failed_sample():
    once = [OSError("down")] + [1] * 19
    result = run_case("id", in_turn(*once), None, threshold=0.5)
    assert (result.k, result.n, result.verdict.name) == (19, 19, "PASS")
    with pytest.raises(EvaluationError, match=r"1 of 20 samples.*OSError: down"):
        run_case("id", in_turn(*once), None)
    with pytest.raises(EvaluationError, match="5 times in a row") as ended:
        run_suite([("fine", 1), ("broken", 0)], lambda n: 1 / n, n_samples=1000)
    assert isinstance(ended.value.__cause__, ZeroDivisionError)
    assert [result.case_id for result in ended.value.results] == ["fine"]


@pytest.mark.parametrize(
    "call",
    [
        lambda scorer: run_case("id", scorer, None, n_samples=100_001),
        lambda scorer: run_case("id", scorer, None, threshold=80),
        lambda scorer: run_case("id", scorer, None, z=0),
        lambda scorer: run_case("id", "not callable", scorer),
        lambda scorer: assert_eval("id", scorer, None, max_samples=10**9),
        lambda scorer: run_case_budgeted("id", scorer, None, min_samples=9, max_samples=8),
        lambda scorer: run_case_budgeted("id", scorer, None, batch=0),
        lambda scorer: run_suite([("a", 1), "b"], scorer),
        lambda scorer: run_suite([("a", 1), ("a", 2)], scorer),
    ],
)
def test_bad_input_is_refused_before_any_sample(call):
    with pytest.raises(ConfigError, match="cannot be used"):
        call(lambda _: pytest.fail("a sample was drawn"))


def test_metric_scorer_takes_one_vote_under_the_retries_and_the_budget(server, monkeypatch):
    monkeypatch.setenv("MULTIRUN_STRATEGY", "adaptive")
    server.fault = lambda number: refusal(500) if number == 2 else None
    judge = metric_scorer([geval()], max_requests=30)
    result = assert_eval("id", judge, case(), n_samples=16)
    assert result.record.requests == server.requests == 17
    assert result.record.cost == pytest.approx(16 * REQUEST_COST)
    assert result.record.series[0].judge == "gpt-4.1"
    with pytest.raises(BudgetExceededError):
        assert_eval("id", judge, case())


def test_rates_and_the_gate_never_import_deepeval():
    code = (
        "import sys, deepeval_multirun as m;"
        "results = [m.record(m.assert_eval('id', m.make_judge(lambda p: 'PASS', 'ok'), 'x'))];"
        "m.save_baseline(results, 'b.json'); m.check_regression(results, 'b.json');"
        "m.ResultsAnalyzer.pass_at_k(results, 2); print('deepeval' in sys.modules)"
    )
    assert python("-c", code).strip() == "False"
