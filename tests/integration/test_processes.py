"""Hangs, crashes and signals leave no process behind, and the host program as it was."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing import connection
from pathlib import Path

import psutil
import pytest
import stuck_envs
from helpers import all_gone, live_workers, started, wait_until
from stuck_envs import Hangs, Slow
from threadpoolctl import threadpool_info
from tiny_envs import Aim

import genegate
from genegate.workers import watchdog

ENVS = stuck_envs.__file__
SMALL = {"population": 2, "eval_episodes": 1}
IMPATIENT_GENEGATE = """
import sys
from genegate.cli.main import main
from genegate.workers import watchdog
watchdog.LEAST_PATIENCE, watchdog.SECONDS_BETWEEN_LOOKS = 1.5, 0.1
sys.exit(main())
"""


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(watchdog, "LEAST_PATIENCE", 0.5)
    monkeypatch.setattr(watchdog, "SECONDS_BETWEEN_LOOKS", 0.05)


def simulators():
    found = []
    for pid in Path("simulators").read_text().split():
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(int(pid)))
    return found


@pytest.mark.parametrize("how", ["sleep", "retry"])
def test_the_time_limit_ends_a_hang_in_the_probe_which_is_named_first(how, caplog):
    with pytest.raises(genegate.RunError, match=r"Hangs.reset \(stuck_envs.py, line \d+\) has not"):
        genegate.train(Hangs, "ars", env_kwargs={"how": how}, time_limit=2, out="run")
    assert "still waiting: Hangs.reset" in caplog.text
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("workers", "how", "where", "steps", "named"),
    [
        (1, "sleep", "step", 1e9, "Hangs.step"),
        (1, "sleep", "reset", 1, "Hangs.reset"),  # in the final scoring
        (2, "c", "reset", 1e9, "Hangs.reset"),
        (2, "gil", "step", 1e9, "compiled code in Hangs"),
    ],
)
def test_the_time_limit_ends_a_later_hang_and_the_run_resumes(workers, how, where, steps, named):
    arguments = {"how": how, "where": where, "when": "now"}
    settings = {"steps": steps, "workers": workers, "time_limit": 0.01, **SMALL}
    with pytest.raises(genegate.RunError, match=f"{named}.* the time limit ended it"):
        genegate.train(
            f"{ENVS}:Hangs",
            "ars",
            env_kwargs=arguments,
            out="run",
            progress=lambda record: Path("now").touch(),
            **settings,
        )
    assert not live_workers()
    Path("now").unlink()
    assert genegate.resume("run", time_limit=0.01, workers=1).steps > 0


def test_the_time_limit_ends_a_hang_in_a_thread():
    with ThreadPoolExecutor() as threads:
        run = threads.submit(genegate.train, Hangs, env_kwargs={"how": "retry"}, time_limit=0.1)
    assert "the time limit ended it" in str(run.exception())


def test_a_slow_simulator_is_waited_for(caplog):
    run = genegate.train(Slow, "ars", time_limit=0.01, workers=1, population=4, eval_episodes=6)
    assert (run.stopped_by, caplog.text) == ("time_limit", "")


def test_a_call_is_waited_for_longer_once_a_long_one_has_returned():
    class SlowAtEachEnd(Aim):
        def reset(self, **options):
            time.sleep(delays.pop() if delays else 0)
            return super().reset(**options)

    def pass_the_limit(record):
        time.sleep(max(0, limit - record["seconds"]))
        delays.append(1.0)

    delays, limit = [1.0], 1.5
    settings = {"steps": 1, "workers": 1, "time_limit": limit, **SMALL}
    genegate.train(SlowAtEachEnd, "ars", progress=pass_the_limit, **settings)
    assert not delays


@pytest.mark.parametrize(
    ("how", "workers", "stop", "status"),
    [
        ("sleep", 1, "signal", 130),
        ("gil", 2, "signal", 130),
        ("gil", 1, "signal", -signal.SIGKILL),
        ("c", 1, "time limit", -signal.SIGKILL),
    ],
)
def test_the_command_line_gets_out_of_any_hang(how, workers, stop, status):
    words = ["train", f"{ENVS}:Hangs", "--algo=ars", "--steps=1e9", "--out=run"]
    words += [
        f"--workers={workers}",
        f"--env-arg=how={how}",
    ]
    words += ["--env-arg=when=run/policy.safetensors"]
    words += ["--time-limit=0.1"] * (stop == "time limit")
    command = [sys.executable, "-c", IMPATIENT_GENEGATE, *words]
    process = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
    try:
        wait_until(Path("hanging").exists, process)
        children = psutil.Process(process.pid).children(recursive=True)
        if stop == "signal":
            time.sleep(3.5 * (how == "sleep"))  # a call that is long overdue still ends cleanly
            process.terminate()
        _, err = process.communicate(timeout=60)
    finally:
        process.kill()
    assert process.returncode == status, err
    assert "whatever was saved is kept" in err
    assert all_gone(children)
    genegate.load("run")


def test_a_crashed_workers_simulators_end_with_it():
    with pytest.raises(genegate.RunError, match="died"):
        genegate.minimize(f"{ENVS}:crashes", [0], budget=2)
    assert len(Path("simulators").read_text().split()) == 2
    assert all_gone(simulators())


def test_a_worker_that_is_stuck_in_c_ends_with_its_killed_parent():
    with started("minimize", f"{ENVS}:sticks", "--param", "x=0:1") as process:
        wait_until(Path("hanging").exists, process)
        children = psutil.Process(process.pid).children(recursive=True)
        process.kill()
    assert set(simulators()) < set(children)
    assert all_gone(children)


def test_a_wait_that_ctrl_c_interrupts_as_on_windows_is_no_death(monkeypatch):
    def interrupting_every_other_call(function):
        calls = iter(range(10**6))

        def stand_in(*arguments):
            if next(calls) % 2 == 0:
                raise InterruptedError
            return function(*arguments)

        return stand_in

    for name in ("recv", "send_bytes"):
        method = getattr(connection.Connection, name)
        monkeypatch.setattr(connection.Connection, name, interrupting_every_other_call(method))
    monkeypatch.setattr(connection, "wait", interrupting_every_other_call(connection.wait))
    assert genegate.minimize("objectives:sphere", [1], budget=6).failures == 0


def test_the_blas_that_whitening_loads_has_one_thread_too():
    script = """
import genegate, threadpoolctl
def show(record):
    pools = threadpoolctl.threadpool_info()
    print([pool["num_threads"] for pool in pools if pool["user_api"] == "blas"])
genegate.train("CartPole-v1", "a2c", steps=1, workers=1, whiten_inputs=True, progress=show)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[1, 1]\n"


def test_overlapping_runs_in_threads_give_blas_its_threads_back():
    first_in, second_in, first_out = (threading.Event() for _ in range(3))
    seen = []

    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def train(reached, wait_for):
        def meet(record):
            reached.set()
            assert wait_for.wait(60)
            seen.append(blas_threads())

        genegate.train(Aim, "ars", steps=1, workers=1, progress=meet, **SMALL)

    before = blas_threads()
    if before == {1}:
        pytest.skip("BLAS has only one thread here")
    with ThreadPoolExecutor() as threads:
        first = threads.submit(train, first_in, second_in)
        first_in.wait(60)
        second = threads.submit(train, second_in, first_out)
        first.result()
        first_out.set()
        second.result()
        assert (seen, blas_threads()) == ([{1}, {1}], before)
