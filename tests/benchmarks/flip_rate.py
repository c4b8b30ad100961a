"""Draws docs/flip-rate.png: `python -m tests.benchmarks.flip_rate`."""

import csv

from deepeval_multirun.stats.forecast import forecast
from deepeval_multirun.stats.rules import Adaptive, Early, Fixed, Outcome
from tests.support.programs import ROOT


def votes_and_flips(rule, contested_only=False):
    """The mean votes per case, and the chance that two evaluations of a case disagree."""
    with (ROOT / "tests/samples/judge-noise.csv").open(encoding="utf-8") as file:
        rows = [(float(row["pass_probability"]), int(row["cases"])) for row in csv.DictReader(file)]
    rows = [(rate, cases) for rate, cases in rows if 0 < rate < 1 or not contested_only]
    votes = flips = 0.0
    for rate, cases in rows:
        ending = forecast(rule, rate)
        passing = ending.chances[Outcome.PASS]
        votes += cases * ending.mean_trials
        flips += cases * 2 * passing * (1 - passing)
    total = sum(cases for _, cases in rows)
    return votes / total, flips / total


def draw():
    from matplotlib import pyplot, ticker

    sizes = (1, 3, 5, 7, 11, 15)
    strategies = {
        "fixed": ("o", [Fixed(limit=n, needed=n // 2 + 1) for n in sizes]),
        "early": ("s", [Early(limit=n, needed=n // 2 + 1) for n in sizes[1:]]),
        "adaptive": ("D", [Adaptive(limit=n) for n in (7, 11, 21)]),
    }
    figure, axes = pyplot.subplots(figsize=(7, 3.6), layout="constrained")
    for name, (marker, rules) in strategies.items():
        points = [votes_and_flips(rule) for rule in rules]
        (line,) = axes.plot(*zip(*points, strict=True), marker=marker, label=name)
        for rule, (votes, flips) in zip(rules, points, strict=True):
            contested = "{:5.2f} votes {:6.2%} flips".format(*votes_and_flips(rule, True))
            print(
                f"{name:9} {rule.describe():26} {votes:5.2f} votes {flips:6.2%} flips;"
                f" contested cases: {contested}"
            )
            offset = (-18, -4) if name == "adaptive" else (4, 5)
            label = {"xytext": offset, "textcoords": "offset points", "color": line.get_color()}
            axes.annotate(rule.limit, (votes, flips), fontsize=8, **label)
    axes.set(xlabel="Mean votes per case (labels: the most allowed)", ylabel="Flip rate")
    axes.set(title="How often two evaluations of a case disagree", xlim=0, ylim=(0, 0.03))
    axes.yaxis.set_major_formatter(ticker.PercentFormatter(1, decimals=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    figure.savefig(ROOT / "docs/flip-rate.png", dpi=110)


if __name__ == "__main__":
    draw()
