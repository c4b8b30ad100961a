"""Real judges' recorded scores, replayed through real GEval: `pytest -m benchmark -s`."""

import csv
import re

import pytest

from deepeval_multirun import MultiRunEvaluator, recording
from deepeval_multirun.analysis.panel import panel_figures
from tests.support.judges import NamedJudge, case, geval
from tests.support.programs import ROOT

pytestmark = pytest.mark.benchmark

PANEL = "gpt-4o", "claude-sonnet", "gemini-flash"
VOTES = [f"vote{number}" for number in range(1, 6)]


@pytest.fixture(autouse=True)
def _as_in_a_script(monkeypatch):
    monkeypatch.setattr(recording, "_running", [])


def rows(name):
    with (ROOT / "tests/samples" / name).open(encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if row.get("judge") != "llama-8b"]


class Replayed(NamedJudge):
    """Gives each answer's recorded scores of 1 to 5 in turn, doubled to fit GEval's scale."""

    def __init__(self, name, scores):
        super().__init__(name)
        self.recorded = [iter(each) for each in scores]

    async def a_generate(self, prompt, schema):
        score = next(self.recorded[int(re.search(r"question-(\d+)", prompt)[1])])
        return schema(score=2 * float(score), reason="replayed")


def replay(label, people, judges, votes=1):
    """The answers, and the % that were wrong, of low confidence, and flagged among the wrong."""
    evaluator = MultiRunEvaluator(votes * len(judges), judges=judges)
    batch = [case(number) for number in range(len(people))]
    results = evaluator.evaluate(batch, [geval(judges[0], threshold=0.8)])
    wrong = [r for r, mean in zip(results, people, strict=True) if r.final_pass != (mean >= 3.5)]
    low, flagged = (
        sum(each.confidence_level.value == "low" for each in some) for some in (results, wrong)
    )
    shares = len(wrong) / len(results), low / len(results), flagged / len(wrong)
    figures = len(results), *(round(100 * share, 1) for share in shares)
    panel = panel_figures(result.record for result in results)
    print(f"\n{label}: {figures}", f"alpha {panel.agreement:.2f}" if panel else "")
    return figures


def repeats(temperature):
    return [
        row
        for row in rows("judge-repeats.csv")
        if row["temperature"] == temperature and all(row[vote] for vote in VOTES)
    ]


def test_asking_one_judge_again():
    def asked(label, chosen, votes):
        judge = Replayed("replayed", [[row[vote] for vote in VOTES] for row in chosen])
        return replay(label, [float(row["people"]) for row in chosen], [judge], votes)

    assert asked("one vote, temperature 0", repeats("0.0"), 1)[:2] == (487, 21.4)
    assert asked("five votes, temperature 0", repeats("0.0"), 5) == (487, 20.9, 0.4, 1.0)
    assert asked("five votes, temperature 1", repeats("1.0"), 5) == (483, 21.5, 4.1, 9.6)


def test_a_panel_on_the_repeated_answers():
    cold = (row for row in rows("judge-repeats.csv") if row["temperature"] == "0.0")
    first = {(row["item"], row["judge"]): row for row in cold if row["vote1"]}
    items = sorted({item for item, _ in first if all((item, name) in first for name in PANEL)})
    judges = [Replayed(name, [[first[item, name]["vote1"]] for item in items]) for name in PANEL]
    people = [float(first[item, PANEL[0]]["people"]) for item in items]
    assert replay("a panel of three", people, judges) == (90, 15.6, 21.1, 21.4)


def test_a_panel_against_each_of_its_judges():
    answers = [row for row in rows("judges-and-people.csv") if all(row[name] for name in PANEL)]
    people = [float(row["people"]) for row in answers]

    def judge(name):
        return Replayed(name, [[row[name]] for row in answers])

    alone = sorted(replay(name, people, [judge(name)])[1] for name in PANEL)
    assert (alone[0], alone[-1]) == (25.4, 25.9)
    assert replay("a panel of three", people, list(map(judge, PANEL))) == (978, 23.9, 22.1, 35.9)
