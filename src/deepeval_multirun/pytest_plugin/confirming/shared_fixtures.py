"""Tells the library when a fixture is set up for more than the running test."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import nullcontext

import pytest

from deepeval_multirun.recording import shared_setup


class SharedFixtures:
    """A plugin, in every process of a run that confirms."""

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        with nullcontext() if request.scope == "function" else shared_setup():
            return (yield)
