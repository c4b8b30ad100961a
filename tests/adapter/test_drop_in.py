"""A judge or a metric that works in plain DeepEval also works with votes, by the same calls."""

import asyncio
import functools
import json
import threading
import time
from dataclasses import dataclass

import deepeval
import pytest
from deepeval.metrics import AnswerRelevancyMetric, BaseMetric
from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun import MultiRunEvaluator, multirun_assert_test
from tests.support.judges import SimulatedJudge, case, geval, only
from tests.support.server import reply_with

TEXT = json.dumps(reply_with(0.9))


class CallLog:
    """Records which methods were called, and from how many threads at once."""

    def __init__(self):
        self.lock = threading.Lock()
        self.methods = set()
        self.inside = 0
        self.most_at_once = 0

    def record(self, method):
        with self.lock:
            self.methods.add(method)
            self.inside += 1
            self.most_at_once = max(self.most_at_once, self.inside)
        time.sleep(0.002)
        with self.lock:
            self.inside -= 1


class Text(DeepEvalBaseLLM):
    def __init__(self, log):
        self.log = log

    def load_model(self):
        return None

    def get_model_name(self):
        return "simulated"

    def generate(self, prompt):
        self.log.record("generate")
        return TEXT

    async def a_generate(self, prompt):
        self.log.record("a_generate")
        return TEXT


class Schema(Text):
    def generate(self, prompt, schema):
        return schema.model_validate_json(super().generate(prompt))

    async def a_generate(self, prompt, schema):
        return schema.model_validate_json(await super().a_generate(prompt))


class BridgedToAsync(Text):
    def generate(self, prompt):
        return asyncio.run(self.a_generate(prompt))


class OnTheCurrentLoop(Text):
    def generate(self, prompt):
        return asyncio.get_event_loop().run_until_complete(self.a_generate(prompt))


class BridgedToSync(Text):
    async def a_generate(self, prompt):
        return self.generate(prompt)


class Delegating(Text):
    def __getattr__(self, name):
        return getattr(self.log, name)


class Slotted(Text):
    __slots__ = ("log",)


class Custom(BaseMetric):
    def __init__(self, log, async_mode, extra=None):
        self.log, self.async_mode, self.extra, self.threshold = log, async_mode, extra, 0.5

    def measure(self, test_case):
        return self.scored("measure")

    async def a_measure(self, test_case):
        return self.scored("a_measure")

    def scored(self, method):
        self.log.record(method)
        self.score, self.success, self.details = 0.9, True, ["looked"]
        return self.score

    def is_successful(self):
        return self.success


class Decorated(Custom):
    def measure(self, *args, **kwargs):
        return Custom.measure(self, *args, **kwargs)

    async def a_measure(self, *args, **kwargs):
        return await Custom.a_measure(self, *args, **kwargs)


class Composite(Custom):
    def measure(self, test_case):
        geval(Text(self.log), async_mode=self.async_mode).measure(test_case)
        return super().measure(test_case)

    async def a_measure(self, test_case):
        return self.measure(test_case)


class Options(dict):
    __getattr__ = dict.__getitem__


class NeverCopied:
    def __deepcopy__(self, memo):
        raise TypeError("not to be copied")


class Link:
    def __init__(self, inner):
        self.inner = inner
        if inner:
            inner.outer = self


@dataclass(slots=True)
class SlottedLink:
    inner: object


def chain(link):
    return functools.reduce(lambda inner, _: link(inner), range(1_500), None)


def judged_by(style, build=geval):
    return lambda log, async_mode: build(model=style(log), async_mode=async_mode)


def holding(build):
    return lambda log, async_mode: Custom(log, async_mode, build())


JUDGES = Text, Schema, BridgedToAsync, OnTheCurrentLoop, BridgedToSync, Delegating, Slotted
STYLES = {
    **{style.__name__: judged_by(style) for style in JUDGES},
    "several requests": judged_by(Text, AnswerRelevancyMetric),
    **{style.__name__: style for style in (Custom, Decorated, Composite)},
    "attribute dict": holding(lambda: Options(a=1)),
    "no copy": holding(lambda: [NeverCopied()]),
    "generator": holding(lambda: (each for each in "ab")),
    "chain": holding(lambda: chain(Link)),
    "chain of slots": holding(lambda: chain(SlottedLink)),
    "chain of lists": holding(lambda: chain(lambda inner: [inner])),
}


@pytest.mark.parametrize("async_mode", [True, False])
@pytest.mark.parametrize("run_async", [True, False])
@pytest.mark.parametrize("style", STYLES)
def test_votes_call_the_same_methods_and_leave_the_same_result_as_plain_deepeval(
    style, run_async, async_mode
):
    plainly, voting = CallLog(), CallLog()
    plain, voted = (STYLES[style](log, async_mode) for log in (plainly, voting))
    result = multirun_assert_test(case(), [voted], run_async=run_async)
    assert (only(result)["pass_count"], voting.most_at_once) == (5, 1)
    if style == "OnTheCurrentLoop" and not run_async:
        return  # Plain DeepEval calls it in a thread that has no loop.
    deepeval.assert_test(case(), [plain], run_async=run_async)
    assert voting.methods == plainly.methods
    for name in ("score", "success", "reason", "details", "statements"):
        assert getattr(voted, name, None) == pytest.approx(getattr(plain, name, None))


def test_deepevals_message_is_in_ours():
    with pytest.raises(AssertionError, match=r"Metrics: Correctness .*threshold: 0\.5"):
        multirun_assert_test(case(), [geval(SimulatedJudge(0.1))])


def test_what_is_left_on_the_metric_agrees_with_the_verdict_and_spoils_no_later_vote():
    judge = SimulatedJudge(1, 1, 0.4, 0.4, 0.4)
    metric = geval(judge, criteria="Is it right?")
    for _ in range(2):
        with pytest.raises(AssertionError):
            multirun_assert_test(case(), [metric], run_async=False)
    assert (metric.is_successful(), metric.score, judge.calls) == (False, 0.4, 20)


@pytest.mark.parametrize("lack", [NotImplementedError, RuntimeError])
def test_with_async_off_a_judge_that_has_no_async_half_still_votes(lack):
    class SyncOnly(SimulatedJudge):
        async def a_generate(self, prompt, schema=None):
            raise lack

    judge = SyncOnly(seconds=0.005)
    assert multirun_assert_test(case(), [geval(judge, async_mode=False)]).final_pass
    assert (judge.calls, judge.most_in_flight) == (5, 1)


def test_an_evaluator_gives_a_metric_with_async_off_one_thread_unless_asked_for_more():
    def most_in_flight(**settings):
        judge = SimulatedJudge(seconds=0.05)
        MultiRunEvaluator(**settings).evaluate([case()], [geval(judge, async_mode=False)])
        return judge.most_in_flight

    assert (most_in_flight(), most_in_flight(max_concurrency=3)) == (1, 3)
