"""Reads what a scripted suite left behind: its application's calls, and its results."""

from collections import Counter
from pathlib import Path

from typer.testing import CliRunner

from deepeval_multirun import load_results
from deepeval_multirun.cli import app


def calls():
    """How often the application was asked each question."""
    return Counter(Path("calls").read_text("utf-8").split())


def standings():
    """Those of the cases, in the order of their ids."""
    results = sorted(load_results("r.jsonl"), key=lambda each: each.record.id)
    return [each.standing for each in results if not each.record.run]


def command(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)
