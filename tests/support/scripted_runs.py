"""Six pytest runs of one suite, with a scripted application and a simulated judge."""

import re
from collections import Counter
from pathlib import Path

SCRIPTS = {
    "wavered_earlier": "pwpppb",
    "wavered_last": "ppppwb",
    "mended": "ppbbpp",
    "mended_at_once": "ppppbp",
    "broke_again": "pbpppc",
    "wavers": "pwppwp",
    "slips": "pspsps",
    "known": "bbbbbb",
    "fine": "pppppp",
}
"""A letter for each run.

p: The answer is right, and the judge passes it.
w: The answer is right, but three of the judge's first five votes fail it.
s: The first answer is wrong, and any further ones are right.
b, c: The answer is wrong, in one of two ways.
"""

SUITE = """
import json, uuid, pytest
from pathlib import Path
from deepeval import assert_test
from deepeval.test_case import LLMTestCase
from tests.support.judges import Params, geval
from tests.support.scripted_runs import SCRIPTS

def answer(name):
    run, varies = json.loads(Path("run.json").read_text())
    letter, asked = SCRIPTS[name][run], Path(f"asked-{name}-{run}")
    is_wrong = letter in "bc" or (letter == "s" and not asked.exists())
    asked.touch()
    text = f"wrong-answer {letter}" if is_wrong else "A right answer"
    return f"{text}, {uuid.uuid4()}" if varies else text

@pytest.mark.parametrize("name", SCRIPTS)
def test_it(name):
    case = LLMTestCase(name=name, input=f"about-{name}?", actual_output=answer(name))
    assert_test(case, [geval(), geval(name="Tone", evaluation_params=[Params.ACTUAL_OUTPUT])])
"""


def _judge(run):
    votes = Counter()

    def score(prompt):
        if "about-" not in prompt:  # Tone is not shown the question, and always passes.
            return 0.9
        name = re.search(r"about-(\w+)", prompt)[1]
        votes[name] += 1
        if SCRIPTS[name][run] == "w" and votes[name] <= 3:
            return 0.4
        return 0.1 if "wrong-answer" in prompt else 0.9

    return score


def run_all(run_pytest, server, *, confirm, varies):
    """Writes run1.jsonl to run6.jsonl. With `varies`, no two answers are worded alike."""
    Path("test_it.py").write_text(SUITE, "utf-8")
    flags = ["--multirun", "--multirun-confirm"] if confirm else ["--multirun"]
    for run in range(6):
        Path("run.json").write_text(f"[{run}, {int(varies)}]", "utf-8")
        server.score = _judge(run)
        baseline = "--multirun-baseline=base.json" if run else "--multirun-save-baseline=base.json"
        run_pytest(*flags, *[baseline] * confirm, f"--multirun-results=run{run + 1}.jsonl")
