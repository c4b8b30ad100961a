"""Further outputs are judged in a test run of their own, which DeepEval's table does not show."""

import deepeval
from deepeval.evaluate import DisplayConfig

from deepeval_multirun.adapter.internals import temporary_test_run
from tests.support.judges import SimulatedJudge, case, geval


def test_deepeval_finds_its_file_after_evaluate_resets_the_test_run(capsys):
    quiet = DisplayConfig(show_indicator=False, print_results=False)
    with temporary_test_run():
        evaluated = deepeval.evaluate([case()], [geval(SimulatedJudge())], display_config=quiet)
    assert [result.success for result in evaluated.test_results] == [True]
    assert "Could not" not in "".join(capsys.readouterr())
