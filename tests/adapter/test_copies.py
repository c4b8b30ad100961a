"""Each vote gets a copy of the metric that keeps all its options and shares no state."""

import inspect
import threading
from enum import Enum

import pytest
from deepeval import metrics, test_case
from deepeval.metrics import conversational_dag, dag
from deepeval.models import DeepEvalBaseLLM
from openai import OpenAI
from pydantic import BaseModel

from deepeval_multirun import MultiRunEvaluator
from deepeval_multirun.adapter import Metric
from deepeval_multirun.adapter.metrics import UsersMetric
from tests.support.judges import Params, SimulatedJudge, SyncOnlyMetric, case, geval

# This leaves out only ArenaGEval, which picks a winner and has no verdict to vote on.
EXPORTED = {
    name: cls
    for name, cls in vars(metrics).items()
    if inspect.isclass(cls) and issubclass(cls, Metric) and not name.startswith("Base")
}


class Reply(BaseModel):
    text: str


def graph(conversational):
    if conversational:
        node, verdict = (
            conversational_dag.ConversationalBinaryJudgementNode,
            conversational_dag.ConversationalVerdictNode,
        )
    else:
        node, verdict = dag.BinaryJudgementNode, dag.VerdictNode
    leaves = [verdict(verdict=True, score=10), verdict(verdict=False, score=0)]
    return dag.DeepAcyclicGraph([node(criteria="Is it right?", children=leaves)])


def jev_arguments():
    from deepeval.metrics.jev_eval.questions import Noul
    from deepeval.models import DeepEvalBaseSystemOneModel as Base

    never_asked = {name: lambda self, *_: "simulated" for name in Base.__abstractmethods__}
    return {
        "questions": [Noul("It is right.")],
        "system_one_model": type("Model", (Base,), never_asked)(),
    }


def build(cls):
    """Builds a metric, with a non-default value for every argument that we know how to fill."""
    conversational = issubclass(cls, metrics.BaseConversationalMetric)
    turn_params = getattr(test_case, "MultiTurnParams", None) or test_case.TurnParams
    texts = ("name", "criteria", "domain", "role", "pattern", "task")
    lists = ("evaluation_steps", "assessment_questions", "prompt_instructions", "advice_types")
    known = {
        **{name: f"the {name}" for name in texts},
        **{name: [f"the {name}"] for name in (*lists, "relevant_topics", "allowed_tools")},
        "model": SimulatedJudge(),
        "threshold": 0.37,
        "include_reason": False,
        "async_mode": False,
        "window_size": 7,
        "truths_extraction_limit": 4,
        "evaluation_params": [turn_params.CONTENT if conversational else Params.INPUT],
        "available_tools": [test_case.ToolCall(name="search")],
        "expected_schema": Reply,
        "dag": graph(conversational),
    }
    if cls.__name__ == "ToolCorrectnessMetric":
        known["evaluation_params"] = [test_case.ToolCallParams.OUTPUT]
    if "JevEval" in cls.__name__:
        known.update(jev_arguments())
    parameters = inspect.signature(cls.__init__).parameters
    return cls(**{name: value for name, value in known.items() if name in parameters})


def walk(value, path="", seen=None):
    """Yields every reachable (path, object), stopping at models and functions."""
    seen = set() if seen is None else seen
    yield path, value
    if id(value) in seen or callable(value) or isinstance(value, Enum) or is_model(value):
        return
    seen.add(id(value))
    if isinstance(value, dict):
        children = [part for pair in value.items() for part in pair]
    else:
        children = value if isinstance(value, list | tuple) else [getattr(value, "__dict__", None)]
    if isinstance(value, list | tuple | dict) or hasattr(value, "__dict__"):
        for index, child in enumerate(children):
            yield from walk(child, f"{path}/{index}", seen)


def is_model(value):
    return any(cls.__module__.startswith("deepeval.models") for cls in type(value).__mro__)


def is_mutable(value):
    if callable(value) or isinstance(value, Enum) or is_model(value):
        return False
    return isinstance(value, list | dict | set) or hasattr(value, "__dict__")


@pytest.mark.parametrize("name", sorted(EXPORTED))
def test_a_copy_of_each_built_in_metric_keeps_everything_and_shares_nothing(name, server):
    original = build(EXPORTED[name])
    original.error, original.skipped = None, False
    users_metric = UsersMetric(original)
    metrics_to_compare = [
        original,
        users_metric.copy(lambda judge: judge),
        users_metric.copy(lambda judge: judge),
    ]
    contents = [
        [
            (path, type(v) if is_mutable(v) or isinstance(v, tuple) else v)
            for path, v in walk(metric)
        ]
        for metric in metrics_to_compare
    ]
    assert contents[0] == contents[1] == contents[2]
    mutable = [{id(v) for _, v in walk(metric) if is_mutable(v)} for metric in metrics_to_compare]
    assert len(set.union(*mutable)) == sum(map(len, mutable))
    judges = {id(v) for _, v in walk(original) if isinstance(v, DeepEvalBaseLLM)}
    assert set(map(id, users_metric.judges)) == judges


def test_the_metrics_were_found():
    assert len(EXPORTED) >= 40


def test_each_vote_makes_its_own_steps_and_the_users_metric_is_unchanged():
    judge = SimulatedJudge()
    metric = geval(judge, criteria="Is it right?")
    before = dict(vars(metric))
    MultiRunEvaluator().evaluate_test_case(case(), [metric])
    assert judge.calls == 10
    assert vars(metric) == before


def test_a_custom_metric_keeps_its_client_and_gets_its_own_state():
    class Notes:
        def __init__(self):
            self.lines = []

    class Custom(SyncOnlyMetric):
        def __init__(self):
            super().__init__(self.count)
            self.parts = {"client": client, "lock": threading.Lock(), "seen": []}
            self.notes = Notes()
            self.error = "left from an earlier run"

        def count(self, test_case):
            assert self.parts["client"] is client
            self.parts["seen"].append(test_case)
            self.notes.lines.append("voted")
            return 2 / (len(self.parts["seen"]) + len(self.notes.lines))

    client = OpenAI(api_key="unused", base_url="http://127.0.0.1:1")
    metric = Custom()
    result = MultiRunEvaluator().evaluate_test_case(case(), [metric])
    assert result.metrics_breakdown["Custom"]["scores"] == [1] * 5
    assert metric.parts["seen"] == metric.notes.lines == []
