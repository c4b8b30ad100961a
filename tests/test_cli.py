"""The `report`, `gate` and `plan` commands, from results files to output and exit code."""

import json
import sys
from pathlib import Path

import pytest
from scipy import stats
from typer.testing import CliRunner

from deepeval_multirun import save_baseline, save_results
from deepeval_multirun.cli import app
from tests.support.programs import run, script
from tests.support.records import counted, voted


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.fixture(autouse=True)
def _files():
    good = [counted("rate", 20, 20), voted("vote", [1, 1, 1, 0, 0])]
    save_baseline(good, "base.json")
    save_results(good, "good.jsonl")
    save_results([counted("rate", 3, 20), good[1]], "bad.jsonl")


def test_report_in_every_form():
    assert 'vote ("A question?"): GEval 3 of 5' in command("report good.jsonl").output
    assert command("report good.jsonl -f Markdown").output.startswith(
        "## LLM tests GREEN: 2 passed"
    )
    assert (
        json.loads(command("report good.jsonl --format json").output)["totals"]["passed_cases"] == 2
    )
    assert command("report bad.jsonl -o out/page.html --baseline base.json").exit_code == 1
    assert "RED: 1 broken" in Path("out/page.html").read_text("utf-8")


def test_compare():
    assert command("compare base.json good.jsonl").exit_code == 0
    regressed = command("compare base.json bad.jsonl")
    assert regressed.exit_code == 1
    assert "Broken: rate\n  3 of 20 passed, against 20 of 20 in the baseline." in regressed.output


def test_compare_is_not_green_when_nothing_was_compared():
    save_results([counted("another", 20, 20)], "other.jsonl")
    shown = command("compare base.json other.jsonl")
    assert (shown.exit_code, shown.output.startswith("RED")) == (2, True)
    assert "nothing was compared" in shown.output


def test_compare_takes_the_users_word_for_a_deterministic_application():
    save_baseline([voted("vote", [1] * 5)], "base.json")
    save_results([voted("vote", [0] * 5, text="Another answer.")], "new.jsonl")
    unlucky = command("compare base.json new.jsonl")
    assert (unlucky.exit_code, "though it passed in the baseline" in unlucky.output) == (0, True)
    assert command("compare base.json new.jsonl --deterministic").exit_code == 1


def test_a_torn_line_is_one_plain_warning():
    with Path("good.jsonl").open("a", encoding="utf-8") as file:
        file.write('{"version": 1, "id"')
    shown = command("report good.jsonl")
    assert (shown.exit_code, "Warning: Skipped line 5" in shown.output) == (0, True)


def test_plan_is_exact():
    passing = stats.binom.sf(3, 5, 0.9)
    shown = command("plan --pass-threshold 4 --cases 10 --rate 0.9").output.splitlines()[3].split()
    assert shown == [
        "90%",
        f"{passing:.2%}",
        f"{1 - passing:.2%}",
        "0.00%",
        "5.00",
        f"{passing**10:.2%}",
        "50",
    ]
    assert "35.85%" in command("plan --n-samples 20 --rate 0.95").output
    assert "24.00" in command("plan --max-samples 200 --rate 1").output


@pytest.mark.parametrize(
    "line",
    [
        "report missing.jsonl",
        "report base.json",
        "report good.jsonl -f pdf",
        "report good.jsonl -o good.jsonl",
        "report good.jsonl -o base.json/page.html",
        "compare missing.json good.jsonl",
        "compare good.jsonl base.json",
        "compare base.json good.jsonl --alpha 5",
        "plan --num-runs 3 --pass-threshold 4",
        "plan --num-runs 3 --threshold 0.8",
        "plan --rate 90",
    ],
)
def test_bad_input_exits_with_2_and_one_line(line):
    refused = command(line)
    assert refused.exit_code == 2
    assert refused.output.startswith("Error: ")
    assert refused.output.count("\n") == 1


def test_the_installed_command_does_not_import_deepeval():
    done = run(
        sys.executable, "-X", "importtime", script("deepeval-multirun"), "report", "good.jsonl"
    )
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert (done.returncode, "typer" in imported, "deepeval" in imported) == (0, True, False)
