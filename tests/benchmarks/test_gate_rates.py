"""How often the gate alarms, on seeded simulated suites of 50 cases: `pytest -m benchmark -s`."""

import csv
import random
from dataclasses import replace
from functools import cache

import pytest

from deepeval_multirun import gate
from deepeval_multirun.records import Record
from deepeval_multirun.stats.rules import Adaptive, Early, Sequential, Wilson
from tests.support.programs import ROOT
from tests.support.records import drawn_record, voted

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(1800)]

SUITES = 2_000
STEADY = [0.9] * 50
RULES = {
    "fixed": Wilson(limit=20, threshold=0.8),
    "early": Early(limit=20, needed=16),
    "early 3 of 5": Early(limit=5, needed=3),
    "adaptive": Adaptive(limit=21),
    "sequential": Sequential(limit=200, threshold=0.8),
}


def alarms(label, before, after, rates_after, naming=None):
    rng, found = random.Random(0), 0

    def suite(rule, rates):
        return [drawn_record(f"case {n}", RULES[rule], rate, rng) for n, rate in enumerate(rates)]

    for _ in range(SUITES):
        baseline = gate.entries_of(suite(before, STEADY))
        ids = [each.id for each in gate.compare(suite(after, rates_after), baseline).regressions]
        found += naming in ids if naming else bool(ids)
    print(f"\n{label}, {before} against {after}: {found / SUITES:.1%}")
    return found / SUITES


@pytest.mark.parametrize(
    ("before", "after"),
    [*((rule, rule) for rule in RULES), ("fixed", "early"), ("adaptive", "fixed")],
)
def test_no_change(before, after):
    assert alarms("no change", before, after, STEADY) <= 0.05


def test_one_case_falls():
    assert alarms("one falls to 0.3", "fixed", "fixed", [0.3, *STEADY[1:]], naming="case 0") >= 0.85


def test_all_fall_a_little():
    assert alarms("all fall to 0.85", "fixed", "fixed", [0.85] * 50) >= 0.85


def test_counts_that_stop_early_carry_less_evidence():
    rules = "sequential", "sequential"
    assert 0.05 < alarms("one falls to 0.3", *rules, [0.3, *STEADY[1:]], naming="case 0") < 0.85


def shared(name):
    with (ROOT / "tests/samples" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


REAL_RATES = [
    int(passes) / 10
    for row in shared("application-passes.csv")
    for column, passes in row.items()
    if column != "input"
]
REAL_JUDGE = [
    float(row["pass_probability"])
    for row in shared("judge-noise.csv")
    for _ in range(int(row["cases"]))
]
# The chance of a passing vote on a good output, and on a bad one.
JUDGES = {"steady": (1.0, 0.0), "noisy": (0.9, 0.1), "very noisy": (0.8, 0.2)}


@cache
def series_of(votes, metric):
    return voted("", votes, metric=metric).record.series[0]


def judged(name, output, chance, rng, metrics=1):
    """Five votes on each metric, each of which passes with that chance."""
    series = tuple(
        series_of(tuple(rng.random() < chance for _ in range(5)), f"Metric{number}")
        for number in range(metrics)
    )
    return Record(
        id=name,
        kind="votes",
        outcome=series[0].outcome,
        case=name,
        fingerprint=output,
        output=output,
        series=series,
    )


def measured(label, suites, naming=None):
    """`suites` gives the cases of one suite, each as its record before and after."""
    rng, found = random.Random(0), 0
    for _ in range(SUITES):
        before, after = zip(*suites(rng), strict=True)
        ids = [each.id for each in gate.compare(after, gate.entries_of(before)).regressions]
        found += naming in ids if naming else bool(ids)
    print(f"\n{label}: {found / SUITES:.1%}")
    return found / SUITES


def rates_of(application, rng):
    return rng.sample(REAL_RATES, 50) if application == "real" else [application] * 50


def random_application(application, judge, repeated=0.0, broken=0, metrics=1):
    """It writes a new output on each run, but for a share of `repeated` ones."""
    good, bad = JUDGES[judge]

    def suites(rng):
        for number, rate in enumerate(rates_of(application, rng)):
            old, new = ((run, good if rng.random() < rate else bad) for run in ("old", "new"))
            new = ("new", bad) if number < broken else old if rng.random() < repeated else new
            yield [judged(f"case {number}", *output, rng, metrics) for output in (old, new)]

    return suites


@pytest.mark.parametrize("repeated", [0, 0.5])
@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.parametrize("application", [0.98, 0.9, "real"])
def test_a_random_application_that_did_not_change(application, judge, repeated):
    label = f"no change at {application}, {judge} judge, {repeated:.0%} of outputs repeated"
    assert measured(label, random_application(application, judge, repeated)) <= 0.05


def test_several_metrics_that_fail_together():
    assert measured("no change, 4 metrics", random_application(0.9, "steady", metrics=4)) <= 0.05


@pytest.mark.parametrize("repeated", [0, 0.5])
@pytest.mark.parametrize("judge", ["steady", "noisy"])
def test_ten_cases_break(judge, repeated):
    label = f"ten break at 0.98, {judge} judge, {repeated:.0%} of outputs repeated"
    assert measured(label, random_application(0.98, judge, repeated, broken=10)) >= 0.85


def test_a_very_noisy_judge_hides_some_of_that():
    suites = random_application(0.98, "very noisy", broken=10)
    assert 0.5 < measured("ten break at 0.98, very noisy judge", suites) < 0.85


def sampled_application(application, judge, samples, broken=False):
    """As `evaluate_app` records it: each output has votes of its own, even if it repeats."""
    good, bad = JUDGES[judge]

    def sampled(name, rate, rng):
        texts = [(rng.random() < rate, rng.randrange(5)) for _ in range(samples)]
        outputs = tuple(judged(name, str(text), good if text[0] else bad, rng) for text in texts)
        series = series_of(tuple(output.passed for output in outputs), "Metric0")
        return replace(outputs[0], fingerprint=None, series=(series,), samples=outputs)

    def suites(rng):
        for number, rate in enumerate(rates_of(application, rng)):
            rates = (1, 0) if broken and not number else (rate, rate)
            yield [sampled(f"case {number}", each, rng) for each in rates]

    return suites


@pytest.mark.parametrize("judge", ["steady", "very noisy"])
@pytest.mark.parametrize("application", [0.9, "real"])
def test_sampled_outputs_that_did_not_change(application, judge):
    label = f"no change at {application}, {judge} judge, 5 outputs"
    assert measured(label, sampled_application(application, judge, 5)) <= 0.05


@pytest.mark.parametrize("application", [0.9, "real"])
def test_sampled_outputs_name_the_case_that_broke(application):
    suites = sampled_application(application, "steady", 5, broken=True)
    assert measured(f"one breaks at {application}, 5 outputs", suites, "case 0::Metric0") >= 0.85


def one_turns(label, chances):
    """On unchanged outputs. `chances` gives the chance of a passing vote before and after."""

    def suites(rng):
        yield [judged("turned", "same", chance, rng) for chance in (1, 0)]
        for number in range(49):
            yield [judged(f"case {number}", "same", chance, rng) for chance in chances(rng)]

    return measured(f"5 of 5 to 0 of 5, {label}", suites, "turned::Metric0")


def test_five_votes_all_turn_beside_a_real_judges_noise():
    assert one_turns("real noise", lambda rng: [rng.choice(REAL_JUDGE)] * 2) >= 0.85


def test_five_votes_all_turn_beside_others_that_do():
    assert one_turns("others turn too", lambda rng: [rng.random() < 0.9 for _ in "ab"]) < 0.5
