"""One further run of a test, in the first round's process or in a new one."""

from __future__ import annotations

import sys
from contextlib import AbstractContextManager, nullcontext

import pytest

from deepeval_multirun.pytest_plugin.collector import Collector
from deepeval_multirun.pytest_plugin.confirming.sample import (
    Order,
    Recorder,
    Sample,
    of_marked_test,
)
from deepeval_multirun.pytest_plugin.ending import ending_of
from deepeval_multirun.pytest_plugin.run import deepevals_cache_off, set_up_and_call


def run_again(item: pytest.Item, order: Order, collector: Collector) -> Sample:
    """Sets the test up and calls it, and logs that nowhere. The caller tears it down."""
    with collector.watching(item, run=order.number), deepevals_cache_off():
        if order.marked:
            return of_marked_test(item, collector, set_up_and_call(item, order.number))
        recorder = Recorder(item, collector, order)
        try:
            with recorder.listening():
                report = set_up_and_call(item, order.number).report
        except BaseException:
            recorder.record_as_ever()
            raise
        return recorder.close(report, ending_of(report))


def deepevals_table_set_aside() -> AbstractContextManager[None]:
    """Keeps further runs out of DeepEval's own table, so that it shows each case once."""
    if "deepeval" not in sys.modules:
        return nullcontext()
    from deepeval_multirun.adapter.internals import test_run_set_aside

    return test_run_set_aside()
