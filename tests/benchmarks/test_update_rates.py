"""False alarms after many updates of an unchanged suite: `pytest -m benchmark -s`.

It drives the functions that `--multirun-update` decides with, on simulated outputs. Real pytest
runs would take days for as many.
"""

import random
from collections import Counter
from dataclasses import replace

import pytest

from deepeval_multirun.gate import compare
from deepeval_multirun.gate.drawing import checks_to_draw, rules_for_new_entries
from deepeval_multirun.gate.index import BaselineIndex
from deepeval_multirun.gate.outputs import case_record_from_runs
from deepeval_multirun.gate.saving import SaveMode, save_into
from deepeval_multirun.gate.standing import classify
from deepeval_multirun.stats.rules import Early
from tests.support.records import voted

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(3600)]

CASES, SAMPLES, UPDATES, SUITES, RUNS_AFTERWARDS = 50, 5, 30, 100, 10
RULE_FOR_NEW = Early(limit=5, needed=4)
DESIGNS = {
    "smooth rates": lambda rng: rng.betavariate(2, 1),
    "every case at 0.6": lambda rng: 0.6,
}


def draw_case(name, rate, index, how, rng):
    def output():
        return voted(name, [rng.random() < rate], text=str(rng.random()), question=name).record

    outputs = [output()]
    checks = index.find(outputs[0])
    while (finding := classify(checks, outputs, RULE_FOR_NEW)).undecided or checks_to_draw(
        outputs, checks, SAMPLES, how
    ):
        outputs.append(output())
    rules = {**finding.rules, **rules_for_new_entries(outputs, checks, SAMPLES, how)}
    record = case_record_from_runs(outputs, rules)
    return finding.applied_to(replace(record, drawn="new processes"))


def run(rates, baseline, how, rng):
    """Gives the baseline after the run, whether the run was red, and the outputs that it took."""
    index = BaselineIndex(baseline)
    records = [draw_case(name, rate, index, how, rng) for name, rate in rates.items()]
    red = bool(compare(records, baseline).regressions)
    if how and not red:
        baseline = save_into(baseline, records, how, lambda _: True).baseline
    return baseline, red, sum(len(record.voted_outputs) for record in records)


@pytest.mark.parametrize("design", DESIGNS)
def test_thirty_updates_collect_no_luck(design):
    rng, seen = random.Random(0), Counter()
    for _ in range(SUITES):
        rates = {f"case {n}": DESIGNS[design](rng) for n in range(CASES)}
        baseline = first = run(rates, {}, SaveMode.UPDATE, rng)[0]
        for number in range(UPDATES):
            baseline, red, outputs = run(rates, baseline, SaveMode.UPDATE, rng)
            seen.update(outputs=outputs, red_at_first=red and number < RUNS_AFTERWARDS)
        seen["red"] += sum(run(rates, baseline, None, rng)[1] for _ in range(RUNS_AFTERWARDS))
        seen["mended"] += sum(line.mended for line in baseline.values())
        watched = [key for key, line in first.items() if line.k >= 4]
        assert all(baseline[key] is first[key] for key in watched)
    runs = SUITES * RUNS_AFTERWARDS
    print(
        f"\n{design}: {seen['red_at_first'] / runs:.1%} of the first updates red, and "
        f"{seen['red'] / runs:.1%} of the runs after {UPDATES}; {seen['mended'] / SUITES:.1f} "
        f"lines mended; {seen['outputs'] / (SUITES * UPDATES * CASES):.2f} outputs a case"
    )
    assert seen["red"] / runs <= 0.05
