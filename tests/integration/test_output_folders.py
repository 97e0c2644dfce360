"""genegate replaces only what it wrote, and shares its folders with other programs."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest
from projects import QUICK, QUICK_FLAGS, contents

import genegate
from genegate.runs.claims import reserved_folder
from genegate.runs.escaping import shell_word

TRAIN = ["train", "CartPole-v1", *QUICK_FLAGS]
COMPARE = ["compare", "CartPole-v1", "--algos", "ars", "--seeds", 1, "--steps", 40]


@pytest.mark.parametrize(
    ("words", "name"),
    [
        *((TRAIN, n) for n in ("result.json", "checkpoint.safetensors", ".lock")),
        (TRAIN, "checkpoint.previous.safetensors"),
        *((COMPARE, n) for n in ("verdict.json", "runs.csv", "report.html")),
        (COMPARE, "CartPole-v1/ars/seed-0/result.json"),
        *((["reproduce", "toy"], n) for n in ("findings.json", "scores.csv", "report.html")),
    ],
)
def test_a_users_file_is_not_replaced(cli, words, name):
    path = Path("out", name)
    path.parent.mkdir(parents=True)
    path.write_text('{"mine": 1}')
    before = contents("out")
    status, _, err = cli(*words, "--out", "out")
    assert (status, path.name in err) == (2, True)
    assert (contents("out"), path.read_text()) == (before, '{"mine": 1}')


def test_runs_that_start_together_get_a_folder_each():
    with ExitStack() as stack, ThreadPoolExecutor(3) as pool:
        reserve = lambda _: stack.enter_context(reserved_folder("CartPole-v1", "ars"))  # noqa: E731
        assert len(set(pool.map(reserve, range(3)))) == 3


def test_a_run_waits_for_a_reader_as_on_windows(monkeypatch):
    replace, refusals = os.replace, iter([True, True, False] * 100)

    def refusing(source, target):
        if next(refusals):
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    monkeypatch.setattr(os, "replace", refusing)
    run = genegate.train("CartPole-v1", **QUICK, out="run")
    assert genegate.evaluate("run").mean == run.score
    refusals, before = iter(lambda: True, None), contents("run")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    with pytest.raises(genegate.RunError, match="Access is denied"):
        genegate.resume("run")
    assert contents("run") == before


@pytest.mark.parametrize(
    ("text", "quoted"),
    [(r"runs\a-1", r"runs\a-1"), (r"my runs\a&b", r'"my runs\a&b"'), ("%OS%", '""^%"OS"^%""')],
)
def test_a_hint_is_quoted_for_cmd_on_windows(monkeypatch, text, quoted):
    monkeypatch.setattr(sys, "platform", "win32")
    assert shell_word(text) == quoted
