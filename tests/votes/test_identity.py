"""What a record says about its case, output, metric and judge, and what its fingerprints cover."""

import pytest
from deepeval.test_case import ConversationalTestCase, MLLMImage, ToolCall, Turn

from deepeval_multirun import MultiRunEvaluator
from deepeval_multirun.adapter.case_codec import FIELD_LIMIT
from deepeval_multirun.adapter.cases import blank_record
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, geval, openai_model


def record_of(test_case, *metrics):
    metrics = metrics or [geval(SimulatedJudge())]
    return MultiRunEvaluator().evaluate_test_case(test_case, list(metrics)).record


def test_a_record_knows_its_case_output_metric_judge_and_run(monkeypatch):
    monkeypatch.setenv("GITHUB_SHA", "abc123")
    tools = [ToolCall(name="search", input_parameters={"key": "opening hours"})]
    record = record_of(case(expected_output="Nine.", context=["a", "b"], tools_called=tools))
    (series,) = record.series
    assert (series.metric, series.judge) == ("Correctness [GEval]", "simulated judge")
    assert {trial.judge for trial in series.trials} == {"simulated judge"}
    assert (record.origin.commit, record.origin.id) == ("abc123", record_of(case()).origin.id)
    assert (record.shown["expected_output"], record.shown["context"]) == ("Nine.", "a\n\nb")
    assert "opening hours" in record.shown["tools_called"]


def test_fingerprints_are_those_that_files_hold_whatever_deepevals_version():
    tools = [ToolCall(name="search", input_parameters={"q": 1})]
    record = blank_record("id", case(retrieval_context=["A fact."], tools_called=tools), str)
    turns = [Turn(role="user", content="Hello"), Turn(role="assistant", content="Hi")]
    conversation = blank_record("id", ConversationalTestCase(turns=turns), str)
    assert (record.case, record.fingerprint) == ("1a8ff5962515", "d68c1f24f6e43e5a")
    assert (conversation.case, conversation.fingerprint) == ("185f8db32271", "2ccd535c7db99b88")


@pytest.mark.parametrize(
    ("change", "same_output"),
    [
        ({"actual_output": "Another."}, False),
        ({"expected_output": "x"}, False),
        ({"context": ["x"]}, False),
        ({"retrieval_context": ["x"]}, False),
        ({"tools_called": [ToolCall(name="x")]}, False),
        ({"name": "x", "comments": "x", "tags": ["x"]}, True),
        ({"token_cost": 0.1, "completion_time": 2.0}, True),
    ],
)
def test_an_output_is_all_that_a_judge_may_be_shown(change, same_output):
    before, after = record_of(case()), record_of(case(**change))
    assert before.case == after.case
    assert (before.fingerprint == after.fingerprint) == same_output


@pytest.mark.parametrize("field", ["name", "description", "reasoning", "output"])
@pytest.mark.parametrize("where", ["tools_called", "expected_tools"])
def test_every_field_of_a_tool_call_counts(where, field):
    calls = (ToolCall(**{"name": "refund", field: value}) for value in ("one", "other"))
    before, after = (record_of(case(**{where: [each]})) for each in calls)
    assert before.fingerprint != after.fingerprint
    assert "other" in after.shown[where]


def test_a_timing_is_part_of_the_output_for_a_metric_that_reads_it():
    fast = SyncOnlyMetric(lambda each: float(each.completion_time < 2))
    before, after = (record_of(case(completion_time=seconds), fast) for seconds in (1, 60))
    assert before.fingerprint != after.fingerprint


def test_any_judges_own_key_is_hidden_in_the_output(server):
    key = "0f3c9a7e5b1d4c2fa8e6b0d9c7a51234"
    metrics = geval(SimulatedJudge(), "Tone"), geval(openai_model(api_key=key))
    record = record_of(case(actual_output=f"It is {key}.", context=[key]), *metrics)
    assert (record.output, record.shown["context"]) == ("It is [hidden].", "[hidden]")


def test_an_image_counts_by_its_content_and_not_by_its_random_id():
    def identity(url):
        image = MLLMImage(url=url)
        record = blank_record("id", case(input=f"What is {image}?"), str)
        return record.case, record.fingerprint

    assert identity("https://example.com/a.png") == identity("https://example.com/a.png")
    assert identity("https://example.com/a.png") != identity("https://example.com/b.png")


def test_a_metrics_setup_is_its_criteria_and_not_its_threshold_judge_or_neighbours():
    def setup(*others, **arguments):
        metric = geval(arguments.pop("judge", SimulatedJudge()), **{"criteria": "A", **arguments})
        return record_of(case(), metric, *others).series[0].setup

    same = {setup(), setup(threshold=0.8, judge=SimulatedJudge(1)), setup(geval(SimulatedJudge()))}
    assert len(same) == 1
    assert setup(criteria="B") not in same


def test_what_was_shown_is_redacted_before_it_is_cut(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", key := "0123456789abcdefghij")
    shown = record_of(case(context=["x" * (FIELD_LIMIT - 12) + key + "y" * 500])).shown["context"]
    assert shown.endswith("x[hidden]yyyy... (496 more characters)")
