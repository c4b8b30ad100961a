"""Short, stable names for content. Files store them, so the way they are made must not change."""

from __future__ import annotations

import hashlib


def fingerprint(text: str, digits: int = 12) -> str:
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:digits]
