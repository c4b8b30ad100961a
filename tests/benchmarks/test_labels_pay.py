"""What labels buy, on real judges' recorded scores replayed through real GEval.

Run with `pytest -m benchmark -s`.
"""

import csv
import re
from collections import Counter
from itertools import combinations
from random import Random
from statistics import fmean

import pytest

from deepeval_multirun import MultiRunEvaluator, calibrate, compare_results, recording
from deepeval_multirun.storage.labels import Label, Labels
from tests.analysis.test_best_rule import applied, printed
from tests.support.judges import NamedJudge, case, geval
from tests.support.people import PANEL, STORY_JUDGES, mostly_splits, stories
from tests.support.programs import ROOT

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(3600)]

DRAWS = 30
RUN_FOR_REAL = 2


@pytest.fixture(autouse=True)
def _as_in_a_script(monkeypatch):
    monkeypatch.setattr(recording, "_running", [])


class Replayed(NamedJudge):
    """Gives each answer's recorded score of 1 to 5, doubled to fit GEval's scale."""

    def __init__(self, name, scores):
        super().__init__(name)
        self.recorded = scores

    async def a_generate(self, prompt, schema):
        score = self.recorded[int(re.search(r"question-(\d+)", prompt)[1])]
        return schema(score=2 * score, reason="replayed")


def replay(answers, names, threshold, *, ask=None, numbers=None, output="An answer.", **settings):
    judges = [
        Replayed(name, [scores[names.index(name)] for scores, _ in answers])
        for name in ask or names
    ]
    evaluator = MultiRunEvaluator(len(judges), judges=judges, enable_logging=False, **settings)
    batch = [case(number, actual_output=output) for number in numbers or range(len(answers))]
    return evaluator.evaluate(batch, [geval(judges[0], threshold=threshold)])


def scored_by_every_judge(systems):
    answers = [answer for prompts in systems.values() for answer in prompts.values()]
    return [(scores, person) for scores, person in answers if min(scores) >= 1]


def seven_sets():
    """The answers that every judge scored, the judges, and the untuned threshold."""
    for systems in stories().values():
        yield scored_by_every_judge(systems), STORY_JUDGES, 0.6
    with (ROOT / "tests/samples/judges-and-people.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if all(map(row.get, PANEL))]
    yield (
        [([float(row[j]) for j in PANEL], float(row["people"]) >= 3.5) for row in rows],
        PANEL,
        0.8,
    )


def errors(verdicts, people, weights=None):
    cases = list(zip(verdicts, people, weights or [1] * len(people), strict=True))
    sides = ([(said != side, w) for said, person, w in cases if person == side] for side in (0, 1))
    return [sum(wrong * w for wrong, w in each) / sum(w for _, w in each) for each in sides]


def as_in_the_run(results, rest):
    """Labelling mostly splits leaves easier cases. These weights restore the run's own mix."""
    votes = [result.record.series[0].k for result in results]
    every, left = Counter(votes), Counter(votes[n] for n in rest)
    return [every[votes[n]] / left[votes[n]] for n in rest]


def test_the_best_rule():
    """Each rule is scored on the recorded votes, and the first of each set are also run anew."""
    random, untuned, found = Random(0), [], {"at random": [], "mostly splits": [], "run anew": []}
    for answers, names, threshold in seven_sets():
        results, people = replay(answers, names, threshold), [person for _, person in answers]
        number = {result.test_case_id: n for n, result in enumerate(results)}
        first = [result.record.series[0].trials[0].passed for result in results]
        by_panel = [result.final_pass for result in results]
        untuned.append([fmean(errors(verdicts, people)) for verdicts in (first, by_panel)])
        for draw in range(2 * DRAWS):
            how = "at random" if draw < DRAWS else "mostly splits"
            chosen = (
                random.sample(results, 100) if draw < DRAWS else mostly_splits(results, 100, random)
            )
            labels = {each.test_case_id: people[number[each.test_case_id]] for each in chosen}
            if (rule := calibrate(results, labels).best_rule) is None:
                continue
            rest = [n for id, n in number.items() if id not in labels]
            verdicts, calls = zip(*(applied(rule, results[n]) for n in rest), strict=True)
            weights = None if draw < DRAWS else as_in_the_run(results, rest)
            did = errors(verdicts, [people[n] for n in rest], weights)
            gaps = rule.false_pass_rate - did[0], rule.false_fail_rate - did[1]
            found[how].append((fmean(did), fmean(calls), *gaps))
            if draw < RUN_FOR_REAL:
                cascade = {"strategy": "cascade", "margin": rule.margin} if rule.judges[1:] else {}
                real = replay(
                    answers, names, rule.threshold, ask=rule.judges, numbers=rest, **cascade
                )
                assert tuple(each.final_pass for each in real) == verdicts
                assert tuple(each.record.requests for each in real) == calls
                found["run anew"].append(found[how][-1])
    print(
        "\none judge {:.1%}, untuned panel {:.1%}".format(*map(fmean, zip(*untuned, strict=True)))
    )
    means = {how: [*map(fmean, zip(*draws, strict=True))] for how, draws in found.items()}
    for how, (error, calls, false_passes, false_fails) in means.items():
        print(
            f"{how}, {len(found[how])} rules: error {error:.1%}, {calls:.2f} calls; reported less "
            f"real: false passes {false_passes:+.1%}, false fails {false_fails:+.1%}"
        )
    single_gaps = [abs(gap) for _, _, *gaps in found["at random"] for gap in gaps]
    print(f"a single reported rate is off by {fmean(single_gaps):.1%} on average")
    assert means["at random"][0] <= 0.315
    for _, calls, *gaps in (means["at random"], means["mostly splits"]):
        assert calls <= 2
        assert max(map(abs, gaps)) <= 0.02


def test_the_manuals_example_is_what_calibrate_prints():
    """The example has HANNA's stories, judged for how engaging they are, and 100 random labels."""
    answers = scored_by_every_judge(stories()["EG"])
    results = replay(answers, STORY_JUDGES, 0.6)
    chosen = Random(0).sample(range(len(answers)), 100)
    output = printed(results, {results[n].test_case_id: answers[n][1] for n in chosen})
    print(output)

    page = (ROOT / "docs/how-to/checking-the-judge.md").read_text("utf-8")
    (example,) = re.findall(r"^```text\n(.*?)^```", page, re.S | re.M)
    assert example in output
    assert f"{len(answers):,} stories" in page


def test_a_comparison_in_peoples_eyes():
    random, found = Random(0), {"the judge": [], "people": []}
    for systems in stories().values():
        runs = []
        for system, prompts in systems.items():
            # Three of ChatGPT's replies could not be read, and count as its lowest score.
            answers = [([max(scores[0], 1)], person) for scores, person in prompts.values()]
            results = replay(answers, STORY_JUDGES[:1], 0.6, output=f"A story by {system}.")
            records = (each.record for each in results)
            labels = [
                Label(record.id, person, fingerprint=record.fingerprint)
                for record, (_, person) in zip(records, answers, strict=True)
            ]
            runs.append((results, labels))
        for (before, old), (after, new) in combinations(runs, 2):
            truth = fmean(b.passed - a.passed for a, b in zip(old, new, strict=True))
            for _ in range(5):
                chosen = [run[n] for n in random.sample(range(96), 30) for run in (old, new)]
                both = compare_results(before, after, labels=Labels(chosen))
                assert both.people.labelled == 30
                for who, (low, high) in zip(
                    found, (both.interval, both.people.interval), strict=True
                ):
                    opposite = (truth < 0 < low) or (high < 0 < truth)
                    found[who].append((low <= truth <= high, high - low, opposite))
    for who, draws in found.items():
        covers, width, opposite = map(fmean, zip(*draws, strict=True))
        print(f"\n{who}: covers {covers:.1%}, width {width:.3f}, says the opposite {opposite:.1%}")
    assert covers >= 0.93
    assert width <= 0.388
    assert opposite <= 0.01
