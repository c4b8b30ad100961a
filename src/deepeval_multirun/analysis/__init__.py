"""Computes figures across cases and across runs. It reads finished records, and asks no judge.

The reports put these figures into words. By the command that they serve, the files are:

diff
    comparison.py        `compare_results`, which calls the next four in order
    moves.py             how each case's pass rates and scores moved
    effects.py           the change over all cases, and whether it is beyond chance
    labelled_effect.py   the same change according to people's labels
    caveats.py           what else differs between the runs, such as the judge

calibrate
    calibration.py       `calibrate`: the judge's error rates against people's labels
    judged_outputs.py    each output with the judge's verdict and people's
    thresholds.py        what the same scores would decide at other thresholds
    best_rule.py         the judges, threshold and margin that fit the labels best

compare-judges
    judges.py            `compare_judges`: which of two judges errs less
    shared_outputs.py    the outputs that both judges scored

history
    history.py           reads many runs, and follows each check through them
    check_history.py     whether a check broke, is flaky, always failed or was mended

report, and pytest's summary
    totals.py            counts of cases, requests and cost
    faults.py            the errors of a run, each listed once
    panel.py             what each judge of a panel did
    noise.py             how much of the variance is the application's, and how much the judge's
    rows.py              `to_rows` and the CSV

Python only
    analyzer.py          `ResultsAnalyzer`

Shared by several commands
    evidence.py          a run's cases, outputs and votes, without those that would bias a figure
    pairing.py           which check of one run is which of another; the gate uses it too
    label_matching.py    which label is about which output; voting uses it too
"""

from deepeval_multirun.analysis.analyzer import ResultsAnalyzer

__all__ = ["ResultsAnalyzer"]
