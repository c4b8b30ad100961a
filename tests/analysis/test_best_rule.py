"""The rule that labels choose, from simulated judges whose scores are a quality plus noise."""

from dataclasses import replace
from pathlib import Path
from random import Random
from statistics import fmean

import pytest
from scipy import optimize, special
from typer.testing import CliRunner

from deepeval_multirun import ConfidenceLevel, MultiRunResult, calibrate, save_results
from deepeval_multirun.cli import app
from deepeval_multirun.stats import cuts
from tests.support.mixed_run import changed, two_metrics
from tests.support.people import at_random, labels_of, mostly_splits
from tests.support.records import voted


def panel(noises, cases=300, people_need=0.7, seed=0):
    """People need more than the metric's threshold of 0.5."""
    random, results, people = Random(seed), [], {}
    for number in range(cases):
        quality = random.uniform(0.3, 1)
        scores = [round(quality + random.gauss(0, noise), 2) for noise in noises.values()]
        results.append(voted(str(number), scores, judges=list(noises)))
        people[str(number)] = quality >= people_need
    return results, people


def with_trials(result, change):
    (series,) = result.record.series
    return changed(result, series=(replace(series, trials=tuple(change(series.trials))),))


def applied(rule, result):
    """The verdict and the calls, by the contract's words."""
    scores = {trial.judge: trial.score for trial in result.record.series[0].trials}
    first = scores[rule.judges[0]]
    if round(abs(first - rule.threshold), 9) > rule.margin:
        return first >= rule.threshold, 1
    return round(fmean(map(scores.get, rule.judges)), 9) >= rule.threshold, len(rule.judges)


def errors(rule, results, people):
    return [
        fmean(applied(rule, r)[0] != side for r in results if people[r.test_case_id] == side)
        for side in (False, True)
    ]


def printed(results, labels):
    save_results(results, "r.jsonl")
    rows = "".join(f"{id},{passed}\n" for id, passed in labels.items())
    Path("l.csv").write_text(f"id,label\n{rows}", encoding="utf-8")
    return CliRunner().invoke(app, ["calibrate", "r.jsonl", "l.csv"], catch_exceptions=False).output


EVEN = {"a": 0.2, "b": 0.12, "c": 0.2}


def test_a_cascade_errs_less_than_the_panel_for_fewer_calls():
    results, people = panel(EVEN)
    found = calibrate(results, labels_of(results[:100], people))
    rule = found.best_rule
    assert (rule.judges[0], sorted(rule.judges), rule.clear) == ("b", ["a", "b", "c"], True)
    assert calibrate(results, people).best_rule.threshold == pytest.approx(0.7, abs=0.03)
    assert rule.calls == pytest.approx(fmean(applied(rule, each)[1] for each in results))
    assert (1 < rule.calls <= 2, rule.calls_today) == (True, 3)
    assert sum(errors(rule, results[100:], people)) < 0.7 * found.false_pass_rate
    assert rule.false_pass_interval[0] < rule.false_pass_rate < rule.false_pass_interval[1]


def test_judges_that_only_add_noise_are_dropped():
    results, people = panel({"coin": 1, "good": 0.02, "dice": 1})
    rule = calibrate(results, people).best_rule
    assert (rule.judges, rule.calls, rule.margin) == (["good"], 1, 0)
    assert 'judges=["good"], num_runs=1' in printed(results, people)


def test_one_judge_gets_a_threshold_alone():
    results, people = panel({"only": 0})
    rule = calibrate(results, people).best_rule
    assert (rule.judges, rule.calls, rule.clear) == (["only"], 1, True)
    assert rule.threshold == pytest.approx(0.7, abs=0.01)
    said = printed(results, people)
    assert f"metric.threshold = {rule.threshold}\n" in said
    assert "judges=" not in said


def test_where_lower_is_better_the_rule_is_the_mirror_image():
    results, people = panel(EVEN)
    mirrored = [
        with_trials(each, lambda trials: (replace(t, score=1 - t.score) for t in trials))
        for each in results
    ]
    rule, mirror = (calibrate(run, people).best_rule for run in (results, mirrored))
    assert mirror.threshold == pytest.approx(1 - rule.threshold)
    assert replace(mirror, threshold=rule.threshold) == rule


@pytest.mark.slow
@pytest.mark.parametrize("choose", [at_random, mostly_splits])
def test_its_figures_are_what_it_then_does(choose):
    (results, people), random, gaps = panel(EVEN, cases=400), Random(0), []
    for _ in range(25):
        rule = calibrate(results, labels_of(choose(results, 100, random), people)).best_rule
        reported = rule.false_pass_rate, rule.false_fail_rate
        gaps.append([a - b for a, b in zip(reported, errors(rule, results, people), strict=True)])
    assert [fmean(side) for side in zip(*gaps, strict=True)] == pytest.approx([0, 0], abs=0.03)


def test_too_few_labels_or_no_scores_give_no_rule():
    results, people = panel(EVEN)
    splits = [each for each in results if each.record.split]
    by_hand = [MultiRunResult(id, True, 1, 1, ConfidenceLevel.HIGH) for id in people]
    for run, labels in [
        (results, labels_of(results[:29], people)),
        (results, dict.fromkeys(people, True)),
        (results, labels_of(splits, people)),
        (by_hand, people),
    ]:
        assert calibrate(run, labels).best_rule is None
    assert "it takes 30 labels" in printed(results, labels_of(results[:29], people))


def test_of_several_metrics_one_must_be_named():
    people = {str(number): number >= 28 for number in range(40)}
    results = [two_metrics(id, [int(id) / 40], [1]) for id in people]
    assert calibrate(results, people).best_rule is None
    assert "with --metric" in printed(results, people)
    assert calibrate(results, people, "Tone").best_rule.threshold == pytest.approx(0.69, abs=0.02)


def test_a_judge_that_was_seldom_asked_is_in_no_rule():
    results, people = panel(EVEN)
    run = [with_trials(each, lambda trials: trials[:2]) for each in results[:150]] + results[150:]
    found = calibrate(run, people)
    assert "c" not in found.best_rule.judges
    assert "no score from c" in found.notes[0]


def test_the_command_prints_both_rules_and_the_code():
    results, people = panel(EVEN)
    rule, said = calibrate(results, people).best_rule, printed(results, people)
    rows = {line.split()[0]: line.split() for line in said.splitlines() if line}
    assert (rows["Today's"][-1], rows["Best"][-1]) == ("3.00", f"{rule.calls:.2f}")
    assert "errs clearly less" in said
    assert f'strategy="cascade", margin={rule.margin})' in said


def test_a_threshold_that_is_right_already_is_no_clear_gain():
    results, people = panel({"only": 0.1}, people_need=0.5)
    assert not calibrate(results, people).best_rule.clear
    assert "clearly less" not in printed(results, people)


@pytest.mark.parametrize("seed", range(3))
def test_the_cut_is_where_scipy_finds_the_logistic_curves_middle(seed):

    random = Random(seed)
    scores = [random.random() for _ in range(60)]
    labels = cuts.class_balanced(
        [(s + random.gauss(0, 0.2) > 0.7, random.randint(1, 5)) for s in scores]
    )

    def loss(line):
        return -sum(
            weight * special.log_expit((1 if passed else -1) * (line[0] + line[1] * score))
            for score, (passed, weight) in zip(scores, labels, strict=True)
        )

    level, slope = optimize.minimize(loss, [0, 0]).x
    assert cuts.logistic_threshold(scores, labels) == pytest.approx(-level / slope, abs=0.003)


def test_scores_that_say_nothing_give_a_cut_all_the_same():
    labels = cuts.class_balanced([(True, 1), (False, 1)] * 3)
    assert (
        cuts.logistic_threshold([0.4] * 6, labels),
        cuts.point_biserial_correlation([0.4] * 6, labels),
    ) == (0.4, 0)


def test_a_judge_that_is_far_more_lenient_than_the_rest_does_not_go_first():
    def lenient(trials):
        return (replace(t, score=t.score + 0.4 * (t.judge == "b")) for t in trials)

    results, people = panel(EVEN)
    assert calibrate([with_trials(r, lenient) for r in results], people).best_rule.judges[0] != "b"
