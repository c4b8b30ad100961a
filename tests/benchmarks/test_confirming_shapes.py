"""Confirming in real pytest processes, on suites of each shape: `pytest -m benchmark -s`.

The application and the judge are simulated. It needs pytest-randomly, and takes up to an hour.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from deepeval_multirun import load_results
from tests.benchmarks.rates import TASKS
from tests.benchmarks.test_speed import shown
from tests.support.programs import ROOT

pytestmark = [pytest.mark.benchmark, pytest.mark.timeout(3 * 3600)]

CASES, BASELINES, UNCHANGED_RUNS, BROKEN_AT_ONCE = 50, 2, 8, 8
VOTING = {"all votes": [], "screened": ["--multirun-screen"]}

APPLICATION = """
import json, random, secrets
from pathlib import Path
from deepeval import assert_test
from deepeval.metrics import BaseMetric
from deepeval.test_case import LLMTestCase
from noise import WRONG_VOTES_IN_TEN

RATES = json.loads(Path("rates.json").read_text())

def answer(question):
    with open("calls", "a") as calls:
        calls.write(".")
    word = "good" if random.random() < RATES[question] else "bad"
    return LLMTestCase(input=question, actual_output=f"{word} {secrets.token_hex(4)}")

class SimulatedJudge(BaseMetric):
    threshold = 0.5

    def measure(self, case):
        raise NotImplementedError

    async def a_measure(self, case):
        is_wrong = secrets.randbelow(10) < WRONG_VOTES_IN_TEN
        self.success = case.actual_output.startswith("good") != is_wrong
        self.score = float(self.success)

    def is_successful(self):
        return self.success

def check(case):
    assert_test(case, [SimulatedJudge()])
"""
IN_THE_TEST = """
@pytest.mark.parametrize("question", RATES)
def test_it(question):
    check(answer(question))
"""
SHAPES = {
    "in the test": IN_THE_TEST,
    "at import": """
@pytest.mark.parametrize("case", [answer(question) for question in RATES])
def test_it(case):
    check(case)
""",
    "in a session fixture": """
@pytest.fixture(scope="session")
def answers():
    return {question: answer(question) for question in RATES}

@pytest.mark.parametrize("question", RATES)
def test_it(answers, question):
    check(answers[question])
""",
    "in setUpClass": """
class TestIt(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.answers = {question: answer(question) for question in RATES}

for each in RATES:
    setattr(TestIt, f"test_{each}", lambda self, question=each: check(self.answers[question]))
""",
    "behind a cache in memory": f"answer = functools.cache(answer)\n{IN_THE_TEST}",
    "with pytest-randomly": IN_THE_TEST,
    "as a loop in one test": """
def test_it():
    for question in RATES:
        check(answer(question))
""",
}
IMPORTS = "import functools, unittest, pytest\nfrom app import RATES, answer, check\n"


def run_pytest(folder, shape, rates, *more):
    """Gives the exit code, and the counts of rounds and of calls to the application."""
    (folder / "rates.json").write_text(json.dumps(rates), "utf-8")
    (folder / "calls").write_text("", "utf-8")
    flags = [
        "--multirun",
        "--multirun-confirm",
        "--multirun-baseline=base.json",
        *more,
        "--multirun-results=r.jsonl",
    ]
    flags += [] if "randomly" in shape else ["-p", "no:randomly"]
    paths = [str(ROOT / "tests/support/child"), os.environ.get("PYTHONPATH", "")]
    process = subprocess.run(
        [sys.executable, "-m", "pytest", *flags],
        cwd=folder,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode in (0, 1), process.stdout + process.stderr
    further_rounds = sum(line.startswith("Round ") for line in process.stdout.splitlines())
    return process.returncode, 1 + further_rounds, (folder / "calls").stat().st_size


def suite_with_a_baseline(name, shape, rates, wrong_votes_in_ten):
    """Writes a suite in a new folder, draws its baseline, and gives the folder."""
    (folder := Path(name).absolute()).mkdir()
    (folder / "noise.py").write_text(f"WRONG_VOTES_IN_TEN = {wrong_votes_in_ten}", "utf-8")
    (folder / "app.py").write_text(APPLICATION, "utf-8")
    (folder / "test_it.py").write_text(IMPORTS + SHAPES[shape], "utf-8")
    assert run_pytest(folder, shape, rates, "--multirun-update")[0] == 0
    return folder


def try_suite(folder, shape, rates, flags, rng):
    """Counts what happens in unchanged runs of a suite, and in one with broken cases."""
    seen = Counter()
    for _ in range(UNCHANGED_RUNS):
        red, rounds, calls = run_pytest(folder, shape, rates, *flags)
        seen.update(runs=1, red=red, rounds=rounds, calls=calls)
    # A case's standing rests on no other case of the run, so several are broken at a time.
    broken = rng.sample([name for name, rate in rates.items() if rate >= 0.9], BROKEN_AT_ONCE)
    run_pytest(folder, shape, rates | dict.fromkeys(broken, 0), *flags)
    results = load_results(folder / "r.jsonl")
    named = {each.record.input for each in results if each.standing == "BROKEN"}
    seen.update(broken=len(broken), named=len(named & set(broken)))
    return seen


def show(title, seen):
    runs = seen["runs"]
    print(
        f"\n{title}: {seen['red']} of {runs} unchanged runs red, {seen['named']} of "
        f"{seen['broken']} broken cases named; unchanged, {seen['rounds'] / runs:.1f} rounds and "
        f"{seen['calls'] / runs:.1f} calls",
        flush=True,
    )


def measure(shape):
    """The counts for suites of one shape, for each way of voting."""
    rng, seen = random.Random(shape), {voting: Counter() for voting in VOTING}
    for number in range(BASELINES):
        rates = {f"q{n}": task[0] for n, task in enumerate(rng.sample(TASKS, CASES))}
        folder = suite_with_a_baseline(f"{shape} {number}", shape, rates, wrong_votes_in_ten=1)
        for voting, flags in VOTING.items():
            seen[voting].update(try_suite(folder, shape, rates, flags, rng))
    for voting in VOTING:
        show(f"{shape}, {voting}", seen[voting])
    return seen


def test_suites_of_every_shape():
    pytest.importorskip("pytest_randomly")
    with ThreadPoolExecutor(os.cpu_count()) as threads:
        of_shapes = list(threads.map(measure, SHAPES))
    in_all = {voting: sum((each[voting] for each in of_shapes), Counter()) for voting in VOTING}
    for voting, seen in in_all.items():
        show(f"In all, {voting}", seen)
    assert all(seen["red"] / seen["runs"] <= 0.05 for seen in in_all.values())
    named = {voting: seen["named"] / seen["broken"] for voting, seen in in_all.items()}
    assert named["all votes"] >= 0.9
    # The exact rate is 89%, and the share among 112 cases has a standard error of three points.
    assert named["screened"] >= 0.8


def seconds_a_round_of_a_loop(cases, runs):
    """The median over runs in which the last case is broken. A steady judge fixes their rounds."""
    shape = "as a loop in one test"
    rates = {f"q{n}": 1 for n in range(cases)}
    folder = suite_with_a_baseline(f"loop of {cases}", shape, rates, wrong_votes_in_ten=0)

    def one_run():
        started = time.monotonic()
        red, rounds, _ = run_pytest(folder, shape, rates | {f"q{cases - 1}": 0})
        assert (red, rounds) == (1, 5)
        return (time.monotonic() - started) / rounds

    return statistics.median(one_run() for _ in range(runs))


def test_ten_times_the_cases_in_one_loop():
    # The ratio divides by the small gap between the two short runs, so those are repeated.
    start_up = seconds_a_round_of_a_loop(1, runs=5)
    small = seconds_a_round_of_a_loop(200, runs=5)
    large = seconds_a_round_of_a_loop(2_000, runs=1)
    ratio = (large - start_up) / (small - start_up)
    assert shown("time of a round beyond start-up, 2,000 / 200 cases", ratio) <= 13
