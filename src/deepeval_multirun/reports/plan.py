"""What a stopping rule will cost and decide, before anything is spent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from deepeval_multirun.core.text import plural
from deepeval_multirun.stats.exact import forecast
from deepeval_multirun.stats.rules import Outcome, Rule


def plan_lines(rule: Rule, rates: Sequence[float], cases: int) -> Iterator[str]:
    yield f"To pass, a case needs {rule.describe()} calls. The suite has {plural(cases, 'case')}."
    yield ""
    columns = [
        "True rate",
        "Pass",
        "Fail",
        "Inconclusive",
        "Calls/case",
        "Suite green",
        "Suite calls",
    ]
    widths = [max(len(column), 8) for column in columns]
    rows = [columns]
    for rate in rates:
        ending = forecast(rule, rate)
        rows.append(
            [
                f"{rate * 100:g}%",
                *(f"{ending.chances[outcome]:.2%}" for outcome in Outcome),
                f"{ending.mean_trials:.2f}",
                f"{min(1.0, ending.chances[Outcome.PASS]) ** cases:.2%}",
                f"{ending.mean_trials * cases:,.0f}",
            ]
        )
    yield from (" ".join(map(str.rjust, row, widths)) for row in rows)
    yield ""
    yield "Exact, for independent calls. A call is one vote, run or sample; one vote can"
    yield "take several judge requests. The suite's figures put every case at that rate."
