"""Votes inside votes, inside samples and inside forked processes."""

import asyncio
import multiprocessing
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from deepeval_multirun import (
    BudgetExceededError,
    ConfigError,
    MultiRunEvaluator,
    assert_eval,
    metric_scorer,
    multirun,
    multirun_assert_test,
    recording,
    run_case,
)
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, cases, geval, only
from tests.votes.test_false_greens import Grader


class Holding(SyncOnlyMetric):
    def __init__(self, inner):
        self.threshold, self.inner = 0.5, inner

    def measure(self, test_case):
        self.inner.measure(test_case)
        self.score, self.success = self.inner.score, self.inner.success


class Awaiting(Holding):
    async def a_measure(self, test_case):
        await self.inner.a_measure(test_case)
        self.score, self.success = self.inner.score, self.inner.success


class Wrapping(SyncOnlyMetric):
    def __init__(self, judge):
        self.threshold, self.judge = 0.5, judge

    async def a_measure(self, test_case):
        self.score = await multirun(geval(self.judge)).a_measure(test_case)
        self.success = True


@pytest.mark.timeout(60)
@pytest.mark.parametrize("budget", [None, 1_000])
@pytest.mark.parametrize("style", [Holding, Awaiting, Wrapping])
def test_a_metric_that_votes_inside_finishes_and_is_one_record(style, budget, recorded):
    os.environ["MULTIRUN_MAX_REQUESTS"] = str(budget or "")
    judge = SimulatedJudge(seconds=0.01)
    metric = style(judge if style is Wrapping else multirun(geval(judge)))
    results = MultiRunEvaluator().evaluate(cases(2), [metric])
    assert [only(result)["requests"] for result in results] == [25, 25]
    assert (judge.calls, len(recorded)) == (50, 2)


class InABareThread(Holding):
    async def a_measure(self, test_case):
        await asyncio.get_running_loop().run_in_executor(None, self.measure, test_case)


@pytest.mark.timeout(60)
def test_so_does_one_that_votes_in_a_thread_with_no_context():
    metric = InABareThread(multirun(geval(SimulatedJudge(seconds=0.01))))
    assert all(each.final_pass for each in MultiRunEvaluator().evaluate(cases(2), [metric]))


@pytest.mark.timeout(60)
@pytest.mark.slow
def test_and_one_whose_votes_nothing_in_it_gives_away():
    inner = multirun(SyncOnlyMetric(lambda _: 1), max_concurrency=2)

    def in_a_bare_thread(test_case):
        with ThreadPoolExecutor() as pool:
            return pool.submit(inner.measure, test_case).result()

    evaluator = MultiRunEvaluator(max_concurrency=2)
    assert all(
        r.final_pass for r in evaluator.evaluate(cases(2), [SyncOnlyMetric(in_a_bare_thread)])
    )


def test_users_metrics_in_several_threads_still_share_the_slots():
    judge = SimulatedJudge(seconds=0.02)

    def vote(number):
        evaluator = MultiRunEvaluator(max_concurrency=2)
        return evaluator.evaluate_test_case(case(number), [SyncOnlyMetric(Grader(judge))])

    with ThreadPoolExecutor(6) as pool:
        assert all(result.final_pass for result in pool.map(vote, range(6)))
    assert judge.most_in_flight <= 2


def test_the_inner_votes_delay_is_not_taken_for_a_silent_judge(monkeypatch):
    monkeypatch.setattr("deepeval_multirun.adapter.internals.deadline", lambda: 0.2)
    judge = SimulatedJudge()
    metric = Awaiting(multirun(geval(judge), rate_limit_delay=0.2))
    assert MultiRunEvaluator(num_runs=1).evaluate_test_case(case(), [metric]).final_pass
    assert judge.calls == 5


@pytest.mark.parametrize("around", [lambda inner: inner, Holding, Awaiting])
def test_a_budget_covers_the_votes_beneath_it(around):
    judge = SimulatedJudge()
    with pytest.raises(BudgetExceededError):
        MultiRunEvaluator(max_requests=7).evaluate(cases(4), [around(multirun(geval(judge)))])
    assert judge.calls == 7


def test_a_panel_beside_a_wrapped_metric_is_refused():
    with pytest.raises(ConfigError, match="Give judges to its multirun"):
        multirun_assert_test(case(), [multirun(geval(SimulatedJudge()))], judges=[SimulatedJudge()])


def _vote(number):
    return multirun_assert_test(case(number), [geval(SimulatedJudge(seconds=0.01))]).final_pass


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_votes_in_a_forked_pool_after_a_vote_in_the_parent(monkeypatch):
    monkeypatch.setattr(recording, "_running", [])
    assert _vote(0)
    with multiprocessing.get_context("fork").Pool(3) as pool:
        assert pool.map_async(_vote, range(24), chunksize=1).get(timeout=60) == [True] * 24
    assert _vote(0)


def test_votes_inside_a_scorer_are_its_evidence_and_no_cases_of_their_own(recorded):
    judge = SimulatedJudge()

    def scorer(test_case):
        return MultiRunEvaluator().evaluate_test_case(test_case, [geval(judge)]).final_pass

    result = assert_eval("one case", scorer, case(), threshold=0.5, n_samples=20)
    assert recorded == [result]
    assert result.record.requests == judge.calls == 100


def test_a_metric_scorer_votes_as_it_is_told_and_else_once(monkeypatch):
    monkeypatch.setenv("MULTIRUN_NUM_RUNS", "7")
    once, often = SimulatedJudge(), SimulatedJudge(0.1, 0.1, 0.9, 0.9, 0.9)
    run_case("once", metric_scorer([geval(once)]), case(), n_samples=4)
    voted = run_case("often", metric_scorer([geval(often)], num_runs=5), case(), n_samples=4)
    assert (once.calls, often.calls, voted.k) == (4, 20, 4)
    with pytest.raises(ConfigError, match="must be independent"):
        metric_scorer([geval(once)], cache="cache.sqlite")
