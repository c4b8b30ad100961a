import _thread
import asyncio
import os
import re
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from deepeval.dataset import EvaluationDataset, Golden

from deepeval_multirun import ConfigError, MultiRunEvaluator, load_results
from deepeval_multirun.errors import UnfinishedRunWarning
from tests.support.judges import Params, SimulatedJudge, SyncOnlyMetric, case, cases, geval


def number_of(test_case):
    return int(re.search(r"\d+", test_case.input)[0])


def test_results_come_in_input_order_from_a_list_or_a_dataset():
    dataset = EvaluationDataset()
    for each in cases(30):
        dataset.add_test_case(each)
    metrics = [SyncOnlyMetric(lambda test_case: number_of(test_case) % 2)]
    results = MultiRunEvaluator().evaluate(dataset, metrics)
    backwards = asyncio.run(MultiRunEvaluator().a_evaluate(cases(30)[::-1], metrics))
    assert [result.final_pass for result in results] == [False, True] * 15
    assert results == backwards[::-1]
    assert len({result.test_case_id for result in results}) == 30
    assert MultiRunEvaluator().evaluate([], metrics) == []


def test_bad_input_anywhere_is_refused_before_any_call(tmp_path):
    judge, evaluate = SimulatedJudge(), MultiRunEvaluator().evaluate
    (tmp_path / "file").touch()
    with pytest.raises(ConfigError, match="test_case='oops'"):
        evaluate([*cases(50), "oops"], [geval(judge)])
    with pytest.raises(ConfigError, match="goldens but no test cases"):
        evaluate(EvaluationDataset(goldens=[Golden(input="?")]), [geval(judge)])
    with pytest.raises(ConfigError, match="Cannot write"):
        evaluate(cases(2), [geval(judge)], results_path=tmp_path / "file" / "results.jsonl")
    assert judge.calls == 0


def test_the_cap_is_reached_and_holds_across_threads():
    judge = SimulatedJudge(seconds=0.05)

    def evaluate(_):
        return MultiRunEvaluator(max_concurrency=7).evaluate(cases(4), [geval(judge), geval(judge)])

    with ThreadPoolExecutor() as pool:
        list(pool.map(evaluate, range(3)))
    assert (judge.most_in_flight, judge.calls) == (7, 120)


def test_sync_only_metrics_get_enough_threads_to_reach_the_cap():
    all_here = threading.Barrier(50, timeout=60)
    metric = SyncOnlyMetric(lambda _: all_here.wait() >= 0)
    results = MultiRunEvaluator(max_concurrency=50).evaluate(cases(10), [metric])
    assert all(result.final_pass for result in results)


def test_started_cases_go_first():
    judge = SimulatedJudge(seconds=0.002)
    MultiRunEvaluator(max_concurrency=4).evaluate(cases(12), [geval(judge)])
    order = [int(re.search(r"question-(\d+)", prompt)[1]) for prompt in judge.prompts]
    assert order == sorted(order)


def test_a_case_with_no_verdict_gets_its_error_and_the_batch_goes_on():
    metrics = [
        SyncOnlyMetric(lambda test_case: 1 / number_of(test_case)),
        geval(SimulatedJudge(), evaluation_params=[Params.EXPECTED_OUTPUT]),
    ]
    batch = [case(0, expected_output="x"), case(1), case(1, expected_output="x")]
    raises, lacks_a_field, fine = MultiRunEvaluator().evaluate(batch, metrics)
    assert "ZeroDivisionError" in raises.error
    assert "expected_output" in lacks_a_field.error
    assert [each.final_pass for each in (raises, lacks_a_field, fine)] == [False, False, True]
    assert fine.error is None


@pytest.mark.parametrize("async_mode", [True, False])
def test_ctrl_c_keeps_the_finished_cases_and_leaves_nothing_running(async_mode, request):
    # A shell starts background jobs with Ctrl-C ignored.
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, inherited))

    class Interrupting(SimulatedJudge):
        def _request(self, prompt, schema):
            if next(calls) == 42:
                _thread.interrupt_main()
            return super()._request(prompt, schema)

    calls, judge = iter(range(10**6)), Interrupting(seconds=0.02)
    threads = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt) as stopped:
        MultiRunEvaluator().evaluate(
            cases(500), [geval(judge, async_mode=async_mode)], results_path="kept.jsonl"
        )
    assert 4 <= len(stopped.value.results) <= 12
    assert judge.calls <= 70
    with pytest.warns(UnfinishedRunWarning, match="was cut short"):
        kept = load_results("kept.jsonl")
    assert {r.test_case_id for r in kept} == {r.test_case_id for r in stopped.value.results}
    assert set(threading.enumerate()) <= threads
    assert not asyncio.all_tasks(asyncio.get_event_loop())
    assert len(MultiRunEvaluator(max_concurrency=1).evaluate(cases(1), [geval(judge)])) == 1


@pytest.mark.skipif(not hasattr(os, "openpty"), reason="needs a pseudo-terminal")
@pytest.mark.parametrize("in_ci", [False, True])
def test_a_progress_bar_on_a_terminal_but_not_in_ci(in_ci, monkeypatch):
    monkeypatch.setenv("CI", "true" if in_ci else "")
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    with (
        os.fdopen(terminal, "w", encoding="utf-8") as stderr,
        monkeypatch.context() as patch,
    ):
        patch.setattr(sys, "stderr", stderr)
        MultiRunEvaluator().evaluate(cases(3), [geval(SimulatedJudge(1, 0))])
        print("the end", file=stderr, flush=True)
        shown = b""
        while b"the end" not in shown:
            shown += os.read(screen, 65536)
    os.close(screen)
    assert (b"3/3" in shown and b"3 split, cost unknown" in shown) != in_ci


def test_nothing_is_printed_to_a_pipe(capfd, monkeypatch):
    monkeypatch.setenv("CI", "")
    MultiRunEvaluator().evaluate(cases(3), [geval(SimulatedJudge())])
    assert tuple(capfd.readouterr()) == ("", "")
