"""What DeepEval 4.3.7 added: a metric for both kinds of case, a call's audio, and root spans."""

import uuid
from importlib import import_module
from importlib.util import find_spec

import deepeval
import pytest
from deepeval import test_case
from deepeval.metrics import BaseConversationalMetric
from deepeval.test_case import ConversationalTestCase, LLMTestCase, Turn
from deepeval.tracing.types import LlmSpan, ToolSpan, TraceSpanStatus

from deepeval_multirun import MultiRunEvaluator, load_cases, multirun, multirun_assert_test
from deepeval_multirun.adapter.cases import blank_record, whole_case_key
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, only

needs_agent_judge = pytest.mark.skipif(
    not find_spec("deepeval.metrics.agent_judge"), reason="this DeepEval has no AgentJudge"
)
needs_call_audio = pytest.mark.skipif(
    "audio" not in ConversationalTestCase.model_fields, reason="this DeepEval has no call audio"
)
needs_root_spans = pytest.mark.skipif(
    "_trace_root_spans" not in LLMTestCase.__private_attributes__,
    reason="this DeepEval gives a case no spans",
)


def conversation(**fields):
    turns = [Turn(role="user", content="Hello"), Turn(role="assistant", content="Hi")]
    return ConversationalTestCase(turns=turns, **fields)


def identity(judged):
    return blank_record("id", judged, str).fingerprint, whole_case_key(judged)


def differ_in_both(first, second):
    return set(identity(first)).isdisjoint(identity(second))


class ForBothKinds(SyncOnlyMetric, BaseConversationalMetric):
    pass


class Agent(SimulatedJudge):
    def generate(self, prompt, schema=None):
        return schema(thought="Enough.", score=next(self.scores), reason="Simulated.")

    async def a_generate(self, prompt, schema=None):
        return self.generate(prompt, schema)


def agent_judge(*scores):
    module = import_module("deepeval.metrics.agent_judge")
    return module.AgentJudge("Helpful", "Is it helpful?", model=Agent(*scores))


@pytest.mark.parametrize("make", [case, conversation])
def test_a_metric_with_both_base_classes_takes_both_kinds_of_case(make):
    metric = ForBothKinds(lambda _: 1)
    assert only(MultiRunEvaluator().evaluate_test_case(make(), [metric]))["pass_count"] == 5


@needs_agent_judge
@pytest.mark.parametrize("make", [case, conversation])
@pytest.mark.parametrize("run_async", [True, False])
def test_agent_judge_votes_on_both_kinds_of_case(make, run_async):
    result = multirun_assert_test(make(), [agent_judge(0.1, 1, 1, 1, 1)], run_async=run_async)
    assert (only(result)["pass_count"], only(result)["requests"]) == (4, 5)
    with pytest.raises(AssertionError, match="Helpful"):
        deepeval.assert_test(make(), [multirun(agent_judge(1, 0, 0, 0, 0))], run_async=run_async)


def call(sound=b"first", **fields):
    return conversation(audio=test_case.Audio.from_bytes(sound, "audio/wav"), **fields)


@needs_call_audio
def test_the_audio_of_a_call_counts_by_its_content():
    assert identity(call()) == identity(call())
    assert differ_in_both(call(), call(b"second"))
    assert differ_in_both(call(), call(agent_channel="left"))


@needs_call_audio
def test_a_stored_call_comes_back_with_its_audio_unless_the_file_has_changed(tmp_path):
    (recording := tmp_path / "call.wav").write_bytes(b"first")
    calls = [call(name="memory"), conversation(name="file", audio=test_case.Audio(url="call.wav"))]
    MultiRunEvaluator().evaluate(calls, [ForBothKinds(lambda _: 1)], results_path="run.jsonl")
    assert [each.audio.get_bytes() for each in load_cases("run.jsonl")] == [b"first"] * 2
    recording.write_bytes(b"second")
    with pytest.warns(UserWarning, match="file"):
        assert [each.name for each in load_cases("run.jsonl")] == ["memory"]


def traced(city="Paris", start=0.0, judged=None):
    def span(cls, **fields):
        ids = {"uuid": uuid.uuid4().hex, "trace_uuid": uuid.uuid4().hex}
        return cls(status=TraceSpanStatus.SUCCESS, start_time=start, **ids, **fields)

    tool = span(ToolSpan, name="weather", input={"city": city})
    spans = {"tool": tool, "llm": span(LlmSpan, input="Is it warm in Paris?", children=[tool])}
    made = case()
    made._trace_root_spans, made._trace_span = [spans["llm"]], spans.get(judged)
    return made


@needs_root_spans
def test_root_spans_count_by_their_content_and_not_by_their_ids_or_times():
    assert identity(traced()) == identity(traced(start=60.0))
    assert differ_in_both(traced(), traced("Rome"))
    assert differ_in_both(traced(judged="tool"), traced(judged="llm"))


@needs_root_spans
def test_a_case_with_root_spans_is_stored_as_one_that_cannot_be_made_again():
    assert blank_record("id", traced(), str).test_case.loss == "trace"
