import re
import subprocess
import sys
from pathlib import Path


def test_the_version_is_the_changelogs_newest_and_loads_no_heavy_library():
    root = Path(__file__).parents[2]
    command = [sys.executable, "-X", "importtime", "-m", "torchtex", "--version"]
    result = subprocess.run(command, capture_output=True, text=True, check=True, cwd=root)
    newest = re.search(r"^## (.*)", (root / "CHANGELOG.md").read_text(encoding="utf-8"), re.MULTILINE)[1]
    assert result.stdout == f"torchtex {newest}\n"
    assert not re.search(r"\| +(torch|numpy)$", result.stderr, re.MULTILINE)
