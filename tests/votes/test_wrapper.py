"""`multirun(metric)` in DeepEval's own runners."""

import asyncio
import os
import time

import deepeval
import pytest
from deepeval.dataset import EvaluationDataset, Golden
from deepeval.evaluate import AsyncConfig, DisplayConfig, ErrorConfig
from deepeval.tracing import observe, update_current_span

from deepeval_multirun import EvaluationError, MultiRunEvaluator, multirun
from tests.support.judges import Params, SimulatedJudge, SyncOnlyMetric, case, cases, geval
from tests.support.programs import needs_deepevals_tracing

QUIET = DisplayConfig(show_indicator=False, print_results=False)


def evaluate(test_cases, metrics, run_async=True, **errors):
    return deepeval.evaluate(
        test_cases,
        metrics,
        async_config=AsyncConfig(run_async=run_async),
        display_config=QUIET,
        error_config=ErrorConfig(**errors),
    ).test_results


@pytest.mark.parametrize("run_async", [True, False])
def test_two_wrapped_metrics_make_one_case(run_async, recorded):
    good, bad = (multirun(geval(SimulatedJudge(s), name)) for name, s in [("A", 1), ("B", 0)])
    plain = SimulatedJudge()
    shown = evaluate(cases(2), [good, geval(plain, "Plain"), bad], run_async)
    assert [[data.success for data in each.metrics_data] for each in shown] == [[1, 1, 0]] * 2
    assert [list(each.metrics_breakdown) for each in recorded] == [["A [GEval]", "B [GEval]"]] * 2
    assert plain.calls == 2
    assert (good.score, bad.success) == ((None, None) if run_async else (1, False))


def test_deepevals_throttle_spaces_the_cases():
    voted_at = []

    def note_the_time(test_case):
        voted_at.append(time.monotonic())
        return 1

    voting = multirun(SyncOnlyMetric(note_the_time), num_runs=1)
    started = time.monotonic()
    deepeval.evaluate(
        cases(3), [voting], async_config=AsyncConfig(throttle_value=0.3), display_config=QUIET
    )
    assert len(voted_at) == 3
    assert voted_at[1] - started >= 0.29
    assert voted_at[2] - started >= 0.59


def test_a_change_to_the_wrapper_applies_or_is_refused():
    inner = geval(SimulatedJudge(0.6))
    voting = multirun(inner)
    voting.threshold = 0.8
    voting.measure(case())
    assert (voting.is_successful(), voting.threshold, inner.threshold) == (False, 0.8, 0.5)
    assert not evaluate([case()], [voting])[0].success
    assert not MultiRunEvaluator().evaluate_test_case(case(), [voting]).final_pass
    with pytest.raises(AttributeError, match=r"give it to multirun"):
        voting.num_runs = 3


def test_a_silent_judge_is_still_caught_after_a_wrapper_with_a_rate_limit():
    os.environ["DEEPEVAL_PER_TASK_TIMEOUT_SECONDS_OVERRIDE"] = "0.05"
    voting = multirun(geval(SimulatedJudge(seconds=1000)), max_rpm=6000, max_retries=0)
    with pytest.raises(EvaluationError, match="no progress"):
        evaluate([case()], [voting])
    with pytest.raises((TimeoutError, asyncio.TimeoutError)):
        evaluate([case()], [geval(SimulatedJudge(seconds=1000))])


@pytest.mark.parametrize("run_async", [True, False])
def test_the_default_delay_does_not_trip_a_short_deadline(run_async, real_defaults):
    os.environ["DEEPEVAL_PER_TASK_TIMEOUT_SECONDS_OVERRIDE"] = "0.7"
    assert evaluate([case()], [multirun(geval(SimulatedJudge()), num_runs=2)], run_async)[0].success


@needs_deepevals_tracing
def test_nor_does_it_on_a_span(real_defaults, recorded):
    os.environ["DEEPEVAL_PER_TASK_TIMEOUT_SECONDS_OVERRIDE"] = "0.7"
    os.environ["DEEPEVAL_TASK_GATHER_BUFFER_SECONDS_OVERRIDE"] = "0"

    @observe(metrics=[multirun(geval(SimulatedJudge()), num_runs=2)])
    def app(question):
        update_current_span(test_case=case())

    for golden in EvaluationDataset([Golden(input="?")]).evals_iterator(display_config=QUIET):
        app(golden.input)
    assert [result.final_pass for result in recorded] == [True]


def test_deepevals_options_for_errors_still_hold(recorded):
    needy = multirun(geval(SimulatedJudge(), "Needy", evaluation_params=[Params.EXPECTED_OUTPUT]))
    broken = SimulatedJudge(RuntimeError("down"))
    (skipped,) = evaluate(
        [case()], [needy, multirun(geval(SimulatedJudge()))], skip_on_missing_params=True
    )
    assert [data.name for data in skipped.metrics_data] == ["Correctness [GEval]"]
    (erred,) = evaluate([case()], [multirun(geval(broken))], ignore_errors=True)
    assert (erred.success, "down" in erred.metrics_data[0].error) == (False, True)
    with pytest.raises(EvaluationError, match="down"):
        evaluate(cases(9), [multirun(geval(broken))], run_async=False)
    assert broken.calls == 10


def test_a_key_in_a_reason_reaches_neither_deepeval_nor_the_result(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "simulated reason")
    voting = multirun(geval(SimulatedJudge()))
    voting.measure(case())
    assert "[hidden] for 0.9" in voting.reason
    assert "simulated reason" not in voting.reason + voting.verbose_logs
