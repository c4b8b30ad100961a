"""Says why a rate did not pass, and what to do next."""

from __future__ import annotations

import math

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.records import Record
from deepeval_multirun.stats.exact import forecast
from deepeval_multirun.stats.rules import Outcome, RateRule, Wilson


def explain(record: Record, limit_name: str, reasons: int = 3) -> str:
    """`limit_name` is the argument by which this caller allows more samples."""
    (series,) = record.series
    rule = series.rule
    assert isinstance(rule, RateRule)
    assert series.interval
    assert series.outcome
    low, high = series.interval
    failed = series.outcome is Outcome.FAIL
    lines = [
        f"{one_line(record.id)}: {series.outcome.value}. {series.k} of {series.n} passed "
        f"({series.k / max(series.n, 1):.0%}). The true rate is likely between {low:.1%} and "
        f"{high:.1%}, {'below' if failed else 'on either side of'} the threshold "
        f"of {rule.threshold:g}."
    ]
    if not failed:
        lines.append(_next_step(rule, limit_name))
    redact = redactor()
    lines += [f"  Failed: {one_line(redact(reason))}" for reason in series.reasons(False)[:reasons]]
    lines += [f"  Error, not counted: {error}" for error in series.errors[-1:]]
    return "\n".join(lines)


def can_pass(rule: RateRule) -> bool:
    return forecast(rule, 1.0).chances[Outcome.PASS] > 0


def _next_step(rule: RateRule, limit_name: str) -> str:
    if not isinstance(rule, Wilson):
        if not can_pass(rule):
            return f"{limit_name}={rule.limit} could never have passed this threshold: raise it."
        return (
            f"The rate is too near the threshold to tell with {limit_name}={rule.limit}. "
            "Raise it, lower the threshold, or improve the case."
        )
    suggestion = (
        f"Pass {limit_name}={max(200, 4 * rule.limit)} to sample until the answer is clear."
    )
    if can_pass(rule):
        return f"{rule.limit} samples are too few to tell. {suggestion}"
    fewest = math.floor(rule.z**2 * rule.threshold / (1 - rule.threshold)) + 1
    return (
        f"{rule.limit} samples could never have passed: a threshold of {rule.threshold:g} needs at "
        f"least {fewest}. {suggestion}"
    )
