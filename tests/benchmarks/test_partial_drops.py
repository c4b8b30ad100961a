"""How often confirming names a check that fails part of the time: `pytest -m benchmark -s`.

Each figure is computed exactly, and then checked by a simulated application and judge.
"""

import csv
from collections import Counter

import pytest
from scipy.stats import binom

from deepeval_multirun.gate.index import SINGLE_CHECKS_ALPHA
from deepeval_multirun.stats.confirming import rule_for
from deepeval_multirun.stats.forecast import forecast
from deepeval_multirun.stats.regression import Count
from deepeval_multirun.stats.rules import Early, Outcome
from tests.benchmarks.rates import TASKS
from tests.benchmarks.simulated_suite import RNG, Judged, gated, saved, votes_a_case
from tests.support.programs import ROOT

pytestmark = [
    pytest.mark.benchmark,
    pytest.mark.timeout(3600),
    pytest.mark.filterwarnings("ignore::deepeval_multirun.MultiRunWarning"),
]

CASES, WRONG, FALLS = 50, 0.1, (0, 0.25, 0.5)
RATES = [better for better, _ in TASKS]
RELIABLE = [rate for rate in RATES if rate >= 0.9]
VOTING = Early(limit=5, needed=3)
AFTER_A_FAILED_VOTE = Early(limit=4, needed=3)


def passing(rule, rate):
    return forecast(rule, rate).chances[Outcome.PASS]


class Case:
    """Its outputs are of some kinds, each with its share and its chance of a passing vote."""

    def __init__(self, *kinds):
        def mean(figure):
            return sum(share * figure(vote) for share, vote in kinds)

        self.passes = mean(lambda vote: passing(VOTING, vote))
        self.votes = mean(lambda vote: forecast(VOTING, vote).mean_trials)
        self.fails_screened = mean(lambda v: (1 - v) * (1 - passing(AFTER_A_FAILED_VOTE, v)))
        self.votes_to_complete = mean(
            lambda vote: (1 - vote) * forecast(AFTER_A_FAILED_VOTE, vote).mean_trials
        )

    @classmethod
    def at(cls, rate):
        return cls((rate, 1 - WRONG), (1 - rate, WRONG))

    def run(self, rule, screen):
        """The chance that it is named, and the mean outputs and votes of one run."""
        if not rule:
            return Counter(outputs=1, votes=1 if screen else 5)
        ending, fails = forecast(rule, self.passes), 1 - self.passes
        # Screening changes only how often the first output fails, and not what follows.
        kept = self.fails_screened / fails if screen and fails else 1
        further = (ending.mean_trials - 1) * kept
        first_votes = 1 + self.votes_to_complete if screen else 5
        named = ending.chances[Outcome.FAIL] * kept
        return Counter(named=named, outputs=1 + further, votes=first_votes + further * self.votes)


def weighted(values, case_of):
    return [(case_of(value), count / len(values)) for value, count in Counter(values).items()]


def share_that_is_split(suite, samples):
    """The share of cases that have both passes and failures in a baseline of `samples`."""
    return sum(
        share * (1 - case.passes**samples - (1 - case.passes) ** samples) for case, share in suite
    )


def rules(before, suite, samples):
    """Each rule that a baseline of `samples` may give the case `before`, with its chance."""
    in_doubt = share_that_is_split(suite, samples)
    counts = binom.pmf(range(samples + 1), samples, before.passes)
    chances = Counter()
    for others, chance in enumerate(binom.pmf(range(CASES), CASES - 1, in_doubt)):
        for k in range(samples + 1):
            rule = rule_for(Count(k, samples), SINGLE_CHECKS_ALPHA / (1 + others))
            chances[rule] += chance * counts[k]
    return chances


def exactly(suite, chosen, samples, screen, after=None):
    """The mean figures of a run, for the `chosen` cases of a suite, unchanged or as `after`."""
    total = Counter()
    for before, share in chosen:
        for rule, chance in rules(before, suite, samples).items():
            for now, weight in after or [(before, 1)]:
                for name, figure in now.run(rule, screen).items():
                    total[name] += share * chance * weight * figure
    return total


def exact_figures(samples, screen):
    suite, reliable = weighted(RATES, Case.at), weighted(RELIABLE, Case.at)
    unchanged = exactly(suite, suite, samples, screen)
    named = {
        fall: exactly(suite, reliable, samples, screen, [(Case.at(fall), 1)])["named"]
        for fall in FALLS
    }
    # The mean number of cases that are named, which bounds the chance that any is.
    return named | {
        "outputs": unchanged["outputs"],
        "votes": unchanged["votes"],
        "false alarms": CASES * unchanged["named"],
    }


def shown(figures):
    return {name: round(float(figure), 3) for name, figure in figures.items()}


def test_the_targets():
    figures = {
        (n, screen): exact_figures(n, screen) for n in (5, 10, 20) for screen in (False, True)
    }
    for (samples, screen), each in figures.items():
        print(f"\nexactly, a baseline of {samples}, {screen=}: {shown(each)}")
        assert each["outputs"] <= 1.1
        assert each["false alarms"] <= SINGLE_CHECKS_ALPHA
        assert not screen or (each["votes"] <= 1.5 and each[0] >= 0.88)
    print(f"split in a baseline of 5: {share_that_is_split(weighted(RATES, Case.at), 5):.1%}")
    assert figures[10, False][0.25] >= 0.6
    assert figures[5, False][0.25] >= 0.25
    assert figures[20, False][0.5] >= 0.25


@pytest.mark.parametrize("samples", [5, 10, 20])
def test_the_least_favourable_suite(samples):
    """Every case has the same true rate, and the judge never errs."""

    def false_alarms(rate):
        suite = [(Case((rate, 1), (1 - rate, 0)), 1)]
        return CASES * exactly(suite, suite, samples, screen=False)["named"]

    alarms, rate = max((false_alarms(n / 20), n / 20) for n in range(1, 20))
    print(f"\na baseline of {samples}: at most {alarms:.1%} name a case, at a rate of {rate}")
    assert alarms <= SINGLE_CHECKS_ALPHA


def named_of(found, cases):
    return sum(key != "<suite>" for key, _ in found) / len(cases)


@pytest.mark.parametrize("samples", [5, 10, 20])
def test_a_simulation_agrees(samples):
    seen, suites, batches = {False: Counter(), True: Counter()}, 40, 3
    for suite in range(suites):
        RNG.seed(f"{samples} {suite}")
        rates = {f"case {n}": rate for n, rate in enumerate(RNG.sample(RATES, CASES))}
        reliable = [name for name, rate in rates.items() if rate >= 0.9]
        saved(rates, WRONG, samples=samples)
        for screen, total in seen.items():
            results, outputs, found = gated(rates, WRONG, screen=screen)
            total.update(red=bool(found), outputs=outputs / CASES, votes=votes_a_case(results))
            # Confirming stops at ten broken cases, so fewer than that fall at a time.
            for fall in FALLS * batches:
                fallen = dict.fromkeys(RNG.sample(reliable, 9), fall)
                total[fall] += named_of(gated(fallen, WRONG, screen=screen)[2], fallen) / batches
    for screen, total in seen.items():
        mean = {name: figure / suites for name, figure in total.items()}
        print(f"\nsimulated, a baseline of {samples}, {screen=}: {shown(mean)}")
        exact = exact_figures(samples, screen)
        assert mean["red"] <= 0.05
        for name, tolerance in (
            dict.fromkeys(FALLS, 0.05) | {"outputs": 0.04, "votes": 0.15}
        ).items():
            assert mean[name] == pytest.approx(exact[name], abs=tolerance)


with (ROOT / "tests/samples/judge-noise.csv").open(encoding="utf-8") as file:
    REAL = [
        float(row["pass_probability"])
        for row in csv.DictReader(file)
        for _ in range(int(row["cases"]))
    ]
REAL_GOOD, REAL_BAD = [v for v in REAL if v > 0.5], [v for v in REAL if v < 0.5]


class AsRealJudges(Judged):
    """Each answer ends in how often a real judge passed one of MT-Bench's. It does likewise."""

    async def a_measure(self, test_case):
        self.success = RNG.random() < float(test_case.actual_output.split()[-1])
        self.score = float(self.success)


@pytest.mark.parametrize("screen", [False, True], ids=["all votes", "screened"])
def test_on_real_judges(screen):
    """Each case keeps one answer. To break, it changes to one that its judge mostly fails."""
    suite, good, bad = (weighted(v, lambda v: Case((1, v))) for v in (REAL, REAL_GOOD, REAL_BAD))
    unchanged = exactly(suite, suite, 5, screen)
    exact = {
        "votes": unchanged["votes"],
        "named": exactly(suite, good, 5, screen, bad)["named"],
        "false alarms": CASES * unchanged["named"],
    }
    seen, suites, judge = Counter(), 100, AsRealJudges(wrong=None)
    for number in range(suites):
        RNG.seed(number)
        chances = {f"case {n}": chance for n, chance in enumerate(RNG.sample(REAL, CASES))}
        cases = dict.fromkeys(chances, 1)
        saved(cases, 0, metric=judge, wordings=chances)
        results, _, found = gated(cases, 0, metric=judge, wordings=chances, screen=screen)
        seen.update(red=bool(found), votes=votes_a_case(results))
        chosen = RNG.sample([name for name, chance in chances.items() if chance > 0.5], 9)
        broken = {name: RNG.choice(REAL_BAD) for name in chosen}
        found = gated(dict.fromkeys(chosen, 1), 0, metric=judge, wordings=broken, screen=screen)[2]
        seen["named"] += named_of(found, chosen)
    mean = {name: total / suites for name, total in seen.items()}
    print(f"\nreal judges, {screen=}: exactly {shown(exact)}, simulated {shown(mean)}")
    assert mean["red"] <= 0.05
    assert mean["votes"] == pytest.approx(exact["votes"], abs=0.05)
    assert mean["named"] == pytest.approx(exact["named"], abs=0.04)
    assert not screen or exact["votes"] <= 1.5
