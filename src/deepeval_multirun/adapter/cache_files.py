"""Digests the user's source files and the files that they import, for the cache's description.

Imports are found by parsing the source, so a module counts whether or not it has been loaded, and
none of the user's code is run.
"""

from __future__ import annotations

import ast
import importlib.util
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from deepeval_multirun.adapter.user_code import is_installed, is_users_module


class _SourceFile(NamedTuple):
    digest: str
    imported_files: list[Path]


def digests_with_imports(files: Iterable[Path]) -> dict[Path, str]:
    """Returns a digest of each file, and of each of the user's files that they import in turn."""
    digests: dict[Path, str] = {}
    unread = list(files)
    while unread:
        file = unread.pop()
        if file in digests:
            continue
        with suppress(OSError):  # Code in a notebook's cell has no file.
            status = file.stat()
            source = _read_source(file, status.st_mtime_ns, status.st_size)
            digests[file] = source.digest
            unread += source.imported_files
    return digests


@lru_cache(maxsize=10_000)
def _read_source(file: Path, modified_at: int, size: int) -> _SourceFile:
    """`modified_at` and `size` are there for `lru_cache`, so that an edited file is read again."""
    text = file.read_bytes()
    imported_files = []
    with suppress(SyntaxError, ValueError):  # A file that does not parse imports nothing.
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import | ast.ImportFrom):
                imported_files += _files_run_by(node, file)
    return _SourceFile(sha256(text).hexdigest(), imported_files)


def _files_run_by(statement: ast.Import | ast.ImportFrom, importer: Path) -> list[Path]:
    """Returns the user's files that an import statement in the file `importer` would run."""
    from_module = getattr(statement, "module", None) or ""
    leading_dots = getattr(statement, "level", 0)
    candidates = []
    for alias in statement.names:
        dotted_name = f"{from_module}.{alias.name}".strip(".").split(".")
        if leading_dots:
            package = importer.parents[leading_dots - 1]
            candidates += [*_files_along(dotted_name, package), package / "__init__.py"]
        else:
            for folder in _folders_holding(dotted_name[0], importer):
                candidates += _files_along(dotted_name, folder)
    return [file for file in candidates if file.is_file()]


def _files_along(dotted_name: list[str], folder: Path) -> list[Path]:
    """Returns the files that each of `a`, `a.b` and `a.b.c` could be, as a package or a module."""
    files = []
    path = folder
    for name in dotted_name:
        path /= name
        files += [path / "__init__.py", path.with_suffix(".py")]
    return files


def _folders_holding(top_level_name: str, importer: Path) -> list[Path]:
    """Returns the folders from which one of the user's top-level modules would be imported."""
    # This rules out only the standard library, DeepEval and this library.
    if not is_users_module(top_level_name, extra_packages=[top_level_name]):
        return []
    try:
        spec = importlib.util.find_spec(top_level_name)  # A name with no dot imports nothing.
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    paths = map(Path, spec.submodule_search_locations or [str(spec.origin)])
    # An installed package counts if the importer is part of it, as an installed judge's file is.
    return [path.parent for path in paths if not is_installed(path) or path in importer.parents]
