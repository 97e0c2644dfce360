"""The docs' examples run, their commands parse, and their links lead somewhere."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY

from genegate.cli.parser import parse

PAGES = [REPOSITORY / "README.md", *sorted(REPOSITORY.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_python_examples_run(page):
    Path("example.py").write_text("\n".join(blocks(page, "python")), "utf-8")
    done = subprocess.run([sys.executable, "example.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_commands_parse():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("genegate ")]
    assert len(commands) > 20
    assert all(parse(words[1:])["command"] == words[1] for words in commands)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("name", ["settings", "api"])
def test_the_references_are_current(name):
    script = runpy.run_path(REPOSITORY / f"docs/{name}.py")
    assert script["PAGE"].read_text("utf-8") == script["text"]()


def test_the_greenhouse_goes_from_training_to_export():
    script = REPOSITORY / "examples/train_and_ship.py"
    printed = subprocess.check_output([sys.executable, script], text=True)
    scores = [float(line.split()[-1]) for line in printed.splitlines()]
    assert len(scores) == 2
    assert min(scores) > 15  # an untrained policy scores about 2
    assert Path("controller.onnx").exists()
