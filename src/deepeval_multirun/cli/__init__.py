"""Defines the `deepeval-multirun` program, with one module for each of its commands.

A command reads its files, has `analysis/` or `gate/` do the work, and prints what `reports/` words.
It exits with 1 on a regression, and with 2 on bad input. Typer builds the `--help` text from each
command's docstring and the annotations of its parameters, so users read those.
"""

import typer

from deepeval_multirun.cli import (
    calibrate,
    compare_judges,
    diff,
    gate,
    history,
    plan,
    report,
    save_baseline,
)

app = typer.Typer(
    help="""Review, gate and compare stored LLM test results, and plan what a run will cost.

    Use gate in CI, to ask "did this change break anything?". It checks results against a committed
    baseline, names the cases that broke, and rarely fails an unchanged suite.

    Use diff at your desk, to ask "which of these two is better?". It compares two runs, such as
    two prompts, and says how large the change is in either direction.

    Use compare-judges to ask "is the new judge as good?", on outputs that both have judged.
    """,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(report.report)
app.command()(gate.gate)
app.command("compare", hidden=True)(gate.gate)
app.command("save-baseline")(save_baseline.save_baseline)
app.command()(diff.diff)
app.command()(calibrate.calibrate)
app.command("compare-judges")(compare_judges.compare_judges)
app.command()(history.history)
app.command()(plan.plan)
