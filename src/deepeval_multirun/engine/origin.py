"""The run that records are stamped with."""

from __future__ import annotations

import os
import uuid
from datetime import datetime, timezone
from functools import cache
from importlib.metadata import version

from deepeval_multirun.records import Origin

# GitHub Actions, GitLab, CircleCI, Buildkite, Azure Pipelines, Bitbucket and Jenkins.
_COMMIT_VARIABLES = (
    *("GITHUB_SHA", "CI_COMMIT_SHA", "CIRCLE_SHA1", "BUILDKITE_COMMIT"),
    *("BUILD_SOURCEVERSION", "BITBUCKET_COMMIT", "GIT_COMMIT"),
)
_version = cache(version)


def new_run_id() -> str:
    """The workers of one pytest-xdist run all get the same."""
    return os.environ.get("PYTEST_XDIST_TESTRUNUID", uuid.uuid4().hex)[:12]


def origin(run_id: str) -> Origin:
    """Of a record that is made now."""
    commit = next(filter(None, map(os.environ.get, _COMMIT_VARIABLES)), None)
    time = datetime.now(timezone.utc).isoformat(timespec="microseconds")
    return Origin(run_id, time, _version("deepeval-multirun"), commit)
