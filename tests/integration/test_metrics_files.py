"""Nothing that a spreadsheet does to `metrics.csv` harms a run, and no edit of it is lost."""

import re
import shutil
from contextlib import closing
from pathlib import Path

import format1.envs
import numpy as np
import pytest
from helpers import table
from tiny_envs import Aim

import genegate
from genegate.jobs import batch
from genegate.runs.metrics import MetricsWriter

CSV, ASIDE = Path("run/metrics.csv"), Path("run/metrics.edited-1.csv")


def sorted_downwards(text):
    header, *rows = text.splitlines(keepends=True)
    return "".join([header, *rows[::-1]])


HARMLESS = {
    "Windows line ends": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "sorted": sorted_downwards,
    "a new column": lambda text: text.replace("\n", ',"my, notes"\n'),
    "blank rows": lambda text: text + ",,,\n\n",
}
UNREADABLE = {
    "between commas": lambda text: text.replace(",", ";").replace(".", ","),
    "line 2, steps is '3.20E\\+03'": lambda text: text.replace("\n3200,", "\n3.20E+03,"),
    "line 2, steps is '3,200'": lambda text: text.replace("\n3200,", '\n"3,200",'),
    "0 columns named sigma": lambda text: text.replace("sigma", "spread"),
    "it has 2 cells": lambda text: text + "mean,5\n",
}
EDITS = HARMLESS | UNREADABLE | {"rounded": lambda text: re.sub(r"(\.\d)\d+", r"\1", text)}


def edit(change):
    CSV.write_bytes(change(CSV.read_text()).encode())
    return CSV.read_bytes()


def train(**settings):
    return genegate.train(Aim, "ars", steps=6400, workers=1, out="run", **settings)


def stored_run():
    """One of format 1, which has only the CSV file."""
    shutil.copytree(Path(format1.envs.__file__).parent / "runs/ars", "run")


def page():
    return genegate.report("run", out="page.html").read_bytes()


def steps():
    return [int(row["steps"]) for row in table(CSV)]


@pytest.mark.parametrize("name", ["sorted", "a new column", "between commas", "rounded"])
def test_an_edit_changes_no_report_and_is_kept_aside_on_resuming(name):
    train()
    rows, before = table(CSV), page()
    edited = edit(EDITS[name])
    assert page() == before
    genegate.resume("run", Aim, 8000)
    assert (table(CSV)[:-1], ASIDE.read_bytes()) == (rows, edited)


def test_an_untouched_or_deleted_table_is_written_again_with_no_copy():
    train()
    genegate.resume("run", Aim, 8000)
    written = CSV.read_bytes()
    CSV.unlink()
    genegate.resume("run", Aim)
    assert (CSV.read_bytes(), ASIDE.exists()) == (written, False)


def test_edits_while_it_trains_are_each_kept():
    edits = []
    train(progress=lambda _: edits.append(edit(EDITS["a new column"])))
    assert steps() == [2080, 4160, 6240, 6400]
    assert [path.read_bytes() for path in sorted(Path("run").glob("*.edited-*"))] == edits


def test_a_locked_table_stops_nothing_and_catches_up(monkeypatch, caplog):
    def locked(path, *arguments, **keywords):
        if path.name == CSV.name:
            raise PermissionError("in use by Excel")
        return unlocked(path, *arguments, **keywords)

    unlocked = Path.open
    train(progress=lambda _: monkeypatch.setattr(Path, "open", locked))
    monkeypatch.setattr(Path, "open", unlocked)
    assert (steps(), "is locked" in caplog.text) == ([2080], True)
    genegate.resume("run", Aim)
    assert (steps(), ASIDE.exists()) == ([2080, 4160, 6240, 6400], False)


@pytest.mark.parametrize("name", HARMLESS)
def test_a_stored_run_is_read_through_a_harmless_edit(name):
    stored_run()
    rows, before = table(CSV), page()
    edited = edit(HARMLESS[name])
    assert page() == before
    genegate.resume("run", total_steps=32_000)
    assert table(CSV) == rows
    assert ASIDE.exists() == (name != "no last line end")
    assert not ASIDE.exists() or ASIDE.read_bytes() == edited


@pytest.mark.parametrize("cause", UNREADABLE)
def test_a_stored_run_with_an_unreadable_table_is_refused_and_left_as_it_was(cause):
    stored_run()
    Path("run/result.json").write_text('{"format": 1, "score": 0, "steps": 32000}')
    edit(UNREADABLE[cause])
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    for attempt in (page, lambda: genegate.resume("run", total_steps=50_000)):
        with pytest.raises(genegate.InputError, match=cause):
            attempt()
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_a_search_is_reported_from_its_own_record():
    shutil.copytree(Path(format1.envs.__file__).parent / "minimize", "run")
    rows, before = table("run/generations.csv"), page()
    lines = ("{" + ", ".join(f'"{k}": {v}' for k, v in row.items()) + "}\n" for row in rows)
    Path("run/.generations.jsonl").write_text("".join(lines))
    Path("run/generations.csv").write_text("mangled\n")
    assert page() == before


def test_a_column_may_first_appear_in_mid_run():
    Path("run").mkdir()
    with closing(MetricsWriter(Path("run"), 0)) as writer:
        for step, own in enumerate([{}, {"=fuel": np.float32(0.5)}, {}], 1):
            writer.write({"steps": step, "seconds": 0.0, **own})
    expected = "steps,seconds,'=fuel\n1,0.0,\n2,0.0,0.5\n3,0.0,\n"
    assert CSV.read_text() == expected
    MetricsWriter(Path("run"), 3).close()
    assert (CSV.read_text(), ASIDE.exists()) == (expected, False)


def test_the_record_travels_with_a_run_that_is_sent_to_a_cluster():
    train()
    hidden = [name for name in batch._files(Path("run")) if name.startswith(".")]
    assert hidden == [".metrics.jsonl"]
