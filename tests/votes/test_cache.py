import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import deepeval
import pytest
from deepeval.metrics import FaithfulnessMetric
from deepeval.metrics.g_eval.schema import ReasonScore
from openai.types.chat import ChatCompletion

from deepeval_multirun import (
    BudgetExceededError,
    MultiRunEvaluator,
    metric_scorer,
    multirun,
    multirun_assert_test,
    run_case,
)
from tests.support.judges import (
    NamedJudge,
    SimulatedJudge,
    SyncOnlyMetric,
    case,
    cases,
    geval,
    only,
    openai_model,
)
from tests.support.programs import ROOT
from tests.support.server import BAD_JSON, HANG, NAN, REQUEST_COST, JudgeServer

FIVE = 0.9, 0.8, 0.2, 0.7, 0.6


@pytest.fixture(autouse=True)
def _cached(monkeypatch):
    monkeypatch.setenv("MULTIRUN_CACHE", "deep/cache.sqlite")


def vote(metric, test_case=None, **settings):
    return only(MultiRunEvaluator(**settings).evaluate_test_case(test_case or case(), [metric]))


def spent(*arguments, **settings):
    votes = vote(*arguments, **settings)
    return votes["requests"], votes["cached"]


@pytest.mark.parametrize("store", ["file", "redis"])
@pytest.mark.parametrize("async_mode", [True, False])
def test_a_second_run_repeats_five_different_votes_for_nothing(store, async_mode, server, request):
    cache = request.getfixturevalue("redis_url") if store == "redis" else None
    server.script(*FIVE)
    first, second = (
        vote(geval(criteria="Right?", async_mode=async_mode), cache=cache) for _ in "ab"
    )
    assert sorted(first["scores"]) == sorted(FIVE)
    assert (second["scores"], second["reasons"]) == (first["scores"], first["reasons"])
    assert (server.requests, second["requests"], second["cached"], second["cost"]) == (10, 0, 10, 0)
    assert second["saved"] == first["cost"] == pytest.approx(10 * REQUEST_COST)


def test_every_way_of_voting_shares_it():
    judge = SimulatedJudge()
    MultiRunEvaluator().evaluate([case()], [geval(judge)])
    multirun_assert_test(case(), [geval(judge)], run_async=False)
    deepeval.assert_test(case(), [multirun(geval(judge))])
    multirun(geval(judge)).measure(case())
    assert judge.calls == 5


def test_only_what_changed_is_paid_for():
    def metric(judge="a", temperature=0, **arguments):
        model = NamedJudge(judge, temperature=temperature)
        return geval(model, **{"criteria": "Right?", **arguments})

    assert spent(metric()) == (10, 0)
    assert spent(metric(threshold=0.95)) == spent(metric(name="Renamed")) == (0, 10)
    assert spent(metric(), num_runs=7) == (4, 10)
    assert vote(metric(), num_runs=8)["cost"] is None
    assert spent(metric(), case(actual_output="Another.")) == (5, 5)
    assert spent(metric(), case(1)) == (10, 0)
    assert spent(metric("b")) == spent(metric(temperature=1)) == (10, 0)
    # The simulated judge writes the same steps for any criteria, and they are all that is scored.
    assert spent(metric(criteria="Kind?")) == (5, 5)
    assert spent(metric(), cache=False) == spent(metric(), cache_days=0) == (10, 0)


def test_a_new_output_still_gets_the_truths_free(server):
    metric = FaithfulnessMetric(model="gpt-4.1", include_reason=False)
    vote(metric, case(retrieval_context=["A fact."]))
    assert spent(metric, case(retrieval_context=["A fact."], actual_output="New."))[1] >= 5


def test_another_endpoint_is_another_judge_and_another_key_is_not(server, monkeypatch):
    vote(geval())
    assert spent(geval(openai_model(api_key="another-key-0123456789"))) == (0, 5)
    assert spent(geval(openai_model(generation_kwargs={"max_tokens": 9}))) == (5, 0)
    with JudgeServer() as other:
        monkeypatch.setenv("OPENAI_BASE_URL", f"{other.url}/v1")
        assert spent(geval()) == (5, 0)
    assert b"key-0123456789" not in Path("deep/cache.sqlite").read_bytes()


def test_the_same_request_twice_in_one_vote_is_two_entries():
    class Twice(SyncOnlyMetric):
        def __init__(self, judge):
            self.threshold, self.judge = 0.5, judge

        def measure(self, test_case):
            self.reason = self.judge.generate("Say") + self.judge.generate("Say")
            self.score, self.success = 1, True

    class Counting(SimulatedJudge):
        def generate(self, prompt):
            self.calls += 1
            return str(self.calls)

    judge = Counting()
    first, second = (vote(Twice(judge), num_runs=2, max_concurrency=1) for _ in "ab")
    assert first["reasons"] == second["reasons"] == ["12", "34"]


@pytest.mark.parametrize("fault", [BAD_JSON, NAN])
def test_a_reply_is_kept_only_once_its_vote_could_be_read(fault, server):
    server.fault = lambda number: fault if number == 2 else None
    metric = geval(criteria="Right?")
    (lost,) = MultiRunEvaluator(1, max_retries=0).evaluate([case()], [metric])
    assert lost.error
    assert spent(metric, num_runs=1) == (2, 0)


def test_identical_cases_in_flight_together_are_paid_for_once():
    judge = SimulatedJudge(seconds=0.02)
    results = MultiRunEvaluator(max_requests=50).evaluate([case()] * 8, [geval(judge)])
    assert (judge.calls, len(results)) == (5, 8)


def test_a_hit_waits_for_nothing_and_spends_no_budget():
    judge = SimulatedJudge()
    MultiRunEvaluator().evaluate(cases(3), [geval(judge)])
    slow = MultiRunEvaluator(rate_limit_delay=10**6, max_rpm=0.001, max_requests=1)
    assert all(result.final_pass for result in slow.evaluate(cases(3), [geval(judge)]))


def test_a_users_metric_that_times_its_request_does_not_time_our_delay():
    class Timed(SyncOnlyMetric):
        prompt = "Score it."

        async def a_measure(self, test_case):
            asking = self._get_score.a_generate(self.prompt, schema=ReasonScore)
            self.score, self.success = (await asyncio.wait_for(asking, 0.3)).score, True

    metric = Timed(SimulatedJudge())
    vote(metric, num_runs=2)
    metric.prompt = "Score it, please."
    assert spent(metric, num_runs=2, rate_limit_delay=0.5, max_retries=0) == (2, 0)


def test_rates_and_reruns_never_replay(suite, server):
    judge = SimulatedJudge()
    vote(geval(judge))
    run_case("rate", metric_scorer([geval(judge)]), case(), n_samples=3)
    run_case("rate", lambda each: vote(geval(judge), each)["final_pass"], case(), n_samples=3)
    assert judge.calls == 5 + 3 + 15
    suite.makepyfile("""
        import pytest
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import case, geval

        def test_once():
            multirun_assert_test(case(), [geval()])

        @pytest.mark.llm
        def test_rerun():
            test_once()
    """)
    suite.runpytest().assert_outcomes(passed=2)
    assert server.requests == 5 + 20


def test_what_cannot_be_stored_is_asked_afresh_and_the_summary_says_so(suite, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "simulated reason")
    suite.makepyfile("""
        from deepeval_multirun import multirun_assert_test
        from tests.support.judges import *

        class Odd(NamedJudge):
            def generate(self, prompt):
                return {1, 2}

        class Reading(SyncOnlyMetric):
            def measure(self, test_case):
                self.score, self.success = len(self._get_score.generate("?")), True

        exec("class Typed(NamedJudge):\\n  def load_model(self): pass")

        def test_it():
            metrics = [Reading(Odd("odd")), geval(Typed("typed")), geval(NamedJudge("leaky"), "B")]
            for _ in range(2):
                result = multirun_assert_test(case(), [*metrics, SyncOnlyMetric(lambda _: 1)])
                assert (result.record.requests, result.record.cached) == (20, 0)
    """)
    result = suite.runpytest()
    result.assert_outcomes(passed=1)
    for said in ("odd*JSON cannot", "typed*source", "leaky*a key", "SyncOnlyMetric ran afresh"):
        result.stdout.fnmatch_lines([f"*{said}*"])


def test_a_stopped_budget_resumes(server):
    with pytest.raises(BudgetExceededError):
        MultiRunEvaluator(max_requests=13).evaluate(cases(6), [geval()])
    MultiRunEvaluator().evaluate(cases(6), [geval()])
    assert server.requests == 30


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("stop", ["SIGKILL", "SIGINT"])
def test_after_a_kill_only_the_votes_in_flight_are_paid_for_twice(stop, server, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
    full = threading.Event()
    server.fault = lambda n: (HANG, n == 25 and full.set())[0] if 22 < n <= 25 else None
    program = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from deepeval_multirun import *; from tests.support.judges import *\n"
        "MultiRunEvaluator(max_concurrency=3).evaluate(cases(8), [geval()])"
    )
    with subprocess.Popen([sys.executable, "-c", program], stderr=subprocess.DEVNULL) as process:
        assert full.wait(120)
        process.send_signal(getattr(signal, stop))
    MultiRunEvaluator().evaluate(cases(8), [geval()])
    assert server.requests == 40 + 3


@pytest.mark.slow
def test_xdist_workers_share_one_file_and_the_summary_shows_the_saving(suite, server, monkeypatch):
    monkeypatch.delenv("MULTIRUN_CACHE")
    suite.makepyfile("""
        import pytest
        from deepeval import assert_test
        from tests.support.judges import case, geval

        @pytest.mark.parametrize("number", range(6))
        def test_case(number, monkeypatch, tmp_path):
            monkeypatch.chdir(tmp_path)
            assert_test(case(number), [geval()])
    """)
    options = "--multirun", "--multirun-cache=votes.sqlite"
    suite.runpytest_subprocess(*options, "-n", "2").assert_outcomes(passed=6)
    again = suite.runpytest(*options)
    again.stdout.fnmatch_lines(["Spent: 0 judge requests, cost $0; *30 requests*saved $0.0108."])
    assert server.requests == 30


def test_gevals_weighted_score_comes_back_the_same():
    def token(text, *rivals):
        top = [{"token": each, "logprob": -0.7} for each in (text, *rivals)]
        return {"token": text, "logprob": -0.7, "top_logprobs": top}

    class Weighted(SimulatedJudge):
        async def a_generate_raw_response(self, prompt, top_logprobs):
            self.calls += 1
            message = {"role": "assistant", "content": json.dumps({"score": 8, "reason": "r"})}
            tokens = [token("never kept"), token("8", "2")]
            choice = {"message": message, "logprobs": {"content": tokens}}
            return ChatCompletion.model_construct(choices=[choice]), 0.5

    judge = Weighted()
    assert vote(geval(judge))["scores"] == vote(geval(judge))["scores"] == [0.5] * 5
    assert judge.calls == 5
    assert b"never kept" not in Path("deep/cache.sqlite").read_bytes()
