"""How often `calibrate` holds the truth, beside ppi-python: `pytest -m benchmark -s`."""

from functools import cache
from random import Random
from statistics import fmean

import pytest

from deepeval_multirun import calibrate
from deepeval_multirun.analysis.judged_outputs import count_strata, match_with_labels
from deepeval_multirun.stats.strata import ConfusionMatrix, estimate_figure, estimate_pass_rate
from deepeval_multirun.storage.labels import Labels
from tests.support.people import at_random, labels_of, mostly_splits, real_panel, simulated_panel

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(1800)]

DRAWS = 1_000
JUDGES = {
    "real panel": cache(real_panel),
    "simulated, right on 98%": cache(lambda: simulated_panel(0.98)),
    "simulated, right on 80%, five votes": cache(lambda: simulated_panel(0.8, 0.85, votes=5)),
    "simulated, only too lenient": cache(lambda: lenient(*simulated_panel(1.0))),
    "simulated coin": cache(lambda: simulated_panel(0.5)),
}


def lenient(results, people):
    """People fail one in eight of the cases that they passed above. No error offsets another."""
    random = Random(0)
    return results, {id: passed and random.random() > 1 / 8 for id, passed in people.items()}


def figures(rows, labels):
    """The three intervals of `calibrate`, without the rest of its work."""
    kinds = [
        *count_strata((r.kind, r.kind.verdict, labels.get(r.record.id)) for r in rows).values()
    ]
    errors = ConfusionMatrix.false_pass_rate, ConfusionMatrix.false_fail_rate
    return estimate_pass_rate(kinds)[1], *(
        estimate_figure(kinds, figure)[1] or (0, 1) for figure in errors
    )


def ppi_interval(results, labels):
    import numpy as np
    from ppi_py import ppi_mean_ci

    shares = {each.test_case_id: each.record.series[0] for each in results}
    shares = {id: votes.k / votes.n for id, votes in shares.items()}
    low, high = ppi_mean_ci(
        np.array([float(said) for said in labels.values()]),
        np.array([shares[id] for id in labels]),
        np.array([share for id, share in shares.items() if id not in labels]),
        alpha=0.05,
    )
    return low.item(), high.item()


def measured(intervals, truth):
    return fmean(lo <= truth <= hi for lo, hi in intervals), fmean(hi - lo for lo, hi in intervals)


@pytest.mark.parametrize("choose", [at_random, mostly_splits])
@pytest.mark.parametrize("count", [30, 100])
@pytest.mark.parametrize("judge", JUDGES)
def test_coverage_and_width(judge, count, choose):
    results, people = JUDGES[judge]()
    truth, random = calibrate(results, people), Random(0)
    draws = [labels_of(choose(results, count, random), people) for _ in range(DRAWS)]
    rows = match_with_labels([each.record for each in results], Labels(), None).outputs
    intervals, of_false_passes, of_false_fails = zip(
        *(figures(rows, x) for x in draws), strict=True
    )
    first = calibrate(results, draws[0])
    assert first.interval == pytest.approx(intervals[0])
    assert first.false_fail_interval == pytest.approx(of_false_fails[0])

    covers, width = measured(intervals, truth.pass_rate)
    false_passes, _ = measured(of_false_passes, truth.false_pass_rate)
    false_fails, _ = measured(of_false_fails, truth.false_fail_rate)
    print(
        f"\n{judge}, {count} labels {choose.__name__}: covers {covers:.1%}, width {width:.3f}; "
        f"false passes covered {false_passes:.1%}, false fails {false_fails:.1%}"
    )
    assert covers >= 0.93
    assert min(false_passes, false_fails) >= 0.9
    if choose is at_random:  # As ppi-python assumes.
        ppi_covers, ppi_width = measured([ppi_interval(results, x) for x in draws], truth.pass_rate)
        print(f"  ppi-python: covers {ppi_covers:.1%}, width {ppi_width:.3f}")
        assert ppi_covers < 0.93 or width <= ppi_width
