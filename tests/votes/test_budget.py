"""At the real default delay, where a batch has many cases open at once."""

import asyncio
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from deepeval.metrics import ExactMatchMetric, ToolCorrectnessMetric
from deepeval.metrics.g_eval.schema import ReasonScore
from deepeval.test_case import ToolCall

from deepeval_multirun import BudgetExceededError, MultiRunEvaluator, multirun
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, cases, geval, only
from tests.support.server import REQUEST_COST


def finished(metric, **budget):
    with pytest.raises(BudgetExceededError) as ended:
        MultiRunEvaluator(**budget).evaluate(cases(20), [metric])
    return len(ended.value.results)


@pytest.mark.slow
def test_a_budget_buys_whole_cases(real_defaults, server):
    with ThreadPoolExecutor() as pool:  # Together, since each mostly waits.
        forty = pool.submit(finished, geval(SimulatedJudge()), max_requests=40)
        ninety = pool.submit(finished, geval(SimulatedJudge()), max_requests=90)
        dollars = pool.submit(finished, geval(), max_cost=39.5 * REQUEST_COST)
    assert (forty.result(), ninety.result(), dollars.result()) == (8, 18, 8)


@pytest.mark.timeout(30)
def test_wrapped_metrics_on_one_case_share_the_runs_budget(monkeypatch):
    monkeypatch.setenv("MULTIRUN_MAX_REQUESTS", "33")
    metrics = [multirun(geval(SimulatedJudge(seconds=0.01), name)) for name in "AB"]
    with pytest.raises(BudgetExceededError) as ended:
        MultiRunEvaluator().evaluate(cases(9), metrics)
    assert len(ended.value.results) == 3


class Free(SyncOnlyMetric):
    needs_judge = False


@pytest.mark.timeout(30)
@pytest.mark.parametrize("build", [ExactMatchMetric, ToolCorrectnessMetric, lambda: Free(bool)])
def test_a_metric_with_no_judge_is_free(build, server):
    tools = [ToolCall(name="search")]
    test_case = case(expected_output="An answer.", tools_called=tools, expected_tools=tools)
    evaluator = MultiRunEvaluator(rate_limit_delay=1000, max_requests=1, max_cost=1e-9, max_rpm=0.1)
    for result in evaluator.evaluate([test_case] * 3, [build()]):
        votes = only(result)
        assert (votes["pass_count"], votes["requests"], votes["cost"]) == (5, 0, 0)


class Forgiving(SyncOnlyMetric):
    """Asks its judge three times, and passes whatever goes wrong, even a cancellation."""

    def __init__(self, judge):
        self.threshold, self.judge = 0.5, judge

    async def a_measure(self, test_case):
        asking = (self.judge.a_generate(f"Part {n}", schema=ReasonScore) for n in range(3))
        await asyncio.gather(*asking, return_exceptions=True)
        self.score, self.success = 1.0, True


def test_a_metric_cannot_turn_a_used_up_budget_into_a_pass():
    judge = SimulatedJudge()
    with pytest.raises(BudgetExceededError):
        MultiRunEvaluator(num_runs=1, max_requests=2).evaluate_test_case(case(), [Forgiving(judge)])
    assert judge.calls == 2


class WaitingForItsTasks(Forgiving):
    """Reads its tasks' replies from a queue, so it would wait for ever if one were cancelled."""

    async def a_measure(self, test_case):
        replies = asyncio.Queue()

        async def ask(number):
            replies.put_nowait(await self.judge.a_generate(f"Part {number}", schema=ReasonScore))

        async with asyncio.TaskGroup() as group:
            for number in range(3):
                group.create_task(ask(number))
            self.score = min([(await replies.get()).score for _ in range(3)])
        self.success = True


@pytest.mark.skipif(sys.version_info < (3, 11), reason="needs asyncio.TaskGroup")
@pytest.mark.timeout(30)
def test_a_used_up_budget_stops_a_metric_that_asks_in_a_task_group():
    metric = WaitingForItsTasks(SimulatedJudge())
    with pytest.raises(BudgetExceededError):
        MultiRunEvaluator(num_runs=1, max_requests=2).evaluate_test_case(case(), [metric])


async def ask_directly(judge):
    for number in range(3):
        await judge.a_generate(f"Part {number}", schema=ReasonScore)


async def ask_synchronously(judge):
    for number in range(3):
        judge.generate(f"Part {number}", schema=ReasonScore)


async def ask_in_tasks(judge):
    await asyncio.gather(*(judge.a_generate(f"Part {n}", schema=ReasonScore) for n in range(3)))


async def ask_in_threads_one_after_another(judge):
    def ask(number):
        time.sleep(0.02 * number)
        judge.generate(f"Part {number}", schema=ReasonScore)

    await asyncio.gather(*(asyncio.to_thread(ask, number) for number in range(4)))


@pytest.mark.parametrize(
    "ask", [ask_directly, ask_synchronously, ask_in_tasks, ask_in_threads_one_after_another]
)
def test_a_metric_that_is_stopped_finishes_cleaning_up(ask):
    cleaned_up = []

    class Tidy(Forgiving):
        async def a_measure(self, test_case):
            try:
                await ask(self.judge)
            finally:
                await asyncio.sleep(0.1)
                cleaned_up.append(True)

    evaluator = MultiRunEvaluator(num_runs=1, max_requests=1)
    with pytest.raises(BudgetExceededError):
        evaluator.evaluate_test_case(case(), [Tidy(SimulatedJudge())])
    assert cleaned_up == [True]
