import os
import shutil
import subprocess
import sys
import sysconfig
from importlib.metadata import requires
from importlib.util import find_spec
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

needs_deepevals_tracing = pytest.mark.skipif(
    "confident-trace" in str(requires("deepeval")) and not find_spec("confident_trace"),
    reason="this DeepEval was installed without the package that its spans and its command need",
)


def program(*names):
    """The path of a system program. Without it the test skips, except in CI."""
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    if os.environ.get("CI"):
        pytest.fail(f"{names[0]} must be installed in CI")
    pytest.skip(f"{names[0]} is not installed")


def script(name):
    return str(Path(sysconfig.get_path("scripts")) / name)


def venv_scripts(home):
    return Path(home, "Scripts" if os.name == "nt" else "bin").absolute()


def run(*command, **options):
    return subprocess.run(
        [str(part) for part in command],
        capture_output=True,
        encoding="utf-8",
        check=False,
        **options,
    )


def succeed(*command, **options):
    done = run(*command, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def python(*arguments, **options):
    return succeed(sys.executable, *arguments, **options)
