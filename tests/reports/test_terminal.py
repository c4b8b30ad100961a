"""The account of a run in a narrow terminal."""

from deepeval_multirun import MultiRunEvaluator
from deepeval_multirun.reports.summary import Summary
from deepeval_multirun.reports.terminal import Terminal
from deepeval_multirun.reports.terminal_report import TerminalReport
from tests.support.judges import SimulatedJudge, case, geval


def test_no_id_or_count_is_cut_to_fit_a_narrow_terminal():
    id = "tests/evals/test_support_bot.py::test_answers[golden~6d1318ff]"
    metrics = [geval(SimulatedJudge()), geval(SimulatedJudge(0.9, 0.1), name="Tone")]
    result = MultiRunEvaluator().evaluate_test_case(case(), metrics, id)
    lines = TerminalReport(Summary([result.to_record()]), Terminal(40, "ascii")).lines()
    assert [line.text for line in lines] == [
        "GREEN: 1 passed.",
        "Low confidence, to review (1):",
        f'  {id} ("question-0?"): Tone [GEval] 3 of 5',
        "Spent: 10 judge requests, cost unknown.",
    ]
