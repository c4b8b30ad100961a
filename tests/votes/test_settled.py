"""A person's label decides the very output that it was given to."""

from pathlib import Path

import deepeval
import pytest

from deepeval_multirun import ConfigError, MultiRunEvaluator, multirun, multirun_assert_test
from tests.support.judges import SimulatedJudge, case, geval, only

CASE = case(name="opening")


def labelled(label, metric="", fingerprint=None):
    judged = MultiRunEvaluator().evaluate_test_case(CASE, [geval(SimulatedJudge())]).record
    row = f"opening,{label},{metric},{judged.fingerprint if fingerprint is None else fingerprint}"
    Path("labels.csv").write_text(f"id,label,metric,fingerprint,note\n{row},Seen.", "utf-8")
    return "labels.csv"


def test_a_label_decides_with_no_judge_call_in_every_way_of_voting():
    harsh, labels = SimulatedJudge(0), labelled("pass")
    votes = only(multirun_assert_test(CASE, [geval(harsh)], labels=labels, run_async=False))
    deepeval.assert_test(CASE, [multirun(geval(harsh), labels=labels)])
    assert MultiRunEvaluator(labels=labels).evaluate([CASE], [geval(harsh)])[0].final_pass
    assert (votes["settled"], votes["total_runs"], harsh.calls) == (True, 0, 0)


def test_a_failing_label_says_that_a_person_gave_it():
    with pytest.raises(AssertionError, match=r"A person's label .* Seen\."):
        multirun_assert_test(CASE, [geval(SimulatedJudge())], labels=labelled("fail"))


def test_a_label_for_one_metric_leaves_the_others_to_the_judge():
    metrics = [geval(SimulatedJudge(0)), geval(SimulatedJudge(0), "Tone")]
    evaluator = MultiRunEvaluator(labels=labelled("pass", "Correctness"))
    result = evaluator.evaluate_test_case(CASE, metrics)
    assert [each["final_pass"] for each in result.metrics_breakdown.values()] == [True, False]


@pytest.mark.parametrize(("fingerprint", "note"), [(None, "lapsed"), ("", "no fingerprint")])
def test_a_label_of_another_or_an_unknown_output_decides_nothing(fingerprint, note):
    evaluator = MultiRunEvaluator(labels=labelled("pass", fingerprint=fingerprint))
    changed = case(name="opening", actual_output="Another.")
    result = evaluator.evaluate_test_case(changed, [geval(SimulatedJudge(0))])
    assert not result.final_pass
    assert note in result.record.notes[0]


def test_a_missing_file_is_named_with_its_source(monkeypatch, suite):
    assert (
        "--multirun-labels='none.csv'" in suite.runpytest("--multirun-labels=none.csv").stderr.str()
    )
    monkeypatch.setenv("MULTIRUN_LABELS", "none.csv")
    with pytest.raises(ConfigError, match=r"MULTIRUN_LABELS='none.csv' \(environment\)"):
        MultiRunEvaluator()
