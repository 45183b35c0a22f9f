"""What tells this torchtex from any other, so that results saved by one are not taken for the other's."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def source_digest() -> str:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources))).hexdigest()
