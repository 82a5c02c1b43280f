"""Tells two builds of one version apart."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_digest(folder: str = "") -> str:
    """Of the engine's source, or of one of its folders."""
    files = sorted((Path(__file__).parent / folder).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]
