"""How often the gate alarms, on seeded simulated suites of 50 cases: `pytest -m benchmark -s`."""

import random

import pytest

from deepeval_multirun import gate
from deepeval_multirun.stats.rules import Adaptive, Early, Sequential, Wilson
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


def test_five_votes_all_turn():
    rng = random.Random(0)
    for _ in range(SUITES):
        rest = [voted(f"case {n}", [rng.random() < 0.9] * 5).to_record() for n in range(49)]
        before, after = ([*rest, voted("turned", [vote] * 5).to_record()] for vote in (1, 0))
        (regression,) = gate.compare(after, gate.entries_of(before)).regressions
        assert regression.id == "turned::GEval"
