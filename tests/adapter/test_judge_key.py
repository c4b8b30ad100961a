"""What makes a user's own judge another judge, for the cache."""

import importlib.util
import itertools
import sys
from pathlib import Path

import pytest

from deepeval_multirun.adapter.judges import Judge

SOURCE = """
import os
import threading
from deepeval.models import DeepEvalBaseLLM
from openai import OpenAI

MODEL = "small"
PREFACE = "Be strict."
CALLS = 0

def shorten(prompt):
    return prompt[:100]

class Options:
    def __init__(self):
        self.top_p = 0.9

class Mine(DeepEvalBaseLLM):
    effort = "low"

    def __init__(self, temperature=0.0, api_key="key-0123456789"):
        self.temperature, self.options, self.extra = temperature, Options(), {"max_tokens": 5}
        self.client = OpenAI(api_key=api_key, base_url="http://127.0.0.1:1")
        self.lock, self.calls, self.log, self.usage = threading.Lock(), 0, [], {"tokens": 0}

    def load_model(self):
        return self.client

    def get_model_name(self):
        return "mine"

    def generate(self, prompt):
        global CALLS
        CALLS += 1
        self.temperature = self.temperature or 0.0
        self.client.chat.completions
        self.note(prompt)
        return MODEL + PREFACE + shorten(prompt) + os.environ.get("JUDGE_MODEL", "")

    async def a_generate(self, prompt):
        return self.generate(prompt)

    def note(self, prompt):
        self.calls += 1
        self.log.append(prompt)
        self.usage["tokens"] += len(prompt)
        self.last = prompt

    def set_effort(self, effort):
        self.effort = effort
"""
_numbers = itertools.count()


@pytest.fixture
def build(monkeypatch):
    def build(source=SOURCE):
        path = Path(f"judge{next(_numbers)}.py").absolute()
        path.write_text(source, encoding="utf-8")
        spec = importlib.util.spec_from_file_location("users_judge", path)
        monkeypatch.setitem(sys.modules, "users_judge", importlib.util.module_from_spec(spec))
        spec.loader.exec_module(sys.modules["users_judge"])
        return sys.modules["users_judge"].Mine()

    return build


def test_being_used_or_given_another_key_changes_nothing(build):
    used = build()
    before = Judge(used).key
    used.generate("A prompt.")
    rekeyed = build()
    rekeyed.client.api_key = "another-0123456789"
    assert Judge(used).key == Judge(rekeyed).key == before is not None


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("MODEL + PREFACE", "PREFACE + MODEL"),
        ('"small"', '"large"'),
        ("Be strict.", "Be kind."),
        ("[:100]", "[:200]"),
        ("0.9", "0.5"),
        ('"low"', '"high"'),
    ],
)
def test_an_edit_of_its_code_or_of_what_that_reads_makes_another_judge(old, new, build):
    assert Judge(build()).key != Judge(build(SOURCE.replace(old, new))).key


@pytest.mark.parametrize(
    "change",
    [
        lambda judge, _: setattr(judge, "temperature", 1.0),
        lambda judge, _: judge.set_effort("high"),
        lambda judge, _: judge.extra.update(max_tokens=9),
        lambda judge, _: setattr(judge.options, "top_p", 0.1),
        lambda judge, _: setattr(judge.client, "base_url", "http://127.0.0.1:2"),
        lambda _, monkeypatch: monkeypatch.setenv("JUDGE_MODEL", "other"),
    ],
)
def test_so_does_a_change_of_its_settings(change, build, monkeypatch):
    judge = build()
    before = Judge(judge).key
    change(judge, monkeypatch)
    assert Judge(judge).key != before
