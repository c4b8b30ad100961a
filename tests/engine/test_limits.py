import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from deepeval.metrics import FaithfulnessMetric

from deepeval_multirun import ConfigError, MultiRunEvaluator
from deepeval_multirun.engine.ledger import FileLedger, Ledger
from deepeval_multirun.engine.redis_client import RedisRateLimiter
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, geval
from tests.support.redis import PASSWORD, free_port
from tests.support.server import refusal

VOTING_SUITE = """
import pytest
from deepeval_multirun import multirun_assert_test
from tests.support.judges import case, geval

@pytest.mark.parametrize("number", range({tests}))
def test_case(number):
    multirun_assert_test(case(number), [geval()])
"""


def span(moments):
    return max(moments) - min(moments)


@pytest.mark.parametrize("store", ["memory", "file", "redis"])
def test_every_store_spaces_requests_and_pauses(store, tmp_path, request):
    if store == "redis":
        one, other = (RedisRateLimiter(request.getfixturevalue("redis_url")) for _ in range(2))
    elif store == "file":
        one, other = (FileLedger(tmp_path / "ledger") for _ in range(2))
    else:
        one = other = Ledger()
    assert one.take_turn(100) == 0
    assert 0 < other.take_turn(100) <= 100
    assert other.take_turn(0) == 0
    one.pause(1000)
    one.pause(1)
    assert 100 < other.take_turn(0) <= 1000


def test_the_limit_counts_requests_and_is_shared_by_threads_and_evaluators():
    judge = SimulatedJudge()

    def evaluate(async_mode):
        metric = FaithfulnessMetric(model=judge, async_mode=async_mode)
        evaluator = MultiRunEvaluator(num_runs=2, max_rpm=1200)
        return evaluator.evaluate_test_case(case(retrieval_context=["A fact."]), [metric])

    began = time.monotonic()
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(evaluate, [True, False]))
    assert [r.metrics_breakdown["FaithfulnessMetric"]["requests"] for r in results] == [8, 8]
    assert judge.calls == 16
    assert all(start - began >= index * 0.05 for index, start in enumerate(sorted(judge.starts)))


def test_a_vote_whose_requests_cannot_be_seen_counts_as_one():
    began = time.monotonic()
    result = MultiRunEvaluator(max_rpm=600).evaluate_test_case(
        case(), [SyncOnlyMetric(lambda _: 1)]
    )
    assert time.monotonic() - began >= 0.4
    assert result.metrics_breakdown["SyncOnlyMetric"]["requests"] == 5


def test_retry_after_pauses_every_evaluator(server):
    server.fault = lambda number: refusal(429, Retry_After="1") if number == 1 else None
    first = MultiRunEvaluator(num_runs=1, max_retries=0).evaluate([case()], [geval()])
    MultiRunEvaluator(num_runs=1).evaluate([case()], [geval()])
    assert "RateLimitError" in first[0].error
    assert span(server.arrivals) >= 1


@pytest.mark.slow
def test_xdist_workers_share_the_limit_and_the_budget(suite, server, monkeypatch):
    monkeypatch.setenv("MULTIRUN_MAX_RPM", "300")
    monkeypatch.setenv("MULTIRUN_MAX_REQUESTS", "22")
    suite.makepyfile(VOTING_SUITE.format(tests=8))
    result = suite.runpytest_subprocess("-n", "2")
    result.stdout.fnmatch_lines(["*BudgetExceededError*MULTIRUN_MAX_REQUESTS='22' (environment)*"])
    assert 15 <= server.requests <= 22
    # A worker's first request arrives late, after imports. Two limits would take half as long.
    assert span(server.arrivals[7:]) >= 0.2 * (server.requests - 8) * 0.8


def test_a_killed_worker_leaves_no_lock(tmp_path):
    holder = (
        "import sys; from deepeval_multirun.engine.ledger import FileLedger\n"
        "with FileLedger(sys.argv[1]).open(): print('locked', flush=True); sys.stdin.read()"
    )
    command = [sys.executable, "-c", holder, tmp_path / "ledger"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as worker:
        assert worker.stdout.readline().strip() == b"locked"
        worker.kill()
    assert FileLedger(tmp_path / "ledger").take_turn(1) == 0


def test_votes_wait_for_what_another_machine_put_in_redis(redis_url):
    judge, began = SimulatedJudge(), time.monotonic()
    RedisRateLimiter(redis_url).pause(0.5)
    evaluator = MultiRunEvaluator(max_rpm=600, redis_url=redis_url)
    result = evaluator.evaluate_test_case(case(), [geval(judge)])
    assert all(start - began >= 0.49 + index * 0.1 for index, start in enumerate(judge.starts))
    assert PASSWORD not in repr(result.record) + repr(evaluator._voting.settings)


@pytest.mark.parametrize("fault", ["nobody listens", "wrong password", "no scheme", "bad port"])
def test_an_unusable_redis_is_refused_without_its_password(fault, request):
    url = {
        "nobody listens": lambda: f"redis://:{PASSWORD}@127.0.0.1:{free_port()}",
        "wrong password": lambda: request.getfixturevalue("redis_url").replace("@", "x@"),
        "no scheme": lambda: f":{PASSWORD}@127.0.0.1",
        "bad port": lambda: f"redis://user:{PASSWORD}/@127.0.0.1",
    }[fault]()
    with pytest.raises(ConfigError, match="redis_url") as refused:
        MultiRunEvaluator(redis_url=url)
    assert PASSWORD not in str(refused.value)
    assert refused.value.__cause__ is None
