"""`compare_judges` and its command."""

from dataclasses import replace
from pathlib import Path

import pytest
from scipy.stats import binom, binomtest

from deepeval_multirun import (
    ConfigError,
    MultiRunEvaluator,
    MultiRunResult,
    compare_judges,
    compare_results,
    load_cases,
    save_results,
)
from deepeval_multirun.stats.paired import sign_flip_pvalue
from deepeval_multirun.storage.labels import Label, Labels
from tests.support.confirming import command
from tests.support.judges import NamedJudge, SyncOnlyMetric, cases, geval
from tests.support.records import voted

VOTES = {"P": [0.9] * 3, "F": [0.1] * 3, "p": [0.9, 0.9, 0.1], "f": [0.1, 0.1, 0.9]}


def runs(**counts):
    """Each keyword has the old verdict, the new one, and the label or _. Lower case is a split."""
    kinds = [(f"{kind} {n}", kind) for kind, count in counts.items() for n in range(count)]
    before, after = (
        [voted(id, VOTES[kind[side]], text=id, judge=judge) for id, kind in kinds]
        for side, judge in enumerate(("old", "new"))
    )
    return before, after, {id: kind[2] == "P" for id, kind in kinds if kind[2] != "_"}


def test_the_figures_where_every_output_has_a_label():
    found = compare_judges(*runs(PPP=10, PPF=1, FFF=4, fPF=8, PFP=1))
    assert (found.outputs, found.agreement, found.labelled) == (24, 15 / 24, 24)
    assert (found.now_pass, found.now_fail) == ([f"fPF {n}" for n in range(8)], ["PFP 0"])
    assert (found.verdict, found.before_right, found.after_right) == ("WORSE", 9, 0)
    figures = ("name", "error_rate", "false_pass_rate", "false_fail_rate", "split_rate", "requests")
    assert [[getattr(each, name) for name in figures] for each in (found.before, found.after)] == [
        ["old", 1 / 24, 1 / 13, 0, 8 / 24, 3],
        ["new", 10 / 24, 9 / 13, 1 / 11, 0, 3],
    ]
    assert found.after.cost == pytest.approx(0.003)


def test_without_labels_there_is_no_verdict():
    found = compare_judges(*runs(PP_=3, PF_=9)[:2])
    assert (found.verdict, found.pvalue, found.after.error_rate) == (None, None, None)


def test_labels_on_the_disagreements_alone_give_a_verdict_and_no_error_rates():
    found = compare_judges(*runs(PP_=50, FF_=20, FPP=6, PFF=4, FP_=3))
    assert found.verdict == "BETTER"
    assert {found.before.false_pass_rate, found.after.false_fail_rate, found.after.error_rate} == {
        None
    }
    assert "both judges pass or both fail" in found.notes[0]


@pytest.mark.parametrize(("right", "wrong"), [(0, 0), (5, 0), (6, 0), (8, 1), (12, 4), (5, 15)])
def test_the_test_is_mcnemars(right, wrong):
    found = compare_judges(*runs(PPP=2, FPP=right, FPF=wrong))
    pvalue = binomtest(right, right + wrong).pvalue if right + wrong else 1
    assert found.pvalue == pytest.approx(pvalue)
    side = "BETTER" if right > wrong else "WORSE"
    assert found.verdict == (side if pvalue <= 0.05 else "INCONCLUSIVE")


@pytest.mark.parametrize("labels", [*range(1, 40), 64, 100, 101, 150, 300])
def test_equal_judges_get_a_verdict_at_most_5_percent_of_the_time(labels):
    def is_significant(wins):
        return sign_flip_pvalue([1] * wins + [-1] * (labels - wins)) <= 0.05

    assert sum(binom.pmf(k, labels, 0.5) for k in range(labels + 1) if is_significant(k)) <= 0.05


@pytest.mark.parametrize(
    "counts",
    [{"FPP": 12, "PF_": 14}, {"fPP": 12, "FP_": 14}],
    ids=["only the old judge's failures", "only its split votes"],
)
def test_labels_on_one_kind_of_disagreement_do_not_speak_for_the_others(counts):
    found = compare_judges(*runs(**counts))
    assert (found.verdict, found.pvalue < 0.001) == ("INCONCLUSIVE", True)
    assert "too thinly" in found.notes[0]


def test_the_outputs_of_one_case_are_one_trial():
    def judged(score):
        return [
            voted(f"{c} (output {n})", [score], text=f"{c}{n}") for c in "ab" for n in range(1, 6)
        ]

    after = judged(0.9)
    labels = Labels(Label(r.record.id, True, fingerprint=r.record.fingerprint) for r in after)
    found = compare_judges(judged(0.1), after, labels)
    assert (found.after_right, found.pvalue, found.verdict) == (
        10,
        pytest.approx(0.5),
        "INCONCLUSIVE",
    )


def with_metrics(id, **scores):
    records = [voted(id, [score], text=id, metric=name).record for name, score in scores.items()]
    series = tuple(record.series[0] for record in records)
    return MultiRunResult.from_record(replace(records[0], series=series))


def test_only_the_metrics_that_both_runs_have_are_compared():
    before = [with_metrics("a", Facts=0.9, Tone=0.1), with_metrics("b", Facts=0.1, Tone=0.1)]
    after = [with_metrics("a", Facts=0.9), with_metrics("b", Facts=0.9)]
    found = compare_judges(before, after, {"a": False})
    assert (found.metrics, found.now_pass) == (["Facts"], ["b"])
    assert any("another metric's sake" in note for note in found.notes)
    assert compare_judges(before, before, metric="tone").before.pass_rate == 0
    with pytest.raises(ConfigError, match="the old has Tone, and the new Facts"):
        compare_judges(before, after, metric="Tone")
    with pytest.raises(ConfigError, match=r"metric='Style'.*choose one of Facts, Tone"):
        compare_judges(before, after, metric="Style")


def test_a_metric_that_was_renamed():
    before, after = [with_metrics("a", Facts=0.1, Tone=0.9)], [with_metrics("a", Truth=0.9)]
    with pytest.raises(ConfigError, match="no metric to compare: the old has Facts, Tone, and"):
        compare_judges(before, after)
    found = compare_judges(before, after, Labels([Label("a", True, "Facts")]), metric="Facts")
    assert (found.now_pass, found.after_right) == (["a"], 1)


def test_a_new_metric_is_not_compared_with_every_old_one():
    before = [with_metrics("a", Facts=0.9), with_metrics("b", Tone=0.1)]
    after = [with_metrics("a", Truth=0.9), with_metrics("b", Truth=0.9)]
    with pytest.raises(ConfigError, match="no metric to compare"):
        compare_judges(before, after)
    assert compare_judges(before, after, metric="Facts").outputs == 1


def test_it_says_which_new_metric_it_could_not_compare():
    before, after = [with_metrics("a", Facts=0.1, Tone=0.9)], [with_metrics("a", Truth=1, Tone=1)]
    assert compare_judges(before, after).notes == [
        "Not compared, as the old run has no metric of that name: Truth."
    ]


def test_it_says_if_only_the_labelled_outputs_were_compared():
    before, after, labels = runs(FPP=3, PP_=7)
    assert (
        "Only 3 labelled outputs of the old run's 10"
        in compare_judges(before, after[:3], labels).notes[0]
    )


def test_a_run_that_also_judged_its_own_outputs_gives_the_new_judges_verdicts():
    first = MultiRunEvaluator(1).evaluate(cases(2), [geval(NamedJudge("old", 0.9))])
    again = MultiRunEvaluator(1).evaluate(load_cases(first), [geval(NamedJudge("new", 0.1))])
    assert "Check the order" in compare_judges(again, first).notes[0]
    for both in (first + again, again + first):
        assert len(compare_judges(both, both).now_fail) == 2


def test_the_old_run_may_hold_outputs_that_it_judged_again_beside_its_own():
    evaluator, old_judge = MultiRunEvaluator(1), [geval(NamedJudge("old", 0.9))]
    own, earlier = (evaluator.evaluate([each], old_judge) for each in cases(2))
    before = own + evaluator.evaluate(load_cases(earlier), old_judge)
    after = evaluator.evaluate(load_cases(before), [geval(NamedJudge("new", 0.1))])
    assert len(compare_judges(before, after).now_fail) == 2


def test_a_label_with_no_fingerprint_is_of_the_output_that_the_old_run_has_under_its_id():
    before = [voted("a", [0.1], text="One."), voted("b", [0.9], text="Two.")]
    after = [voted("b", [0.9], text="One.", judge="new")]
    found = compare_judges(before, after, {"b": True})
    assert (found.now_pass, found.labelled, found.after_right) == (["a"], 0, 0)


def test_a_judge_that_mostly_gives_no_verdict_is_an_error():
    before = MultiRunEvaluator(1).evaluate(cases(3), [geval(NamedJudge("old"))])
    evaluator = MultiRunEvaluator(1, max_retries=0, max_concurrency=1)
    broken = geval(NamedJudge("new", 0.9, KeyError(), KeyError()))
    with pytest.raises(ConfigError, match="Only 1 of 3 outputs could be compared"):
        compare_judges(before, evaluator.evaluate(load_cases(before), [broken]))


def test_an_output_that_two_assertions_judged_is_one():
    before = [with_metrics("a", Facts=0.9), with_metrics("a", Tone=0.1)]
    found = compare_judges(before, [with_metrics("a", Facts=0.9, Tone=0.9)])
    assert (found.outputs, found.now_pass) == (1, ["a"])


def test_with_no_shared_output_it_points_to_load_cases():
    before, after = [voted("a", [1], text="One.")], [voted("a", [1], text="Two.", judge="new")]
    with pytest.raises(ConfigError, match=r"share no output.*load_cases"):
        compare_judges(before, after)
    assert any(
        "docs/how-to/changing-the-judge.md" in note for note in compare_results(before, after).notes
    )


def test_an_output_with_no_verdict_is_left_out():
    before = MultiRunEvaluator(1).evaluate(cases(2), [geval(NamedJudge("old"))])
    evaluator = MultiRunEvaluator(1, max_retries=0, max_concurrency=1)
    after = evaluator.evaluate(load_cases(before), [geval(NamedJudge("new", 0.1, KeyError()))])
    found = compare_judges(before, after)
    assert (found.outputs, found.undecided, found.after.cost) == (1, 1, None)
    assert found.notes == ["Left out: 1 output on which one of the judges has no verdict."]


def test_an_output_is_undecided_if_one_of_its_metrics_is():
    def judged(outputs, *scores):
        metrics = [geval(NamedJudge("judge", 0.9, *scores)), SyncOnlyMetric(lambda _: 1)]
        return MultiRunEvaluator(1, max_retries=0, max_concurrency=1).evaluate(outputs, metrics)

    before = judged(cases(3))
    after = judged(load_cases(before), KeyError())
    found = compare_judges(before, after)
    assert (found.outputs, found.undecided, found.agreement) == (2, 1, 1)
    save_results(before, "old.jsonl")
    save_results(after, "new.jsonl")
    shown = command("compare-judges old.jsonl new.jsonl").output
    assert "Find out why a judge gave none on 1 output" in shown
    assert "as good as the old" not in shown


@pytest.mark.slow
def test_the_cost_of_an_output_is_that_without_the_cache(server):
    evaluator = MultiRunEvaluator(cache="cache.sqlite")
    before = evaluator.evaluate(cases(2), [geval("gpt-4.1")])
    paid, cached = (evaluator.evaluate(load_cases(before), [geval("gpt-4.1-mini")]) for _ in "12")
    found = compare_judges(before, cached)
    assert (found.after.name, found.after.requests, server.requests) == ("gpt-4.1-mini", 5, 20)
    assert found.after.cost == pytest.approx(paid[0].record.cost)
    assert found.after.cost < found.before.cost


def test_the_command_opens_with_one_sentence_and_exits_with_1_if_the_new_judge_is_worse():
    before, after, labels = runs(PP_=12, FPF=7, PFF=0)
    save_results(before, "old.jsonl")
    save_results(after, "new.jsonl")
    Path("labels.csv").write_text("id,label\n" + "".join(f"{id},fail\n" for id in labels), "utf-8")
    worse = command("compare-judges old.jsonl new.jsonl --labels labels.csv")
    assert (worse.exit_code, worse.output.splitlines()[0]) == (
        1,
        "WORSE: the judges agree on 12 of 19 outputs; the new one is more lenient, is right on 0 "
        "of 7 labelled disagreements, and costs $0.0030 an output, like the old one.",
    )
    assert command("compare-judges new.jsonl old.jsonl --labels labels.csv").exit_code == 0
    assert "label the 7 outputs on which" in command("compare-judges old.jsonl new.jsonl").output
    Path("other.csv").write_text("id,label\nanother,fail\n", "utf-8")
    assert command("compare-judges old.jsonl new.jsonl --labels other.csv").exit_code == 2
    refused = command("compare-judges old.jsonl new.jsonl -o judges.md")
    assert (refused.exit_code, "end it in .html" in refused.output) == (2, True)
