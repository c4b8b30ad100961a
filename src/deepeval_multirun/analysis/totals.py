"""Adds up a run's cases and its spending, for the reports, the history and `ResultsAnalyzer`.

The keys of both dicts are public, since `calculate_overall_stats` returns them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from deepeval_multirun.records import Record, total_cost
from deepeval_multirun.stats.intervals import wilson_interval


def count_cases(records: Sequence[Record]) -> dict[str, Any]:
    """Counts the cases by how they ended. The rates are over the cases that have a verdict."""
    decided = [record for record in records if record.outcome]
    passed = sum(record.passed for record in decided)
    confident = sum(record.confident for record in decided)
    skipped = sum(record.skipped for record in records if not record.outcome)
    return {
        "total_cases": len(records),
        "passed_cases": passed,
        "failed_cases": len(decided) - passed,
        "error_cases": len(records) - len(decided) - skipped,
        "skipped_cases": skipped,
        "settled_cases": sum(record.settled for record in decided),
        "high_confidence_cases": confident,
        "low_confidence_cases": len(decided) - confident,
        "overall_pass_rate": passed / len(decided) if decided else 0.0,
        "pass_rate_interval": wilson_interval(passed, len(decided)) if decided else None,
        "confidence_rate": confident / len(decided) if decided else 0.0,
    }


def total_spending(records: Sequence[Record]) -> dict[str, Any]:
    """Adds up the requests to judges, what they cost, and what the cache saved."""
    trials = [trial for record in records for series in record.series for trial in series.trials]
    return {
        "total_requests": sum(trial.requests for trial in trials),
        "total_cost": total_cost(trials),
        # If any request has no price, the total cost is only a lower bound.
        "unpriced_requests": sum(trial.unpriced_requests for trial in trials),
        "total_cached": sum(trial.cached for trial in trials),
        "total_saved": sum(trial.saved or 0.0 for trial in trials),
    }
