"""Which failures of a marked test are verdicts, and so may be excused by a minimum pass rate."""

SUITE = """
import asyncio, itertools, time, unittest
import anyio, pytest
from deepeval_multirun import BudgetExceededError

pytestmark = pytest.mark.llm

def in_a_task_group(*errors):
    async def fail(error):
        raise error
    async def main():
        async with anyio.create_task_group() as group:
            for error in errors:
                group.start_soon(fail, error)
    asyncio.run(main())

@pytest.fixture
def broken(): raise AssertionError

def test_verdict_assert(): assert False
def test_verdict_fail(): pytest.fail("wrong")
def test_verdict_grouped(): in_a_task_group(AssertionError())
@pytest.mark.llm(threshold=0.8)
def test_verdict_rate(): assert False
class TestUnit(unittest.TestCase):
    def test_verdict_unittest(self): self.assertEqual(1, 2)
    def test_unittest_crash(self): raise KeyError

def test_passes(script=[False] + [True] * 4): assert script.pop(0)
def test_crash_first(errors=[KeyError, AssertionError]): raise errors.pop(0)
def test_crash_last(errors=[AssertionError, KeyError]): raise errors.pop(0)
def test_grouped_crash(): in_a_task_group(AssertionError(), KeyError())
def test_budget(errors=[AssertionError, BudgetExceededError]): raise errors.pop(0)
def test_missing(broken): pass
@pytest.mark.timeout(0.2)
def test_hangs(): time.sleep(999)
@pytest.mark.llm(threshold=0.5, max_runs=20)
def test_inconclusive(script=itertools.cycle([True, False])): assert next(script)
"""

PRINT_VERDICTS = """
def pytest_terminal_summary(terminalreporter):
    for reports in terminalreporter.stats.values():
        for report in reports:
            if getattr(report, "multirun_ending", None) == "verdicts":
                print("VERDICT", report.when, report.outcome, report.nodeid.split("_")[-1])
"""


def test_only_a_fail_made_of_assertions_is_a_verdict_also_across_xdist(suite):
    suite.makepyfile(test_it=SUITE, conftest=PRINT_VERDICTS)
    result = suite.runpytest_subprocess("-p", "no:deepeval", "-n", "1", "--tb=no")
    result.assert_outcomes(passed=1, failed=12, errors=1)
    assert [line for line in result.outlines if line.startswith("VERDICT")] == [
        f"VERDICT call failed {name}" for name in ("assert", "fail", "grouped", "rate", "unittest")
    ]
