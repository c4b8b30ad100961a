"""A simulated judge in this process, and real metrics and cases to use it with."""

import asyncio
import itertools
import threading
import time
from contextlib import contextmanager

from deepeval import models, test_case
from deepeval.metrics import BaseMetric, GEval
from deepeval.models import DeepEvalBaseLLM
from deepeval.test_case import LLMTestCase

from tests.support.server import reply_with

# DeepEval 4 renamed it.
Params = getattr(test_case, "SingleTurnParams", None) or test_case.LLMTestCaseParams


class SimulatedJudge(DeepEvalBaseLLM):
    """Gives the scores in turn, over and over. An exception among them is raised."""

    def __init__(self, *scores, seconds=0.0):
        self.scores, self.seconds = itertools.cycle(scores or [0.9]), seconds
        self.lock = threading.Lock()
        self.starts, self.prompts = [], []
        self.keep_prompts = True
        self.calls = self.in_flight = self.most_in_flight = 0

    def load_model(self):
        return self

    def get_model_name(self):
        return "simulated judge"

    def generate(self, prompt, schema=None):
        with self._request(prompt, schema) as reply:
            time.sleep(self.seconds)
            return reply

    async def a_generate(self, prompt, schema=None):
        with self._request(prompt, schema) as reply:
            await asyncio.sleep(self.seconds)
            return reply

    @contextmanager
    def _request(self, prompt, schema):
        with self.lock:
            self.calls += 1
            if self.keep_prompts:
                self.starts.append(time.monotonic())
                self.prompts.append(prompt)
            scoring = {"score", "verdicts", "verdict"} & set(schema.model_fields)
            score = next(self.scores) if scoring else 1.0
            if isinstance(score, BaseException):
                raise score
            self.in_flight += 1
            self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            yield schema.model_validate({**reply_with(score), "verdict": score >= 0.5})
        finally:
            with self.lock:
                self.in_flight -= 1


class SyncOnlyMetric(BaseMetric):
    """A custom metric as users write them: only `measure`, which calls a function for its score."""

    def __init__(self, scorer, threshold=0.5):
        self._get_score, self.threshold = scorer, threshold

    def measure(self, test_case):
        self.score = self._get_score(test_case)
        self.success = self.score >= self.threshold

    def is_successful(self):
        return self.success


def in_turn(*scores):
    remaining, lock = itertools.cycle(scores), threading.Lock()

    def scorer(_):
        with lock:
            score = next(remaining)
        if isinstance(score, BaseException):
            raise score
        return score

    return scorer


def geval(model="gpt-4.1", name="Correctness", **arguments):
    """One request a vote, unless given `criteria`."""
    if "criteria" not in arguments:
        arguments["evaluation_steps"] = ["Is the output right?"]
    arguments.setdefault("evaluation_params", [Params.INPUT, Params.ACTUAL_OUTPUT])
    return GEval(name=name, model=model, **arguments)


def openai_model(model="gpt-4.1", **arguments):
    return (getattr(models, "OpenAIModel", None) or models.GPTModel)(model=model, **arguments)


def case(number=0, **fields):
    return LLMTestCase(**{"input": f"question-{number}?", "actual_output": "An answer.", **fields})


def cases(count):
    return [case(number) for number in range(count)]


class NamedJudge(SimulatedJudge):
    """A judge with a name and a temperature, as one of a panel or in a cache's key."""

    def __init__(self, name, *scores, temperature=0.0, seconds=0.0):
        super().__init__(*scores, seconds=seconds)
        self.name, self.temperature = name, temperature

    def get_model_name(self):
        return self.name


def only(result):
    """The breakdown of a result's one metric."""
    (votes,) = result.metrics_breakdown.values()
    return votes
