"""Fingerprints: short hashes by which one run recognises a text that another run saw.

Baselines, results and labels store them, so the way in which they are made must never change.
"""

from __future__ import annotations

import hashlib


def fingerprint(text: str, digits: int = 12) -> str:
    """Returns the first `digits` hexadecimal digits of the text's SHA-256."""
    return hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:digits]
