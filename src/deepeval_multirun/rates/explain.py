"""Writes the message for a rate that did not pass: what was seen, and what to do next."""

from __future__ import annotations

import math

from deepeval_multirun.core.secrets import redactor
from deepeval_multirun.core.text import one_line
from deepeval_multirun.records import Record
from deepeval_multirun.stats.forecast import forecast
from deepeval_multirun.stats.rules import Outcome, RateRule, Wilson


def explain_rate(record: Record, limit_name: str, max_reasons: int = 3) -> str:
    """Returns the message for a rate whose verdict is FAIL or INCONCLUSIVE.

    `limit_name` is the argument with which the user can allow more samples. The message quotes the
    reasons of up to `max_reasons` failed samples, and the last error.
    """
    (series,) = record.series
    rule = series.rule
    assert isinstance(rule, RateRule)
    assert series.interval
    assert series.outcome
    low, high = series.interval
    observed_rate = series.k / max(series.n, 1)
    failed = series.outcome is Outcome.FAIL
    position = "below" if failed else "on either side of"
    lines = [
        f"{one_line(record.id)}: {series.outcome.value}. {series.k} of {series.n} passed "
        f"({observed_rate:.0%}). The true rate is likely between {low:.1%} and {high:.1%}, "
        f"{position} the threshold of {rule.threshold:g}."
    ]
    if not failed:
        lines.append(_advice_if_inconclusive(rule, limit_name))
    redact = redactor()
    for reason in series.reasons(False)[:max_reasons]:
        lines.append(f"  Failed: {one_line(redact(reason))}")
    if series.errors:
        lines.append(f"  Error, not counted: {series.errors[-1]}")
    return "\n".join(lines)


def can_pass(rule: RateRule) -> bool:
    """Returns whether the rule allows enough samples to give PASS if every one of them passes."""
    return forecast(rule, 1.0).chances[Outcome.PASS] > 0


def _advice_if_inconclusive(rule: RateRule, limit_name: str) -> str:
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
    # If all of n samples pass, Wilson's lower bound is n / (n + z^2). This solves that for n.
    fewest = math.floor(rule.z**2 * rule.threshold / (1 - rule.threshold)) + 1
    return (
        f"{rule.limit} samples could never have passed: a threshold of {rule.threshold:g} needs at "
        f"least {fewest}. {suggestion}"
    )
