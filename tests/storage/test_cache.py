"""The two stores of the cache: expiry, damaged files, older files, and two runs at once."""

import asyncio
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
import redis
from deepeval.models import DeepEvalBaseLLM

from deepeval_multirun import ConfigError, MultiRunEvaluator
from deepeval_multirun.engine.run import Run
from deepeval_multirun.engine.settings import Settings
from deepeval_multirun.storage.cache import CacheEntry, open_cache
from tests.support.judges import (
    SimulatedJudge,
    SyncOnlyMetric,
    case,
    cases,
    geval,
    only,
    openai_model,
)
from tests.support.programs import ROOT

DAY = 24 * 3600


def opened(where="cache.sqlite", **settings):
    return open_cache(Settings.read({"cache": where, **settings}), Run())


def sql(statement):
    with closing(sqlite3.connect("cache.sqlite")) as db, db:
        return db.execute(statement).fetchall()


@pytest.mark.parametrize("store", ["file", "redis"])
def test_old_replies_are_not_served_and_are_removed(store, request):
    where = request.getfixturevalue("redis_url") if store == "redis" else "cache.sqlite"
    ages = {"new": 0, "a week": 7, "a month": 30}
    opened(where).put(
        {key: CacheEntry(time.time() - days * DAY, "{}") for key, days in ages.items()}
    )

    def served(**settings):
        return [key for key in ages if opened(where, **settings).get(key)]

    assert served(cache_days=0) == []
    assert served() == ["new", "a week"]
    assert (
        len(sql("SELECT * FROM replies") if store == "file" else redis.from_url(where).keys()) == 2
    )
    assert served(cache_days=1) == ["new"]


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (lambda path: path.write_text("id,label\n" * 50, encoding="utf-8"), "is no cache"),
        (lambda path: path.write_bytes(path.read_bytes()[:6000]), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096] + b"\xff" * 4096), "is damaged"),
        (lambda _: sql("PRAGMA application_id = 7"), "another program's"),
        (lambda _: sql("PRAGMA user_version = 2"), "newer|later|pgrade"),
        (lambda path: (path.unlink(), path.mkdir()), "cannot be used"),
    ],
)
def test_a_file_that_cannot_be_used_is_refused_at_once_and_left_alone(damage, named):
    MultiRunEvaluator(cache="cache.sqlite").evaluate(cases(9), [geval(SimulatedJudge())])
    damage(path := Path("cache.sqlite"))
    before = path.is_file() and path.read_bytes()
    with pytest.raises(ConfigError, match=named):
        opened()
    assert before == (path.is_file() and path.read_bytes())


def test_an_entry_that_cannot_be_read_is_asked_for_again():
    judge, evaluator = SimulatedJudge(), MultiRunEvaluator(cache="cache.sqlite")
    for garbage in ("{", "[]", '{"a": 1}', '{"reply": {"schema": "{}"}, "cost": 0}'):
        evaluator.evaluate([case()], [geval(judge)])
        sql(f"UPDATE replies SET reply = '{garbage}'")
    assert judge.calls == 20


@pytest.mark.parametrize("value", ["true", 5, "http://host"])
def test_a_value_that_is_no_path_or_redis_url(value):
    with pytest.raises(ConfigError, match="cache"):
        opened(value)


class Sampled(DeepEvalBaseLLM):
    def load_model(self):
        return None

    def get_model_name(self):
        return "simulated"

    def generate(self, prompt):
        return "0.75"

    async def a_generate(self, prompt):
        return "0.75"


class Asking(SyncOnlyMetric):
    def measure(self, test_case):
        self.score, self.success = float(self._get_score.generate(test_case.input)), True


class AskingDeepEvals(SyncOnlyMetric):
    def measure(self, test_case):
        self.score, self.success = float(self._get_score.generate(test_case.input)[0]), True


def from_the_sample(metric):
    shutil.copy(ROOT / "tests/samples/cache-v1.sqlite", "cache.sqlite")
    evaluator = MultiRunEvaluator(cache="cache.sqlite", cache_days=10**6)
    return evaluator.evaluate_test_case(case(), [metric])


def test_a_file_from_0_2_0_still_answers_for_deepevals_own_judges():
    model = openai_model(api_key="unused", base_url="http://127.0.0.1:1")
    votes = only(from_the_sample(AskingDeepEvals(model)))
    assert (votes["scores"], votes["requests"], votes["cached"]) == ([0.25] * 5, 0, 5)


def test_its_replies_for_other_judges_are_asked_for_again_with_a_note():
    result = from_the_sample(Asking(Sampled()))
    assert (only(result)["requests"], only(result)["cached"]) == (5, 0)
    assert "is from 0.2.0" in result.record.notes[0]


@pytest.mark.parametrize("store", ["file", "redis"])
def test_of_two_runs_that_cast_one_vote_the_first_stands(store, request, monkeypatch):
    where = request.getfixturevalue("redis_url") if store == "redis" else "cache.sqlite"

    def scores(judge):
        judge.cache_key = "one judge"
        monkeypatch.setattr("deepeval_multirun.engine.run._run", Run())  # As another process.
        return MultiRunEvaluator(cache=where).a_evaluate([case()], [geval(judge)])

    async def race():
        slow, quick = SimulatedJudge(0.1, seconds=0.5), SimulatedJudge(0.9, seconds=0.1)
        both = await asyncio.gather(scores(slow), scores(quick))
        assert (slow.calls, quick.calls) == (5, 5)
        return [*both, await scores(SimulatedJudge(0.5))]

    assert [only(each)["scores"] for (each,) in asyncio.run(race())] == [[0.9] * 5] * 3
