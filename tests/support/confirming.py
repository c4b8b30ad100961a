"""A suite whose application follows a script, and what a run of it left behind."""

import json
from collections import Counter
from pathlib import Path

import pytest
from typer.testing import CliRunner

from deepeval_multirun import load_results
from deepeval_multirun.cli import app
from deepeval_multirun.errors import UnfinishedRunWarning
from tests.support.programs import ROOT

HEAD = '''
import json, os, uuid, pytest
from pathlib import Path
from deepeval import assert_test
from deepeval.test_case import LLMTestCase
from deepeval_multirun import multirun_assert_test
from tests.support.judges import SyncOnlyMetric

def answer(question):
    """By its script, whose last letter repeats. A capital is the same output every time."""
    with Path("calls").open("a") as calls:
        calls.write(question + " ")
    script = json.loads(os.environ["SCRIPTS"]).get(question, "p")
    letter = script[min(Path("calls").read_text().split().count(question), len(script)) - 1]
    if letter == "x":
        raise KeyError("the app")
    return letter if letter.isupper() else f"{letter} {uuid.uuid4()}"

METRIC = SyncOnlyMetric(lambda case: float(case.actual_output[0] in os.environ.get("GOOD", "pP")))

def case(question):
    return LLMTestCase(input=question, actual_output=answer(question))

each = pytest.mark.parametrize("question", os.environ.get("QUESTIONS", "a b c d").split())
'''
PLAIN = HEAD + "@each\ndef test_it(question): assert_test(case(question), [METRIC])\n"
SAVE, GATE = "--multirun-save-baseline=base.json", "--multirun-baseline=base.json"


def calls():
    """How often the application was asked each question."""
    return Counter(Path("calls").read_text("utf-8").split())


def standings():
    """Those of the cases, in the order of their ids."""
    results = sorted(load_results("r.jsonl"), key=lambda each: each.record.id)
    return [each.standing for each in results if not each.record.run]


def standings_of_a_run_cut_short():
    with pytest.warns(UnfinishedRunWarning):
        return standings()


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def scripted_runs(suite, monkeypatch):
    """Gives a function that runs `PLAIN`, or what replaces it, in this process and confirming."""

    def run(*flags, **scripts):
        monkeypatch.setenv("SCRIPTS", json.dumps(scripts))
        Path("calls").write_text("", "utf-8")
        common = "--multirun", "--multirun-confirm", "--multirun-results=r.jsonl", "-rx"
        return suite.runpytest(*common, "-o", f"pythonpath={ROOT}", *flags)

    suite.makepyfile(test_it=PLAIN)
    return run
