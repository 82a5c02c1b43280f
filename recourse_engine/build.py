"""Tells two builds of one version apart."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_digest(*patterns: str) -> str:
    """Of the engine's source, or of some of its files."""
    found = (Path(__file__).parent.glob(pattern) for pattern in patterns or ["**/*.py"])
    files = sorted(file for matches in found for file in matches)
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
