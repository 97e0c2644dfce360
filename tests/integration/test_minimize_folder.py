"""A search's folder loses nothing, and never answers for another function."""

import csv
import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import objectives
import pytest

import genegate
from genegate import InputError, RunError

RELEASED = Path(__file__).parents[1] / "data" / "search-0.1.0"
TABLE = Path("search/evaluations.csv")
search = partial(genegate.minimize, x0=[0, 0], algo="ars", out="search")
resume_released = partial(search, bounds=(-1e12, 1e12))
SPREADSHEETS = {
    "line ends": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old line ends": lambda text: text.replace("\n", "\r").rstrip(),
    "sorted": lambda text: "".join(sorted(text.splitlines(True), reverse=True)),
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "new column": lambda text: text.replace("\n", ",notes\n"),
    "rounded values": lambda text: text.replace("15.917105478142513", "15.92"),
    "rounded points": lambda text: text.replace("718504309654.2358", "7.19E+11"),
    "emptied": lambda text: "",
}


def bowl(x):
    """Logs each call, and fails at those whose numbers `down.json` lists."""
    number = len(calls())
    with Path("calls.txt").open("a") as file:
        print(x.tolist(), file=file)
    if Path("down.json").exists() and number in json.loads(Path("down.json").read_text()):
        raise ConnectionError("no licence")
    return objectives.bowl(x)


def calls():
    return Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []


def contents():
    return {p.name: p.read_bytes() for p in Path("search").iterdir() if p.name != ".lock"}


def rows(path=TABLE):
    return list(csv.DictReader(path.read_text().splitlines()))


def save(how):
    TABLE.write_bytes(edited := SPREADSHEETS[how](TABLE.read_text()).encode())
    return edited


@pytest.mark.parametrize("how", ["line ends", "old line ends", "semicolons", "new column"])
def test_a_spreadsheet_harms_no_search_and_its_file_is_kept(how):
    search(bowl, budget=20)
    edited = save(how)
    found = search(bowl, budget=30)
    assert len(calls()) == len(rows()) == 30
    assert found.fun == search(objectives.bowl, budget=30, out=None).fun
    assert Path("search/evaluations.edited-1.csv").read_bytes() == edited


@pytest.mark.parametrize("how", [None, "line ends", "old line ends", "sorted"])
def test_a_released_folder_resumes_with_no_call_made_again(how):
    shutil.copytree(RELEASED, "search")
    if how:
        save(how)
    assert resume_released(bowl, budget=12).fun == 15.917105478142513
    assert calls() == []
    for _ in range(2):
        assert resume_released(bowl, budget=30).nfev == 30
    assert len(calls()) == 18
    assert how or not list(Path("search").glob("*edited*"))


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("semicolons", "its columns are 'evaluation;value"),
        ("new column", "its columns are .*notes"),
        ("rounded values", "was rounded"),
        ("rounded points", "evaluation 3 .* rounded"),
        ("emptied", "removed"),
    ],
)
def test_a_mangled_released_folder_is_refused_and_left_alone(how, cause):
    shutil.copytree(RELEASED, "search")
    save(how)
    before = contents()
    with pytest.raises(InputError, match=cause):
        resume_released(bowl, budget=30)
    assert (contents(), calls()) == (before, [])


@pytest.mark.parametrize("less", [{"budget": 10}, {"budget": 60, "target": 100}])
def test_asking_for_less_keeps_the_better_result(less):
    best = search(bowl, budget=60).fun
    before = contents()
    assert search(bowl, **less).fun == best
    assert len(calls()) == 60
    assert contents() | {"config.toml": b""} == before | {"config.toml": b""}


@pytest.mark.parametrize(
    "name", ["result.json", "generations.csv", "evaluations.csv", "config.toml"]
)
def test_a_users_own_file_is_not_replaced(name):
    Path("search").mkdir()
    Path("search", name).write_text('function = "mine"')
    with pytest.raises(InputError, match=name):
        search(bowl)
    assert contents() == {name: b'function = "mine"'}


def test_the_record_of_generations_matches_the_table():
    search(bowl, budget=20)
    search(bowl, budget=30)
    lines = Path("search/.generations.jsonl").read_text().splitlines()
    table = rows(Path("search/generations.csv"))
    assert [{k: str(v) for k, v in json.loads(line).items()} for line in lines] == table
    assert [row["evaluations"] for row in table] == ["7", "14", "21", "28", "30"]


def test_another_functions_answer_is_never_given():
    def loss(x, data):
        return ((x - data) ** 2).sum()

    search(partial(loss, data=3), budget=20)
    before = contents()
    with pytest.raises(InputError, match="another function"):
        search(partial(loss, data=-7), budget=20)
    assert contents() == before


def test_a_mended_file_begins_afresh_and_an_edited_one_is_refused():
    run = partial(search, "loss.py:f", budget=10)
    Path("loss.py").write_text("def f(x): return offset + x @ x")
    with pytest.raises(RunError, match="NameError"):
        run()
    Path("loss.py").write_text("def f(x): return 1 + x @ x")
    assert (run().fun, len(rows())) == (1, 10)
    assert not list(Path("search").glob("*edited*"))
    Path("loss.py").write_text("def f(x): return 200 + x @ x")
    with pytest.raises(InputError, match="another function"):
        run()


@pytest.mark.parametrize("algo", ["ars", "cma-es"])
def test_a_search_that_ended_in_an_outage_resumes_as_if_there_had_been_none(algo):
    Path("down.json").write_text(str(list(range(17, 100))))
    assert search(bowl, algo=algo, budget=100).failures == 83
    found = search(bowl, algo=algo, budget=100)
    assert (found.failures, len(calls())) == (0, 183)
    assert found.fun == search(objectives.bowl, algo=algo, budget=100, out=None).fun
    assert sorted(int(row["evaluation"]) for row in rows()) == list(range(100))


def test_an_early_failure_is_made_again_and_no_later_call_is_lost():
    def f(x):
        value = bowl(x)
        return value if x.any() else -1  # the best of all is the start, whose call will fail

    Path("down.json").write_text("[0, 3]")
    assert search(f, algo="cma-es", budget=40).failures == 2
    found = search(f, algo="cma-es", budget=40)
    assert calls()[40:] == [calls()[0], calls()[3]]
    assert (found.fun, found.nfev, found.failures) == (-1, 40, 0)
    assert search(f, algo="cma-es", budget=50).fun == -1
    assert len(calls()) == 52
    assert not any(row["failure"] for row in rows())


def test_a_failure_that_there_is_no_time_to_make_again_still_counts():
    Path("down.json").write_text("[3, 39]")
    first = search(bowl, budget=40)
    again = search(bowl, budget=40, time_limit=1e-9)
    assert (again.fun, again.nfev, again.failures, len(calls())) == (first.fun, 40, 2, 40)


def test_a_setting_counts_though_the_function_assigns_to_it():
    class Model:
        def __init__(self, data):
            self.target, self.scale = data, 1
            self.last = None

        def loss(self, x):
            self.target, self.last = tuple(self.target), x
            return self.scale * float(((x - self.target) ** 2).sum())

    model = Model((3, 3))
    for _ in range(2):
        genegate.minimize(model.loss, [0, 0], budget=20, out="out")
    with pytest.raises(genegate.InputError, match="another function"):
        genegate.minimize(Model((-7, -7)).loss, [0, 0], budget=20, out="out")


def test_data_counts_though_the_function_cleans_it_in_place():
    def loss(x, data):
        data[np.isnan(data)] = 0
        return float(((x - data) ** 2).sum())

    first = partial(loss, data=np.array([3, np.nan]))
    for _ in range(2):
        genegate.minimize(first, [0, 0], budget=20, out="out")
    with pytest.raises(genegate.InputError, match="another function"):
        genegate.minimize(partial(loss, data=np.array([-7, np.nan])), [0, 0], budget=20, out="out")
