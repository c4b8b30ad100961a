from deepeval_multirun import MultiRunEvaluator
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Terminal
from tests.support.judges import SimulatedJudge, SyncOnlyMetric, case, geval, in_turn


def test_each_case_is_listed_once_with_a_row_for_each_metric_in_doubt():
    evaluate = MultiRunEvaluator().evaluate_test_case
    tone = geval(SimulatedJudge(0.9, 0.1), name="Tone")
    results = [
        evaluate(case(), [geval(SimulatedJudge(0.1)), tone], "two metrics"),
        evaluate(case(), [geval(SimulatedJudge(0.1))], "wrong"),
        *MultiRunEvaluator().evaluate([case(name="bug")], [SyncOnlyMetric(in_turn(KeyError()))]),
    ]
    lines = Terminal(80, "ascii").summary(Summary(each.to_record() for each in results))
    assert [line.text for line in lines[:-1]] == [
        "Votes: 0 of 3 cases passed, 2 did not, 1 had no verdict; 15 votes",
        "Failed clearly (1):",
        "  wrong  Correctness [GEval] 0 of 5  FAILED",
        "No verdict (1):",
        "  bug  SyncOnlyMetric 0 of 0 (5 errors)  ERROR",
        "  Cause: KeyError:",
        "Low confidence, to review (1):",
        "  two metrics  Correctness [GEval] 0 of 5  FAILED",
        "                      Tone [GEval] 3 of 5",
    ]
