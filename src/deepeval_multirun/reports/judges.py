"""A comparison of two judges in words and a table, which the terminal and the page both show."""

from __future__ import annotations

from collections.abc import Iterator

from deepeval_multirun.analysis.judges import FEWEST_TO_TELL, JudgeComparison, JudgeSummary
from deepeval_multirun.core.text import dollars, plural, some_of
from deepeval_multirun.reports.calibration import percent
from deepeval_multirun.reports.terminal import Line, Row, Terminal

_COLOURS = {"BETTER": "green", "WORSE": "red", "INCONCLUSIVE": "yellow"}
_MOST_IDS = 10


def headline(found: JudgeComparison) -> str:
    """How often the two agree, which is stricter, who is right more often, and what each costs."""
    agreeing = found.outputs - len(found.now_pass) - len(found.now_fail)
    agreement = f"agree on {agreeing:,} of {plural(found.outputs, 'output')}"
    if found.undecided:
        agreement += f", and {found.undecided:,} more had no verdict"
    *traits, last = filter(None, (_strictness(found), _rightness(found), _price(found)))
    new_one = f"{', '.join(traits)}{',' * (len(traits) > 1)} and {last}" if traits else last
    opening = f"{found.verdict}: the judges" if found.verdict else "The judges"
    return f"{opening} {agreement}; the new one {new_one}."


def _strictness(found: JudgeComparison) -> str | None:
    if len(found.now_fail) == len(found.now_pass):
        return "is as strict" if found.now_fail else None
    return "is stricter" if len(found.now_fail) > len(found.now_pass) else "is more lenient"


def _rightness(found: JudgeComparison) -> str | None:
    if not (labelled := found.before_right + found.after_right):
        return None
    return f"is right on {found.after_right:,} of {plural(labelled, 'labelled disagreement')}"


def _price(found: JudgeComparison) -> str:
    before, after = found.before, found.after
    if before.cost is None or after.cost is None:
        old, new = f"{before.requests:.3g}", f"{after.requests:.3g}"
        price = f"takes {new} request{'' if new == '1' else 's'} an output"
    else:
        old, new = dollars(before.cost), dollars(after.cost)
        price = f"costs {new} an output"
    return f"{price}, like the old one" if old == new else f"{price} against {old}"


def advice(found: JudgeComparison) -> str:
    """What the verdict means, or how to get one."""
    differing = len(found.now_pass) + len(found.now_fail)
    unlabelled = differing - found.before_right - found.after_right
    if not differing and found.undecided:
        return (
            "They agree wherever both gave a verdict. Find out why a judge gave none on "
            f"{plural(found.undecided, 'output')} before you take the two to be as good."
        )
    if not differing:
        return "On these outputs the new judge is as good as the old, and makes the same mistakes."
    if differing < FEWEST_TO_TELL:
        return (
            f"They differ on only {differing}, and it takes {FEWEST_TO_TELL} labelled "
            "disagreements to rule out chance. Read those, or compare on more outputs."
        )
    if found.verdict is None:
        return (
            f"To learn which is right, label the {plural(differing, 'output')} on which they "
            "differ, and give the labels with --labels."
        )
    if found.verdict != "INCONCLUSIVE":
        judge = "new" if found.verdict == "BETTER" else "old"
        said = f"People side with the {judge} judge too often for chance (p = {found.pvalue:.2g})."
        caveat = (
            " If the labels come from comparing another pair of judges, they are no fair sample: "
            f"label the other {plural(unlabelled, 'disagreement')} first."
        )
        return said + caveat if unlabelled else said
    more = (
        f"Label more of the {plural(unlabelled, 'disagreement')} without a label"
        if unlabelled
        else "Every disagreement has a label, so it would take outputs of more cases"
    )
    return f"This gap could be chance, which does not show that the two are as good. {more}."


def table(found: JudgeComparison) -> list[list[str]]:
    """The first row is the head."""

    def cells(judge: JudgeSummary) -> dict[str, str]:
        errors = {
            "Wrong, by the labels": percent(judge.error_rate, judge.error_interval),
            "False passes": percent(judge.false_pass_rate, judge.false_pass_interval),
            "False fails": percent(judge.false_fail_rate, judge.false_fail_interval),
        }
        return {
            "Judge": judge.name or "unknown",
            "Passes": percent(judge.pass_rate),
            **(errors if found.labelled else {}),
            "Split votes": percent(judge.split_rate),
            "Requests an output": f"{judge.requests:.3g}",
            "Cost an output": dollars(judge.cost),
        }

    old, new = cells(found.before), cells(found.after)
    return [[some_of(found.metrics), "Old", "New"], *([row, old[row], new[row]] for row in old)]


def lines(found: JudgeComparison, terminal: Terminal) -> Iterator[Line]:
    yield Line(terminal.safe(headline(found), 2_000), _COLOURS.get(found.verdict or ""))
    yield Line(advice(found))
    yield Line()
    head, *rows = table(found)
    yield from terminal.table([Row(head), None, *map(Row, rows)])
    yield Line()
    for lead, ids in (("Now pass", found.now_pass), ("Now fail", found.now_fail)):
        if ids:
            yield Line(terminal.safe(f"{lead} ({len(ids):,}): {some_of(ids, _MOST_IDS)}", 4_000))
    yield from (Line(terminal.safe(note, 2_000), "yellow") for note in found.notes)
