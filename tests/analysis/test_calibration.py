from dataclasses import replace
from pathlib import Path
from random import Random

import pytest
from typer.testing import CliRunner

from deepeval_multirun import ConfidenceLevel, ConfigError, MultiRunResult, calibrate, save_results
from deepeval_multirun.cli import app
from deepeval_multirun.storage.labels import Label, Labels
from tests.support.mixed_run import changed, settled, two_metrics
from tests.support.people import (
    PANEL,
    at_random,
    labels_of,
    mostly_splits,
    real_panel,
    simulated_panel,
)
from tests.support.records import counted, voted


def said(found):
    return " ".join(found.notes)


def test_with_every_label_the_figures_are_counts():
    cells = {(1, True): 20, (1, False): 5, (0, True): 10, (0, False): 15}
    pairs = [pair for pair, count in cells.items() for _ in range(count)]
    results = [voted(f"{n:02}", [score] * 3) for n, (score, _) in enumerate(pairs)]
    found = calibrate(results, {f"{n:02}": person for n, (_, person) in enumerate(pairs)})
    assert (found.labelled, found.judged_pass_rate, found.pass_rate) == (50, 0.5, 0.6)
    assert (found.interval, found.agreement, found.kappa) == ((0.6, 0.6), 0.7, 0.4)
    assert (found.false_pass_rate, found.false_fail_rate) == (5 / 20, 10 / 30)
    assert found.disagreements == [str(n) for n in range(20, 35)]
    assert (found.label_next, found.notes, found.by_judge) == ([], [], {})


def test_the_published_figures_of_the_real_panel():
    found = calibrate(*real_panel())
    figures = found.pass_rate, found.judged_pass_rate, 1 - found.agreement
    assert (found.cases, [round(each, 3) for each in figures]) == (978, [0.619, 0.502, 0.239])
    assert sorted(found.by_judge) == sorted(PANEL)
    assert all(0.2535 < 1 - each.agreement < 0.2595 for each in found.by_judge.values())
    assert found.best_judge is None


@pytest.mark.slow
@pytest.mark.parametrize("choose", [at_random, mostly_splits])
def test_the_figures_do_not_depend_on_which_kinds_are_labelled(choose):
    (results, people), random = simulated_panel(0.8, cases=200), Random(0)
    truth = calibrate(results, people)
    draws = [calibrate(results, labels_of(choose(results, 50, random), people)) for _ in range(60)]
    assert sum(each.interval[0] <= truth.pass_rate <= each.interval[1] for each in draws) >= 55
    for name in ("pass_rate", "agreement", "false_pass_rate", "false_fail_rate"):
        mean = sum(getattr(each, name) for each in draws) / len(draws)
        assert mean == pytest.approx(getattr(truth, name), abs=0.04)


def test_a_kind_with_no_labels_widens_the_interval_and_is_next():
    results, people = simulated_panel(0.9, cases=200)
    clear = {each.test_case_id for each in results if each.record.series[0].k == 3}
    found = calibrate(results, {id: person for id, person in people.items() if id not in clear})
    assert found.interval[1] - found.interval[0] == pytest.approx(len(clear) / 200)
    assert f"No label on the {len(clear)} cases of the kind 'passed unanimously'" in said(found)
    assert len(found.label_next) == 20
    assert set(found.label_next) <= clear


def test_order_does_not_matter():
    results, people = simulated_panel(0.8, cases=100)
    labels = labels_of(results[:40], people)
    assert calibrate(results[::-1], labels) == calibrate(results, labels)


@pytest.mark.parametrize(
    ("right", "count", "words"),
    [(0.5, 200, "no better than chance"), (0.9, 5, "Too few labels"), (0.9, 0, "Too few labels")],
)
def test_doubts_are_said_plainly(right, count, words):
    results, people = simulated_panel(right, cases=200)
    assert words in said(calibrate(results, labels_of(results[:count], people)))


def test_with_no_labels_nothing_is_known():
    found = calibrate([voted("a", [1, 1, 1])], {"b": True})
    assert (found.pass_rate, found.interval, found.agreement) == (None, (0, 1), None)
    assert found.unknown_ids == ["b"]


def test_the_best_judge_of_a_panel():
    random, results, people = Random(0), [], {}
    for number in range(150):
        person = people[str(number)] = random.random() < 0.6
        scores = [float(person == (random.random() < right)) for right in (0.6, 0.97, 0.7)]
        results.append(voted(str(number), scores, judges=["poor", "good", "fair"]))
    found = calibrate(results, people)
    assert (list(found.by_judge), found.best_judge) == (["good", "fair", "poor"], "good")
    assert calibrate(results, dict(list(people.items())[:5])).best_judge is None


def scored(people_need, seed=0, noise=0.0):
    random = Random(seed)
    scores = {str(number): random.random() for number in range(120)}
    people = {id: score + random.gauss(0, noise) >= people_need for id, score in scores.items()}
    return [voted(id, [score] * 3) for id, score in scores.items()], people


def test_a_better_threshold_is_found():
    found = calibrate(*scored(0.7))
    table = {each.threshold: each for each in found.by_threshold}
    assert (found.suggested_threshold, table[0.7].agreement) == (0.7, 1)
    assert table[0.5].false_pass_rate == pytest.approx(found.false_pass_rate)


def test_where_lower_is_better():
    def mirrored(result):
        (series,) = result.record.series
        trials = tuple(replace(trial, score=1 - trial.score) for trial in series.trials)
        return changed(result, series=(replace(series, trials=trials),))

    results, people = scored(0.7)
    assert calibrate(map(mirrored, results), people).suggested_threshold == 0.3


@pytest.mark.slow
@pytest.mark.parametrize(("people_need", "noise"), [(0.5, 0.2), (-50, 50)])
def test_noise_seldom_suggests_a_threshold(people_need, noise):
    found = [calibrate(*scored(people_need, seed, noise)) for seed in range(20)]
    assert sum(each.suggested_threshold is not None for each in found) <= 1


def test_a_settled_case_is_no_agreement():
    results = [settled("a"), voted("b", [1, 1, 1])]
    found = calibrate(results, {"a": True, "b": False})
    assert (found.labelled, found.settled, found.agreement, found.pass_rate) == (1, 1, 0, 0.5)


def test_labels_that_are_not_used_are_counted_and_named():
    results = [voted("new", [1]), voted("broken", [1], outcome=None), voted("fine", [1])]
    labels = [Label("new", True, fingerprint="old"), Label("typo", True), Label("broken", True)]
    found = calibrate(results, Labels([*labels, Label("fine", True)]))
    assert (found.cases, found.labelled) == (2, 1)
    for words in ("1 label with an unknown id: typo", "has since changed: new", "match: broken"):
        assert words in said(found)


def test_metrics_are_checked_alone_or_all_together():
    results = [two_metrics("a", [1], [0]), two_metrics("b", [1], [1])]
    labels = Labels(
        [Label("a", True, "Tone"), Label("a", True, "Facts"), Label("b", False, "tone")]
    )
    assert calibrate(results, labels, "TONE").disagreements == ["b"]
    whole = calibrate(results, labels)
    assert (whole.labelled, whole.disagreements, whole.by_threshold) == (2, ["a", "b"], [])
    assert "of a whole case stood in" in said(calibrate(results, {"a": False}, "Tone"))
    with pytest.raises(ConfigError, match="choose one of Facts, Tone"):
        calibrate(results, labels, "Style")


def test_each_distinct_output_of_a_sampled_case_counts_once():
    outputs = [
        voted(f"a (output {n})", [score], text=text).record
        for n, (score, text) in enumerate([(1, "x"), (1, "x"), (0, "y")], start=1)
    ]
    results = [voted("a", [1], samples=tuple(outputs))]
    found = calibrate(results, Labels([Label("a", True, fingerprint=outputs[2].fingerprint)]))
    assert (found.cases, found.disagreements) == (2, ["a (output 3)"])
    assert calibrate(results, {"a": True}).labelled == 0


def test_results_built_by_hand():
    results = [MultiRunResult(id, True, 1, 1, ConfidenceLevel.HIGH) for id in "ab"]
    assert calibrate(results, {"a": True, "b": False}).disagreements == ["b"]


def test_results_without_votes_are_refused():
    with pytest.raises(ConfigError, match="no judge's votes"):
        calibrate([counted("rate", 3, 4)], {"rate": True})


def test_the_command():
    save_results([voted("a\x1b[31m", [1, 1, 0], judges=PANEL), voted("b", [0] * 3)], "r.jsonl")
    Path("l.csv").write_text("ID;Label\na\x1b[31m;no\nb;no\ntypo;yes\n", encoding="utf-8")
    shown = CliRunner().invoke(app, ["calibrate", "r.jsonl", "l.csv"])
    assert shown.exit_code == 0
    for words in ("2 labels on 2 cases", "0.5 (now)", "gpt-4o", "typo", r"Disagreements: a\x1b"):
        assert words in shown.output
    refused = CliRunner().invoke(app, ["calibrate", "r.jsonl", "missing.csv"])
    assert (refused.exit_code, "missing.csv" in refused.output) == (2, True)
