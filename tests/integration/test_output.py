"""Closed and narrow streams, the names that errors offer, and the files that a user names."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import GENEGATE
from tiny_envs import Aim

import genegate
from genegate.cli.main import main

TINY = {"steps": 1, "population": 2, "eval_episodes": 1, "workers": 1}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in TINY.items()]


@pytest.fixture
def unread_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer, "w") as pipe:
        yield pipe


@pytest.mark.parametrize("workers", [1, 2])
def test_a_reader_that_leaves_stops_no_run(unread_pipe, workers):
    Path("chatty.py").write_text(
        "from tiny_envs import Aim\n"
        "class Chatty(Aim):\n"
        "    def step(self, action):\n"
        "        print('chatter', flush=True)\n"
        "        return super().step(action)\n"
    )
    words = ["train", "chatty.py:Chatty", "--algo=ars", "--out=run", *FLAGS, f"--workers={workers}"]
    tests = str(Path(__file__).parents[1])
    variables = os.environ | {"PYTHONPATH": os.pathsep.join([tests, *sys.path])}
    done = subprocess.run(
        [*GENEGATE, *words], stdout=unread_pipe, stderr=unread_pipe, env=variables
    )
    assert done.returncode == 0
    assert Path("run/result.json").exists()


def test_streams_that_were_never_open_stop_no_run():
    command = [*GENEGATE, "train", "CartPole-v1", "--algo=ars", "--out=run", *FLAGS]
    subprocess.run(["sh", "-c", '"$@" >&- 2>&-', "sh", *command], check=True)
    assert Path("run/result.json").exists()


def test_progress_in_a_program_survives_its_reader(unread_pipe, monkeypatch):
    monkeypatch.setattr(sys, "stderr", unread_pipe)
    assert genegate.train(Aim, "ars", progress=True, **TINY).steps


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_result_that_cannot_be_printed_is_a_failure(cli, monkeypatch):
    genegate.train(Aim, "ars", out="run", **TINY)
    with Path("/dev/full").open("w") as full:
        monkeypatch.setattr(sys, "stdout", full)
        status, _, err = cli("export", "run", "--numpy", "a.py")
    assert (status, "No space left" in err) == (1, True)


def test_what_a_stream_cannot_encode_is_spelt_out(monkeypatch):
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", stream)
    for seed in range(2):
        genegate.train("CartPole-v1", "ars", out=f"é→/{seed}", seed=seed, **TINY)
    assert main(["report", "é→"]) == 0
    assert main(["compare", "CartPole-v1", "--algos=ars", "--seeds=2", *FLAGS]) == 0
    printed = stream.buffer.getvalue().decode("cp1252")
    assert "é\\u2192" in printed
    assert "-----" in printed


@pytest.mark.parametrize(
    ("words", "ending"),
    [
        ("CartPole-v1 --potential 3", "unknown setting '--potential'"),
        ("zeppelin-fast-v0", "unknown environment 'zeppelin-fast-v0'"),
        ("ant", "did you mean 'Ant-v5'?"),
        ("halfcheetah", "did you mean 'HalfCheetah-v5'?"),
        ("CartPole-v1 --step 3", "did you mean '--steps'?"),
    ],
)
def test_only_a_near_name_is_offered(cli, words, ending):
    err = cli("train", *words.split())[2]
    assert ending in err
    assert ("did you mean" in err) == ("did you mean" in ending)


def test_a_few_names_are_listed():
    with pytest.raises(genegate.InputError, match=r"'rainbow'; choose from .*cma-es"):
        genegate.train(Aim, "rainbow")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.py", lambda name: genegate.export("run", numpy=name)),
        ("a.onnx", lambda name: genegate.export("run", onnx=name)),
        ("a.html", lambda name: genegate.report("run", out=name)),
    ],
)
def test_only_genegates_own_file_is_replaced(name, write):
    genegate.train(Aim, "ars", out="run", **TINY)
    write(name)
    write(name)
    Path(name).write_text("import genegate  # my own")
    with pytest.raises(genegate.InputError, match=f"{name} exists"):
        write(name)
    assert Path(name).read_text() == "import genegate  # my own"


def test_an_export_by_the_first_release_is_replaced():
    policy = genegate.train(Aim, "ars", **TINY).policy
    Path("a.py").write_text('"""A policy that genegate exported. It needs only NumPy.\n')
    Path("a.onnx").write_bytes(b"\x08\x08\x12\x08genegate:")
    genegate.export(policy, numpy="a.py", onnx="a.onnx")
    assert all(path.stat().st_size > 100 for path in Path().iterdir())


@pytest.mark.parametrize("second", ["mine.py", "missing/a.py", "a.onnx", ".", "a.safetensors"])
def test_no_export_is_written_unless_both_can_be(second):
    policy = genegate.train(Aim, "ars", **TINY).policy
    Path("mine.py").write_text("mine")
    with pytest.raises(genegate.InputError):
        genegate.export(policy, onnx="a.onnx", numpy=second)
    assert list(Path().iterdir()) == [Path("mine.py")]
