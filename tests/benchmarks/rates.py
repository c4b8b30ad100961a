"""The true pass rates of a real application: GPT-4's on CRUXEval's tasks, from eval-arena."""

import csv

from tests.support.programs import ROOT

# Each task's rate under the better prompt, and under the worse.
with (ROOT / "tests/samples/application-passes.csv").open(encoding="utf-8") as file:
    TASKS = [
        (int(row["gpt-4-0613+cot"]) / 10, int(row["gpt-4-0613"]) / 10)
        for row in csv.DictReader(file)
    ]
