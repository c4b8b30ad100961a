"""Compares pass rates with a baseline, using the gate without confirming.

Run it with `python examples/regression_gate.py`. The application is simulated: each case passes at
a set rate, and no judge is called.
"""

import random
import tempfile
from pathlib import Path

from deepeval_multirun import check_regression, run_suite, save_baseline

rng = random.Random(0)


def run(true_rates):
    return run_suite(true_rates.items(), lambda rate: rng.random() < rate, n_samples=20)


today = {f"question {number}": 0.9 for number in range(50)}
changes = {
    "Nothing changed": today,
    "One case broke": today | {"question 7": 0.3},
    "All got a little worse": dict.fromkeys(today, 0.85),
}

print("A simulated application with 50 cases, each sampled 20 times.")
with tempfile.TemporaryDirectory() as folder:
    baseline = Path(folder) / "llm-baseline.json"  # In a real project, commit this file.
    save_baseline(run(today), baseline)
    for change, true_rates in changes.items():
        regressions = check_regression(run(true_rates), baseline)
        found = ", ".join(f"{case} (p = {pvalue:.1g})" for case, pvalue in regressions)
        print(f"{change}: {found or 'no regression'}")
