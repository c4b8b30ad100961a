"""Judged cases beside people's verdicts: real ones from the samples, and simulated ones."""

import csv
from collections import defaultdict
from random import Random

from tests.support.programs import ROOT
from tests.support.records import voted

PANEL = ["gpt-4o", "claude-sonnet", "gemini-flash"]


def real_panel():
    """A vote passes at 4 of 5 or more, and people at 3.5. The scores move so that 4 is 0.5."""
    with (ROOT / "tests/samples/judges-and-people.csv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file) if all(row[judge] for judge in PANEL)]
    moved = {1: 0.0, 2: 0.2, 3: 0.4, 4: 0.5, 5: 1.0}
    results = [
        voted(row["item"], [moved[int(row[judge])] for judge in PANEL], judges=PANEL)
        for row in rows
    ]
    return results, {row["item"]: float(row["people"]) >= 3.5 for row in rows}


def simulated_panel(right, people_pass=0.6, cases=500, votes=3, seed=0):
    """The judge leans people's way on a share `right` of cases, and 8% of its votes stray."""
    random, results, people = Random(seed), [], {}
    for number in range(cases):
        person = people[f"case {number}"] = random.random() < people_pass
        lean = person == (random.random() < right)
        scores = [0.9 if lean == (random.random() > 0.08) else 0.1 for _ in range(votes)]
        results.append(voted(f"case {number}", scores))
    return results, people


def at_random(results, count, random):
    return random.sample(results, count)


def mostly_splits(results, count, random):
    splits = [each for each in results if each.record.split]
    others = [each for each in results if not each.record.split]
    most = count * 7 // 10
    return random.sample(splits, most) + random.sample(others, count - most)


def labels_of(chosen, people):
    return {each.test_case_id: people[each.test_case_id] for each in chosen}


STORY_JUDGES = ["ChatGPT", "Beluga-13B", "OrcaPlatypus"]


def stories():
    """HANNA's: for each criterion and system, each prompt's scores of 1 to 5 and people's verdict.

    People pass a story at a mean of 3. A reply that could not be read scores under 1.
    """
    found = defaultdict(lambda: defaultdict(dict))
    with (ROOT / "tests/samples/stories.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            scores = [float(row[judge]) for judge in STORY_JUDGES]
            people = sum(float(row[f"rater{number}"]) for number in (1, 2, 3)) >= 9
            found[row["criterion"]][row["system"]][row["prompt"]] = scores, people
    return found
