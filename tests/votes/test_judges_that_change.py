"""A judge that its metric sets up, and one that changes by itself."""

import asyncio
import copy
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace

import pytest
from deepeval.metrics import BaseMetric
from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun import MultiRunEvaluator, multirun
from deepeval_multirun.adapter.measure import Calling
from deepeval_multirun.votes.case import CaseVotes
from tests.support.judges import SimulatedJudge, case, geval, only, openai_model


@dataclass
class Options:
    system: str = "lenient"


class Client:
    """Like an SDK's client, it is shared and never copied."""

    __slots__ = ("system",)

    def __init__(self):
        self.system = "lenient"


class Judge(DeepEvalBaseLLM):
    """A simulated judge that fails an output if any of its settings is strict."""

    __slots__ = ("in_a_slot",)
    on_the_class = "lenient"

    def __init__(self, name="simulated", system="lenient"):
        self.name, self.system, self.in_a_slot, self.mercy = name, system, "lenient", True
        self.kwargs, self.messages, self.client = {"extra": {}}, [], Client()
        self.options, self.namespace = Options(), SimpleNamespace(system="lenient")
        self.enclosed = self.bound = self.partly = "lenient"
        self.readers = [lambda: self.enclosed, self._bound, partial(getattr, self, "partly")]
        self.calls = 0

    def _bound(self):
        return self.bound

    def load_model(self):
        return None

    def get_model_name(self):
        return self.name

    def be_strict(self):
        self.system = "strict"

    def generate(self, prompt):
        self.calls += 1
        if prompt == "outage":
            self.system = "the fallback"
        settings = [self.system, self.in_a_slot, self.on_the_class, *self.messages]
        settings += [each.system for each in (self.options, self.namespace, self.client)]
        settings += [*self.kwargs["extra"].values(), *(read() for read in self.readers)]
        return "fail" if "strict" in settings or not hasattr(self, "mercy") else "pass"

    async def a_generate(self, prompt):
        return self.generate(prompt)


class Asks(BaseMetric):
    """Asks its judge, hands it to `change`, and asks again. The reason holds both answers."""

    def __init__(self, model, change=lambda judge: None, async_mode=True):
        self.model, self.change, self.async_mode, self.threshold = model, change, async_mode, 0.5

    def measure(self, test_case):
        first = self.model.generate(test_case.actual_output)
        self.change(self.model)
        self._read(first, self.model.generate(test_case.actual_output))

    async def a_measure(self, test_case):
        first = await self.model.a_generate(test_case.actual_output)
        self.change(self.model)
        self._read(first, await self.model.a_generate(test_case.actual_output))

    def _read(self, first, second):
        self.reason, self.score = f"{first} {second}", float(second == "pass")

    def is_successful(self):
        return self.score >= self.threshold


def vote(metric, output="Yes.", **settings):
    judged = case(input=output, actual_output=output)
    return only(MultiRunEvaluator(**settings).evaluate_test_case(judged, [metric]))


def setting(name, value="strict"):
    return lambda judge: setattr(judge, name, value)


def with_a_strict_method(judge):
    ask = judge.generate
    judge.generate = lambda prompt: ask(prompt).replace("pass", "fail")


CHANGES = {
    **{name: setting(name) for name in ("system", "in_a_slot", "on_the_class")},
    **{name: setting(name) for name in ("enclosed", "bound", "partly")},
    "deleted": lambda judge: delattr(judge, "mercy"),
    "by a method": lambda judge: judge.be_strict(),
    "in a dict": lambda judge: judge.kwargs["extra"].update(system="strict"),
    "in a list": lambda judge: judge.messages.append("strict"),
    "in a dataclass": lambda judge: setattr(judge.options, "system", "strict"),
    "in a namespace": lambda judge: setattr(judge.namespace, "system", "strict"),
}


@pytest.mark.parametrize(
    "change", [*CHANGES.values(), with_a_strict_method], ids=[*CHANGES, "method"]
)
@pytest.mark.parametrize("async_mode", [True, False])
def test_what_a_metric_writes_reaches_the_judge_of_its_own_vote_alone(change, async_mode):
    plain = Asks(Judge(), change)
    asyncio.run(plain.a_measure(case())) if async_mode else plain.measure(case())
    assert plain.reason == "pass fail"
    judge = Judge()
    assert vote(Asks(judge, change, async_mode))["reasons"] == [plain.reason] * 5
    assert judge.generate("Yes.") == "pass"


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_what_a_metric_writes_is_in_the_caches_key(change):
    assert vote(Asks(Judge()), cache="cache")["reasons"] == ["pass pass"] * 5
    assert vote(Asks(Judge(), change), cache="cache")["reasons"] == ["pass fail"] * 5
    again = vote(Asks(Judge(), change), cache="cache")
    assert (again["reasons"], again["requests"]) == (["pass fail"] * 5, 0)
    assert vote(Asks(Judge()), cache="cache")["reasons"] == ["pass pass"] * 5


def test_what_a_metric_writes_is_in_the_key_even_if_the_judge_has_a_cache_key():
    judge = Judge()
    judge.cache_key = "one judge"
    for system, passes in (("kind", 5), ("strict", 0)):
        assert vote(Asks(judge, setting("system", system)), cache="cache")["pass_count"] == passes


def test_a_write_on_a_shared_client_reaches_the_judge_and_is_not_answered_from_the_cache():
    vote(Asks(Judge()), cache="cache")
    strict = Asks(Judge(), lambda judge: setattr(judge.client, "system", "strict"))
    assert vote(strict, cache="cache")["pass_count"] == 0
    assert vote(Asks(Judge()), cache="cache")["pass_count"] == 5


def test_requests_in_flight_together_each_keep_their_own_settings():
    class Together(Asks):
        async def a_measure(self, test_case):
            self._read(*await asyncio.gather(self._ask("lenient"), self._ask("strict")))

        async def _ask(self, system):
            self.model.kwargs["extra"]["system"] = system
            return await self.model.a_generate("Yes.")

    assert vote(Together(Judge()), max_rpm=6000)["reasons"] == ["pass fail"] * 5


@pytest.mark.parametrize("make_a_copy", [copy.copy, copy.deepcopy])
def test_a_metric_may_set_up_a_copy_of_its_judge(make_a_copy):
    class Copying(Asks):
        def measure(self, test_case):
            strict = make_a_copy(self.model)
            strict.system = "strict"
            self._read(self.model.generate("Yes."), strict.generate("Yes."))

    votes = vote(Copying(Judge(), async_mode=False))
    assert (votes["reasons"], votes["requests"]) == (["pass fail"] * 5, 10)


@pytest.mark.parametrize("own", [Judge, partial(openai_model, api_key="unused")])
def test_each_member_of_a_panel_gets_what_the_metric_writes(own):
    class EitherShape(Asks):
        def _read(self, *replies):
            super()._read(*(each if isinstance(each, str) else each[0] for each in replies))

    for change in (CHANGES["system"], CHANGES["deleted"]):
        panel = [Judge("one"), Judge("other")]
        assert vote(EitherShape(own(), change), judges=panel)["reasons"] == ["pass fail"] * 2
        assert [each.generate("Yes.") for each in panel] == ["pass", "pass"]


def test_votes_inside_the_metric_get_what_it_writes():
    class Outer(Asks):
        async def a_measure(self, test_case):
            self.model.system = "strict"
            self.score = await multirun(Asks(self.model)).a_measure(test_case)

    assert vote(Outer(Judge()))["scores"] == [0] * 5


@pytest.mark.parametrize("async_mode", [True, False])
def test_one_of_deepevals_models_sends_what_the_metric_set(async_mode, server):
    def change(judge):
        judge.temperature = 0.7
        judge.generation_kwargs["seed"] = 3

    def sent(change):
        server.bodies.clear()
        vote(Asks(model, change, async_mode), cache="cache", num_runs=3)
        return sorted((body["temperature"], body.get("seed", 0)) for body in server.bodies)

    model = openai_model()
    assert sent(lambda judge: None) == [(0, 0)] * 6
    assert sent(change) == [(0.7, 3)] * 3
    assert sent(change) == []
    assert (model.temperature, model.generation_kwargs) == (0, {})


@pytest.mark.parametrize("writes", [True, False])
def test_a_metric_reads_what_its_judge_noted_during_a_call(writes):
    class Noting(Judge):
        def generate(self, prompt):
            self.last = prompt
            self.messages.append(prompt)

    class Reading(Asks):
        def measure(self, test_case):
            if writes:
                self.model.system = "strict"
            self.model.generate("Hello")
            self.reason, self.score = f"{self.model.last} {self.model.messages[-1]}", 1

    judge = Noting()
    assert vote(Reading(judge, async_mode=False))["reasons"] == ["Hello Hello"] * 5
    assert len(judge.messages) == (0 if writes else 5)


def test_a_judge_that_fell_back_is_not_taken_for_the_one_that_it_was():
    fallen = Judge(system="strict")
    vote(Asks(fallen), "outage", cache="cache")
    assert vote(Asks(fallen), cache="cache")["pass_count"] == 5
    for output, passes in (("Yes.", 0), ("outage", 5)):
        votes = vote(Asks(Judge(system="strict")), output, cache="cache")
        assert (votes["pass_count"], votes["cached"]) == (passes, 0)


class FallingBack(SimulatedJudge):
    cheap = False

    async def a_generate(self, prompt, schema=None):
        if "outage" in prompt:
            self.cheap = True
        return schema(score=9 if self.cheap else 1, reason="Simulated.")


def test_a_judge_that_fell_back_is_uncached_for_the_rest_of_a_batch_and_a_note_says_why():
    evaluator = MultiRunEvaluator(cache="cache", max_concurrency=1)
    first, second = evaluator.evaluate([case(input="outage"), case()], [geval(FallingBack())])
    assert second.final_pass
    assert "it changed while it was in use (self.cheap)" in first.record.notes[0]
    assert not evaluator.evaluate_test_case(case(), [geval(FallingBack())]).final_pass


def test_a_votes_own_copy_that_fell_back_is_not_taken_for_the_judge_that_it_was():
    class Interrupted(Asks):
        def measure(self, test_case):
            self.model.system = "strict"
            self._read(self.model.generate(self.change()), self.model.generate("Yes."))

    assert vote(Interrupted(Judge(), lambda: "outage", False), cache="cache")["pass_count"] == 5
    assert vote(Interrupted(Judge(), lambda: "Hello", False), cache="cache")["pass_count"] == 0


@pytest.mark.parametrize(("asked", "is_kept"), [("outage", False), ("Hello", True)])
def test_deepevals_own_cache_does_not_keep_the_votes_of_a_judge_that_fell_back(asked, is_kept):
    metric = multirun(geval(FallingBack())).prepared(Calling.ASYNC)
    votes = CaseVotes("id", case(input=asked), [metric])
    before = votes.key_in_deepevals_cache(votes.metrics[0])
    asyncio.run(votes.cast())
    assert before
    assert votes.key_in_deepevals_cache(votes.metrics[0]) == (before if is_kept else None)
