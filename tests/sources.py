"""Reading the repository's own files: what modules import, and the docs' examples."""

import ast
import re
from importlib.util import resolve_name
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def imports():
    """Each (file, dotted name) that is imported in the package, within functions too."""
    for path in sorted((ROOT / "torchtex").rglob("*.py")):
        file = path.relative_to(ROOT)
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from ((file, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                module = resolve_name("." * node.level + (node.module or ""), ".".join(file.parent.parts))
                yield from ((file, f"{module}.{alias.name}") for alias in node.names)


def blocks(page):
    """The (language, source) of each fenced block of a Markdown page."""
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
