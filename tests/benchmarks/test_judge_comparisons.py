"""`compare_judges` on pairs of real judges' recorded scores: `pytest -m benchmark -s`.

The verdicts are replayed from the data, so no model is called.
"""

import csv
from collections import Counter, defaultdict
from itertools import combinations
from random import Random

import pytest

from deepeval_multirun import compare_judges
from tests.support.programs import ROOT
from tests.support.records import voted

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(3600)]

LABELS, DRAWS = 100, 10
CLEARLY_BETTER = 0.05
"""The gap between two judges' error rates, on all the labels, from which one counts as better."""


def rows(name):
    with (ROOT / "tests/samples" / name).open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def answers_and_people():
    """A judge passes an answer at 4 of 5, and people at a mean of 3.5."""
    answers = rows("judges-and-people.csv")
    for old, new in combinations(list(answers[0])[2:], 2):
        scored = [row for row in answers if row[old] and row[new]]
        yield [(int(r[old]) >= 4, int(r[new]) >= 4, float(r["people"]) >= 3.5) for r in scored]


def stories():
    """Judges and people pass a story at 3 of 5. A score under 1 could not be read."""
    by_criterion = defaultdict(list)
    for row in rows("stories.csv"):
        by_criterion[row["criterion"]].append(row)
    for told in by_criterion.values():
        for old, new in combinations(list(told[0])[6:], 2):
            scores = ((float(row[old]), float(row[new]), people_pass(row)) for row in told)
            yield [(a >= 3, b >= 3, people) for a, b, people in scores if min(a, b) >= 1]


def people_pass(story):
    return sum(float(story[f"rater{number}"]) for number in (1, 2, 3)) >= 9


def gap(outputs):
    """How much less the new judge errs than the old."""
    return sum((new == people) - (old == people) for old, new, people in outputs) / len(outputs)


def levelled(outputs, random):
    """The same outputs without the better judge's surplus of wins, so that neither is better."""
    wins = {side: [o for o in outputs if o[side] == o[2] != o[1 - side]] for side in (0, 1)}
    fewest = min(map(len, wins.values()))
    agreeing = [each for each in outputs if each[0] == each[1]]
    return agreeing + random.sample(wins[0], fewest) + random.sample(wins[1], fewest)


CHOICES = {
    "at random": lambda old, new: True,
    "from the disagreements": lambda old, new: old != new,
    "from the old judge's failures": lambda old, new: not old,
}


def verdicts(outputs, random):
    """For each way to choose the labels, the verdicts of several draws."""
    before, after = (
        [voted(str(n), [float(each[side])], text=str(n)) for n, each in enumerate(outputs)]
        for side in (0, 1)
    )
    for choice, may_be_chosen in CHOICES.items():
        pool = [n for n, (old, new, _) in enumerate(outputs) if may_be_chosen(old, new)]
        for _ in range(DRAWS):
            labels = {str(n): outputs[n][2] for n in random.sample(pool, min(LABELS, len(pool)))}
            yield choice, compare_judges(before, after, labels).verdict


@pytest.mark.parametrize("pairs", [answers_and_people, stories])
def test_false_verdicts_and_finding_the_better_judge(pairs):
    random, seen, counted = Random(0), defaultdict(Counter), Counter()
    for outputs in pairs():
        is_clear, is_better = abs(gap(outputs)) >= CLEARLY_BETTER, gap(outputs) > 0
        counted.update(pairs=1, clear=is_clear)
        for choice, verdict in verdicts(outputs, random):
            is_right = verdict == ("BETTER" if is_better else "WORSE") and gap(outputs) != 0
            seen[choice].update(
                found=is_right and is_clear,
                found_any=is_right,
                wrong=verdict != "INCONCLUSIVE" and not is_right,
            )
        for choice, verdict in verdicts(levelled(outputs, random), random):
            seen[choice]["false"] += verdict != "INCONCLUSIVE"
    draws = counted["pairs"] * DRAWS
    print(f"\n{pairs.__name__}: {counted['pairs']} pairs, {counted['clear']} five points apart")
    for choice, count in seen.items():
        print(
            f"  labels {choice}: finds the better in {count['found_any'] / draws:.0%} of all, and "
            f"{count['found'] / (counted['clear'] * DRAWS):.0%} of those; names the worse in "
            f"{count['wrong'] / draws:.1%}; if equal, a verdict in {count['false'] / draws:.1%}"
        )
        assert max(count["wrong"], count["false"]) / draws <= 0.05
