"""Results keep each test case, and `load_cases` gives back an equal one or none."""

import json
import subprocess
import sys
import warnings
from datetime import date, datetime, timezone
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import pytest
from deepeval import test_case
from deepeval.dataset import Golden
from deepeval.metrics import BaseConversationalMetric
from deepeval.test_case import ConversationalTestCase, LLMTestCase, MLLMImage, ToolCall, Turn
from hypothesis import given
from hypothesis import strategies as st

from deepeval_multirun import (
    ConfigError,
    MultiRunEvaluator,
    MultiRunWarning,
    calibrate,
    load_cases,
    load_results,
    save_baseline,
)
from deepeval_multirun.adapter.case_codec import FIELD_LIMIT, from_stored
from deepeval_multirun.adapter.cases import blank_record
from deepeval_multirun.storage.results_file import from_line, to_line
from tests.support.confirming import command
from tests.support.judges import NamedJudge, Params, SyncOnlyMetric, case, geval
from tests.support.programs import ROOT

METADATA = "metadata" if "metadata" in LLMTestCase.model_fields else "additional_metadata"
TOOLS = [ToolCall(name="search", input_parameters={"q": ["a", 1]}, output={"hits": (1, 2)})]
PASSES = SyncOnlyMetric(lambda _: 1)


class AnyConversation(BaseConversationalMetric):
    threshold, score, success = 0.5, 1, True

    def measure(self, test_case):
        self.score, self.success = 1, True

    def is_successful(self):
        return True


def judged(*cases, metric=PASSES):
    return MultiRunEvaluator(1).evaluate(cases, [metric], results_path="r.jsonl")


def identities(results):
    outputs = (output for result in results for output in result.record.voted_outputs)
    return [(output.id, output.fingerprint) for output in outputs]


def test_a_case_comes_back_equal():
    values = {
        "when": [date(2026, 1, 2), datetime(2026, 1, 2, 3, tzinfo=timezone.utc)],
        "ordinary": {"key": Path("a/b"), "max_tokens": float("inf"), "page_token": "x"},
        "odd keys": {1: Decimal("1.10"), (2, 3): UUID(int=4), "$type": {"a"}},
    }
    original = case(
        name="refund",
        expected_output="Nine.\n\nTen.",
        context=["a\n\nb", ""],
        retrieval_context=[],
        tools_called=TOOLS,
        expected_tools=[ToolCall(name="search", description="Finds.", reasoning="To know.")],
        tags=[" money ", "money"],
        comments="\ud800 é",
        completion_time=0.25,
        **{METADATA: values},
    )
    judged(original)
    (loaded,) = load_cases("r.jsonl")
    assert loaded == original
    assert loaded.model_dump() == original.model_dump()  # ToolCall's own == skips some fields.


def test_a_conversation_comes_back_equal_and_is_stored_once():
    turns = [
        Turn(role="user", content="first-question"),
        Turn(role="assistant", content="last-reply", tools_called=TOOLS, retrieval_context=["x"]),
    ]
    original = ConversationalTestCase(turns=turns, scenario="A return.", chatbot_role="A clerk.")
    (result,) = judged(original, metric=AnyConversation())
    assert load_cases("r.jsonl") == [original]
    text = Path("r.jsonl").read_text("utf-8")
    assert (text.count("first-question"), text.count("last-reply")) == (1, 1)
    (read,) = load_results("r.jsonl")
    assert read.record == result.record
    assert (read.record.input, read.record.output) == ("user: first-question", "last-reply")


@pytest.mark.skipif(not hasattr(test_case, "RetrievedContextData"), reason="DeepEval 4 added it")
def test_a_source_of_context_comes_back_as_one():
    original = case(
        retrieval_context=[test_case.RetrievedContextData(context="b", source="a"), "c"]
    )
    (result,) = judged(original)
    assert (load_cases("r.jsonl"), result.record.shown) == (
        [original],
        {"retrieval_context": "a: b\n\nc"},
    )


LEAVES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.dates()
)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner)
        | st.tuples(inner, inner)
        | st.dictionaries(st.sampled_from(["$type", "value", "a", 1, None]), inner)
    ),
    max_leaves=8,
)


@given(VALUES)
def test_any_plain_value_survives_the_file(value):
    original = case(tools_called=[ToolCall(name="t", output=value)], **{METADATA: {"a": value}})
    record = blank_record("id", original, str)
    read = from_line(to_line(record))
    assert read == record
    loaded = from_stored(read.test_case, read.input, read.output)
    assert repr(loaded.model_dump()) == repr(original.model_dump())  # So a 1 is no True.


def test_judged_again_they_keep_their_ids_and_fingerprints_whatever_the_metric_reads():
    answers = iter(["one", "two", "one"])
    reads_timing = SyncOnlyMetric(lambda each: float(each.completion_time < 2))

    def application(golden):
        return LLMTestCase(input=golden.input, actual_output=next(answers), completion_time=1)

    for first, second in [(reads_timing, PASSES), (PASSES, reads_timing)]:
        answers = iter(["one", "two", "one"])
        results = MultiRunEvaluator(1, max_concurrency=1).evaluate_app(
            application, [Golden(input="?")], [first], samples=3
        )
        cases = load_cases(results)
        assert [each.actual_output for each in cases] == ["one", "two"]
        assert identities(judged(*cases, metric=second)) == identities(results)[:2]


def test_a_case_that_was_edited_is_a_new_one():
    ((id, fingerprint),) = identities(judged(case()))
    (loaded,) = load_cases("r.jsonl")
    loaded.input = "Another?"
    (result,) = judged(loaded)
    assert not result.record.judged_again
    assert {id, fingerprint}.isdisjoint(identities([result])[0])


def test_labels_choose_the_outputs_and_hold_under_new_criteria_but_settle_nothing():
    results = judged(case(0), case(1), case(2), metric=geval(NamedJudge("old", 0.9)))
    setup = results[0].record.series[0].setup
    rows = [f"{id},fail,{fingerprint},{setup}" for id, fingerprint in identities(results[:2])]
    Path("labels.csv").write_text("\n".join(["id,label,fingerprint,setup", *rows]), "utf-8")
    cases = load_cases("r.jsonl", labels="labels.csv")
    assert sorted(each.input for each in cases) == ["question-0?", "question-1?"]
    for steps in (["Is the output right?"], ["Is it kind?"]):
        metric = geval(NamedJudge("new", 0.9))
        metric.evaluation_steps = steps
        again = MultiRunEvaluator(labels="labels.csv").evaluate(cases, [metric])
        calibration = calibrate(again, "labels.csv")
        assert (calibration.labelled, calibration.false_pass_rate) == (2, 1)
    with pytest.raises(ConfigError, match=r"No output in r\.jsonl has one of these labels"):
        load_cases("r.jsonl", labels={"another": True})


class Receipt:
    total = 5


class OwnCase(LLMTestCase):
    pass


def traced():
    (each := case(1))._trace_dict = {"name": "agent"}
    return each


def nested_deeply():
    metadata = {}
    for _ in range(60):
        metadata = {"inner": metadata}
    return case(1, **{METADATA: metadata})


KEY = "sk-0123456789abcdefghijklmn"
LOGIN = ToolCall(name="log in", input_parameters={"password": KEY[3:]}, output=Receipt())


def tool_that_sent(headers, output=None):
    return case(1, tools_called=[ToolCall(name="get", input_parameters=headers, output=output)])


LOST = {
    "a key in the output": (lambda: case(1, actual_output=KEY), "hidden"),
    "a key in metadata": (lambda: case(1, **{METADATA: {KEY: [KEY]}}), "hidden"),
    "a password": (lambda: case(1, **{METADATA: {"db": {"Password": KEY[3:]}}}), "hidden"),
    "a token": (lambda: case(1, **{METADATA: {"refresh_token": [KEY[3:]]}}), "hidden"),
    "a header": (lambda: case(1, **{METADATA: {"sent": [("X-Api-Key", KEY[3:])]}}), "hidden"),
    "a header in a list": (lambda: tool_that_sent({"a": [["Authorization", KEY[3:]]]}), "hidden"),
    "a header beside an object": (
        lambda: tool_that_sent({"a": [("Authorization", KEY[3:])]}, Receipt()),
        "object",
    ),
    "headers as bytes": (
        lambda: tool_that_sent(
            {"a": {b"cookie": KEY[3:]}, "b": [(b"x-api-key", KEY[3:].encode())]}
        ),
        "object",
    ),
    "a password beside an object": (lambda: case(1, tools_called=[LOGIN]), "object"),
    "an enum": (lambda: case(1, **{METADATA: {"a": Params.INPUT}}), "object"),
    "a huge number": (lambda: case(1, **{METADATA: {"a": 10**5000}}), "object"),
    "a long context": (lambda: case(1, context=["x" * FIELD_LIMIT, "y"]), "cut at 50,000"),
    "long metadata": (lambda: case(1, **{METADATA: {"a": "x" * FIELD_LIMIT}}), "cut at 50,000"),
    "a trace": (traced, "a trace"),
    "an object": (lambda: case(1, tools_called=[ToolCall(name="t", output=Receipt())]), "object"),
    "deep metadata": (nested_deeply, "object"),
    "a subclass": (lambda: OwnCase(input="?", actual_output="!"), "object"),
}


@pytest.mark.parametrize("kind", LOST)
def test_what_cannot_come_back_exactly_is_left_out(kind):
    make, why = LOST[kind]
    judged(whole := case(0), make())
    with pytest.warns(
        MultiRunWarning, match=f"Left out 1 of the 2 outputs in r.jsonl.*{why}"
    ) as said:
        assert load_cases("r.jsonl") == [whole]
    assert (len(said), said[0].filename) == (1, __file__)
    assert KEY[3:] not in Path("r.jsonl").read_text("utf-8")


def test_two_tags_or_passages_are_not_taken_for_a_secret_and_its_name():
    passages = ["To reset your password:", "Open the settings."]
    turn = Turn(role="assistant", content="So.", retrieval_context=passages)
    for original, metric in (
        (case(tags=["password", "help"], context=passages), PASSES),
        (ConversationalTestCase(turns=[turn]), AnyConversation()),
    ):
        judged(original, metric=metric)
        assert load_cases("r.jsonl") == [original]


def test_the_fingerprint_finds_a_file_that_was_edited():
    judged(case(context=["30 days"]))
    Path("r.jsonl").write_text(Path("r.jsonl").read_text("utf-8").replace("30 d", "60 d"), "utf-8")
    with pytest.raises(
        ConfigError, match=r"No output in r\.jsonl can be judged again: 1 that did not"
    ):
        load_cases("r.jsonl")


@pytest.mark.parametrize("name", ["os.system", "EvaluationDataset", "mcp.Nothing"])
def test_no_other_class_is_made_from_a_file(name):
    judged(case(tools_called=[ToolCall(name="t")]))
    text = Path("r.jsonl").read_text("utf-8")
    Path("r.jsonl").write_text(text.replace('"ToolCall"', json.dumps(name)), "utf-8")
    with pytest.raises(ConfigError, match="can be judged again"):
        load_cases("r.jsonl")


@pytest.mark.parametrize("version", [1, 2, 3])
def test_an_older_file_is_an_error(version):
    with pytest.raises(ConfigError, match=r"written by a release before 0\.4"):
        load_cases(ROOT / f"tests/samples/results-v{version}.jsonl")


def test_the_sample_of_version_4_gives_its_cases():
    single, conversation = load_cases(ROOT / "tests/samples/results-v4-cases.jsonl")
    assert (single.context, single.tools_called, single.tags) == (["a", "b"], TOOLS, ["money"])
    assert [turn.tools_called for turn in conversation.turns] == [None, TOOLS]


@pytest.mark.slow
def test_a_picture_comes_back_in_another_process_while_its_file_is_the_same():
    for name in ("kept", "gone", "changed"):
        Path(f"{name}.png").write_bytes(name.encode())
    pictures = {name: MLLMImage(url=f"{name}.png") for name in ("kept", "gone", "changed")}
    pictures["in memory"] = MLLMImage(dataBase64="aGk=", mimeType="image/png")
    judged(*(case(name=name, input=f"What is {each}?") for name, each in pictures.items()))
    Path("gone.png").unlink()
    Path("changed.png").write_bytes(b"another")
    code = "from deepeval_multirun import *; print([each.name for each in load_cases('r.jsonl')])"
    ran = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert ran.stdout.strip() == "['kept']"
    assert "2 with a picture that has gone" in ran.stderr


def test_joined_runs_give_each_output_once():
    lines = []
    for answer in ("one", "one", "two"):
        judged(case(actual_output=answer))
        lines.append(Path("r.jsonl").read_text("utf-8"))
    Path("r.jsonl").write_text("".join(lines), "utf-8")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert [each.actual_output for each in load_cases("r.jsonl")] == ["one", "two"]


def test_outputs_that_were_judged_again_make_no_baseline():
    with pytest.raises(ConfigError, match="came from load_cases"):
        save_baseline(judged(*load_cases(judged(case()))), "base.json")


def test_a_failed_output_that_is_judged_again_breaks_no_must_pass_rule(suite):
    judged(case(tags=["refunds"]))
    suite.makepyfile(
        """
        from deepeval_multirun import MultiRunEvaluator, load_cases
        from tests.support.judges import SyncOnlyMetric, case

        def test_the_application():
            passes = SyncOnlyMetric(lambda _: 1)
            MultiRunEvaluator(1).evaluate([case(1, tags=["refunds"])], [passes])

        def test_the_judge():
            fails = SyncOnlyMetric(lambda _: 0)
            assert not MultiRunEvaluator(1).evaluate(load_cases("r.jsonl"), [fails])[0].final_pass
        """
    )
    assert suite.runpytest("--multirun-must-pass=refunds", "--multirun-results=all.jsonl").ret == 0
    save_baseline(load_results("all.jsonl"), "base.json")
    assert command("gate base.json all.jsonl --must-pass refunds").exit_code == 0
    protects_nothing = suite.runpytest("--multirun-must-pass=refunds", "-k", "test_the_judge")
    assert protects_nothing.ret != 0
    assert "no metric or tag in the run" in protects_nothing.stdout.str()
