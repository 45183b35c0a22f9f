"""Each page's examples run in order, among stand-ins for the user's files. Its links lead somewhere."""

import os
import re
import runpy
import shlex
import shutil
import subprocess
import sysconfig

import pytest
import torch

from tests.networks import need_dinov2
from tests.sources import ROOT, blocks
from tests.user_files import write_user_files
from torchtex.cli import main

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
# Installs, cluster launchers, windows, and the benchmarks, which have their own tests and need outside data.
NOT_RUN = re.compile(
    r"\b(venv|pip install|torchrun|srun|sbatch|mpirun|torchtex paint|python -m benchmarks)\b"
)


@pytest.fixture(scope="module")
def user_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("user")
    write_user_files(folder)
    return folder


def run_shell(script):
    """Plain `torchtex` commands run in this process, which saves importing PyTorch for each."""
    lines = [line for line in script.replace("\\\n", "").splitlines() if not NOT_RUN.search(line)]
    commands = [words for line in lines if (words := shlex.split(line, comments=True))]
    if all(words[0] == "torchtex" for words in commands) and not re.search(r"[|&;<>$*]", "".join(lines)):
        for words in commands:
            assert main(words[1:]) == 0, shlex.join(words)
    else:
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        subprocess.run(
            ["bash", "-eo", "pipefail", "-c", "\n".join(lines)], env={**os.environ, "PATH": path}, check=True
        )


@each_page
def test_examples_run(page, user_files, tmp_path, monkeypatch):
    if page.name == "deep.md":
        need_dinov2()
    monkeypatch.chdir(shutil.copytree(user_files, tmp_path / "user"))
    names = {"__name__": "example"}
    for language, source in blocks(page):
        if language in ("python", "py"):
            source = source if torch.cuda.is_available() else source.replace(".cuda()", "")
            # The whole graph is traced, but generating its code would take a minute.
            with torch.compiler.set_stance(force_backend="aot_eager"):
                exec(compile(source, page.name, "exec"), names)
        elif language in ("sh", "bash") or source.startswith("torchtex "):
            run_shell(source)


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    """Each local link's file and anchor."""
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        yield (page.parent / path).resolve() if path else page, anchor


def anchors(page):
    """The names that GitHub gives to headings."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\([^)]*\)", "", prose(page)), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda page: page.name
)
def test_links_lead_somewhere(page):
    broken = [
        f"{path.name}#{anchor}"
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert broken == []


def test_readme_leads_to_every_page_and_notebook():
    linked = {path for path, _ in links(ROOT / "README.md")}
    assert {*PAGES[1:], *ROOT.glob("notebooks/*.ipynb")} - linked == set()


def test_api_page_is_current():
    current = runpy.run_path(str(ROOT / "docs/make_api.py"))["page"]()
    assert (ROOT / "docs/api.md").read_text(encoding="utf-8") == current, "run python docs/make_api.py"
