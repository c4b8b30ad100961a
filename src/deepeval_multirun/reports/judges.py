"""Words the comparison of two judges, for the terminal and for `templates/judges.html`.

`analysis/judges.py` makes the comparison.
"""

from __future__ import annotations

from collections.abc import Iterator

from deepeval_multirun.analysis.judges import MIN_DISAGREEMENTS, JudgeComparison, JudgeSummary
from deepeval_multirun.core.text import dollars, list_first_few, plural
from deepeval_multirun.reports.calibration import percent
from deepeval_multirun.reports.terminal import Line, Row, Terminal

_COLOURS = {"BETTER": "green", "WORSE": "red", "INCONCLUSIVE": "yellow"}
_MAX_IDS = 10


def terminal_lines(comparison: JudgeComparison, terminal: Terminal) -> Iterator[Line]:
    yield Line(
        terminal.safe_line(headline(comparison), 2_000), _COLOURS.get(comparison.verdict or "")
    )
    yield Line(advice(comparison))
    yield Line()
    header, *rows = table(comparison)
    yield from terminal.table([Row(header), None, *map(Row, rows)])
    yield Line()
    for title, ids in (("Now pass", comparison.now_pass), ("Now fail", comparison.now_fail)):
        if ids:
            yield Line(
                terminal.safe_line(
                    f"{title} ({len(ids):,}): {list_first_few(ids, _MAX_IDS)}", 4_000
                )
            )
    for note in comparison.notes:
        yield Line(terminal.safe_line(note, 2_000), "yellow")


def headline(comparison: JudgeComparison) -> str:
    """Says how often the judges agree, which is stricter, which is right, and what each costs."""
    opening = f"{comparison.verdict}: the judges" if comparison.verdict else "The judges"
    agreeing = comparison.outputs - len(comparison.now_pass) - len(comparison.now_fail)
    agreement = f"agree on {agreeing:,} of {plural(comparison.outputs, 'output')}"
    if comparison.undecided:
        agreement += f", and {comparison.undecided:,} more had no verdict"
    clauses = [
        _strictness_clause(comparison),
        _accuracy_clause(comparison),
        _price_clause(comparison),
    ]
    differences = _join_with_and([clause for clause in clauses if clause])
    return f"{opening} {agreement}; the new one {differences}."


def _join_with_and(clauses: list[str]) -> str:
    """Returns "a", "a and b" or "a, b, and c"."""
    if len(clauses) <= 2:
        return " and ".join(clauses)
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}"


def _strictness_clause(comparison: JudgeComparison) -> str | None:
    now_fail, now_pass = len(comparison.now_fail), len(comparison.now_pass)
    if now_fail > now_pass:
        return "is stricter"
    if now_fail < now_pass:
        return "is more lenient"
    return "is as strict" if now_fail else None


def _accuracy_clause(comparison: JudgeComparison) -> str | None:
    labelled = comparison.before_right + comparison.after_right
    if not labelled:
        return None
    return f"is right on {comparison.after_right:,} of {plural(labelled, 'labelled disagreement')}"


def _price_clause(comparison: JudgeComparison) -> str:
    """Compares the judges in dollars, or in requests if either has no known price."""
    before, after = comparison.before, comparison.after
    if before.cost is None or after.cost is None:
        old, new = f"{before.requests:.3g}", f"{after.requests:.3g}"
        price = f"takes {new} request{'' if new == '1' else 's'} an output"
    else:
        old, new = dollars(before.cost), dollars(after.cost)
        price = f"costs {new} an output"
    return f"{price}, like the old one" if old == new else f"{price} against {old}"


def advice(comparison: JudgeComparison) -> str:
    """Says what the comparison's verdict means, or how to get one."""
    differing = len(comparison.now_pass) + len(comparison.now_fail)
    unlabelled = differing - comparison.before_right - comparison.after_right
    if not differing and comparison.undecided:
        return (
            "They agree wherever both gave a verdict. Find out why a judge gave none on "
            f"{plural(comparison.undecided, 'output')} before you take the two to be as good."
        )
    if not differing:
        return "On these outputs the new judge is as good as the old, and makes the same mistakes."
    if differing < MIN_DISAGREEMENTS:
        return (
            f"They differ on only {differing}, and it takes {MIN_DISAGREEMENTS} labelled "
            "disagreements to rule out chance. Read those, or compare on more outputs."
        )
    if comparison.verdict is None:
        return (
            f"To learn which is right, label the {plural(differing, 'output')} on which they "
            "differ, and give the labels with --labels."
        )
    if comparison.verdict == "INCONCLUSIVE":
        if unlabelled:
            remedy = f"Label more of the {plural(unlabelled, 'disagreement')} without a label"
        else:
            remedy = "Every disagreement has a label, so it would take outputs of more cases"
        return f"This gap could be chance, which does not show that the two are as good. {remedy}."
    winner = "new" if comparison.verdict == "BETTER" else "old"
    text = (
        f"People side with the {winner} judge too often for chance (p = {comparison.pvalue:.2g})."
    )
    if unlabelled:
        text += (
            " If the labels come from comparing another pair of judges, they are no fair sample: "
            f"label the other {plural(unlabelled, 'disagreement')} first."
        )
    return text


def table(comparison: JudgeComparison) -> list[list[str]]:
    """Returns a header row, and then a row for each figure, with the old and the new judge's."""
    has_labels = bool(comparison.labelled)
    old = _judge_column(comparison.before, has_labels=has_labels)
    new = _judge_column(comparison.after, has_labels=has_labels)
    header = [list_first_few(comparison.metrics), "Old", "New"]
    return [header, *([title, old[title], new[title]] for title in old)]


def _judge_column(judge: JudgeSummary, *, has_labels: bool) -> dict[str, str]:
    """Returns one judge's cells, by the title of their row."""
    cells = {"Judge": judge.name or "unknown", "Passes": percent(judge.pass_rate)}
    if has_labels:
        cells["Wrong, by the labels"] = percent(judge.error_rate, judge.error_interval)
        cells["False passes"] = percent(judge.false_pass_rate, judge.false_pass_interval)
        cells["False fails"] = percent(judge.false_fail_rate, judge.false_fail_interval)
    cells["Split votes"] = percent(judge.split_rate)
    cells["Requests an output"] = f"{judge.requests:.3g}"
    cells["Cost an output"] = dollars(judge.cost)
    return cells
