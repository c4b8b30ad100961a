import itertools

import pytest

from deepeval_multirun.engine.tally import Tally
from deepeval_multirun.records import Trial
from deepeval_multirun.stats.rules import Adaptive, Early, Fixed, Sequential
from tests.support.records import drawn


@pytest.mark.slow
@pytest.mark.parametrize(
    "rule",
    [
        Fixed(limit=5, needed=3),
        Early(limit=6, needed=4),
        Adaptive(limit=7),
        Sequential(limit=7, threshold=0.5, first=3, batch=2, z=1.0),
    ],
    ids=repr,
)
def test_a_verdict_stands_exactly_when_no_missing_trial_could_change_it(rule):
    for votes in itertools.product([True, False, None], repeat=rule.limit):
        tally = Tally(rule)
        for wave in tally.waves():
            given = (votes[number - 1] for number in wave)
            tally.add(Trial(vote, error="lost" if vote is None else None) for vote in given)
        fillings = itertools.product(*([True, False] if v is None else [v] for v in votes))
        possible = {drawn(rule, iter(filled).__next__).outcome for filled in fillings}
        series = tally.series()
        assert series.outcome is (possible.pop() if len(possible) == 1 else None)
        assert series.n == len(series.trials) - len(series.errors)
