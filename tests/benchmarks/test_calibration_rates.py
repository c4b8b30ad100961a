"""How often `calibrate` holds the truth, beside ppi-python: `pytest -m benchmark -s`."""

from functools import cache
from random import Random
from statistics import fmean

import pytest

from deepeval_multirun import calibrate
from deepeval_multirun.analysis.calibration import calibrate_records
from deepeval_multirun.storage.labels import as_labels
from tests.support.people import at_random, labels_of, mostly_splits, real_panel, simulated_panel

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(1800)]

DRAWS = 1_000
JUDGES = {
    "real panel": cache(real_panel),
    "simulated, right on 98%": cache(lambda: simulated_panel(0.98)),
    "simulated, right on 80%, five votes": cache(lambda: simulated_panel(0.8, 0.85, votes=5)),
    "simulated coin": cache(lambda: simulated_panel(0.5)),
}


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
    records = [each.record for each in results]
    found = [calibrate_records(records, as_labels(labels)) for labels in draws]

    covers, width = measured([each.interval for each in found], truth.pass_rate)
    ppi_covers, ppi_width = measured([ppi_interval(results, x) for x in draws], truth.pass_rate)
    false_passes, _ = measured(
        [each.false_pass_interval or (0, 1) for each in found], truth.false_pass_rate
    )
    false_fails, _ = measured(
        [each.false_fail_interval or (0, 1) for each in found], truth.false_fail_rate
    )
    print(
        f"\n{judge}, {count} labels {choose.__name__}: covers {covers:.1%}, width {width:.3f}; "
        f"ppi-python {ppi_covers:.1%}, {ppi_width:.3f}; "
        f"false passes covered {false_passes:.1%}, false fails {false_fails:.1%}"
    )
    assert covers >= 0.93
    assert min(false_passes, false_fails) >= 0.9
    if (judge, count, choose) == ("real panel", 100, at_random):
        assert width < ppi_width
