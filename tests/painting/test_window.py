"""A real napari window. It has a process of its own, which keeps Qt and its threads from other tests."""

import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not importlib.util.find_spec("napari"), reason="needs the extra napari")
@pytest.mark.skipif(sys.platform == "linux" and not os.environ.get("DISPLAY"), reason="needs a display")
def test_a_user_at_the_window(tmp_path):
    settings = {f"XDG_{kind}_HOME": str(tmp_path) for kind in ("CONFIG", "STATE")}
    command = [sys.executable, "-m", "pytest", "-q", Path(__file__).with_name("at_the_window.py")]
    result = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True, timeout=900)
    assert result.returncode == 0, result.stdout + result.stderr
