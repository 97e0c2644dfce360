"""Ray, on a real cluster of two nodes on the loopback interface."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from helpers import GENEGATE, table
from tiny_envs import Aim

import genegate
from genegate.workers.ray_session import without_cloud_lookups

os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
TESTS = Path(__file__).parents[1]
pytestmark = [pytest.mark.xdist_group("ray"), pytest.mark.filterwarnings("ignore:os.fork")]


@pytest.fixture(scope="module", autouse=True)
def refused(tmp_path_factory):
    """Every Python process that these tests start is held to loopback, and logs what it tried."""
    log = tmp_path_factory.mktemp("network") / "refused"
    log.touch()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REFUSED_ADDRESSES", str(log))
        patch.setenv("GRPC_ENABLE_FORK_SUPPORT", "0")  # with it, a fork in Ray's server can die
        for folder in (TESTS, TESTS / "loopback_only"):
            patch.setenv("PYTHONPATH", str(folder), prepend=os.pathsep)
        yield log


@pytest.fixture(autouse=True)
def nothing_beyond_loopback(refused):
    yield
    tried = refused.read_text()
    refused.write_text("")
    assert not tried


@pytest.fixture(scope="module")
def client_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@pytest.fixture(scope="module")
def cluster(refused, client_port):
    import ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 2**27}
    head = {"include_dashboard": False, "ray_client_server_port": client_port}
    with without_cloud_lookups():
        cluster = Cluster(True, head_node_args=node | head)
        cluster.add_node(**node, num_gpus=1)
    ray.init(cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def test_a_users_files_reach_the_nodes_and_failures_count_once(cluster):
    Path("neighbour_of_f.py").write_text("CENTRE = 0.25")
    Path("f.py").write_text(
        "import os, time, neighbour_of_f\n"
        "def f(x):\n"
        "    loaders = __loader__, neighbour_of_f.__loader__\n"  # no node reads this disk
        "    assert not any(type(each).__module__.startswith('_frozen') for each in loaders)\n"
        f"    with open({str(Path('calls').resolve())!r}, 'a') as calls: calls.write('.')\n"
        "    if x > 0.9: os._exit(1)\n"
        "    time.sleep(60 * (x < 0.05))\n"
        "    return abs(x - neighbour_of_f.CENTRE)\n"
    )
    settings = {"budget": 40, "timeout": 1, "sigma": 0.5, "out": "out"}
    found = genegate.minimize("f.py:f", {"x": (0, 1)}, ray=cluster.address, **settings)
    failures = " ".join(row["failure"] for row in table("out/evaluations.csv"))
    assert found.fun < 0.05
    assert "died" in failures
    assert "timeout" in failures
    assert len(Path("calls").read_text()) == found.nfev == 40


def test_tuning_runs_on_the_cluster(cluster):
    small = {"steps": 40, "population": 4, "trials": 2, "seeds": 4, "workers": 1}
    tuned = genegate.tune("tiny_envs:Reach", "ars", ray=cluster.address, **small)
    assert {run["state"] for run in tuned.runs} == {"finished"}


def test_a_task_sees_no_gpu_that_it_did_not_reserve(cluster):
    def visible(x):
        return float((os.getenv("CUDA_VISIBLE_DEVICES"), os.getenv("JAX_PLATFORMS")) != ("", "cpu"))

    assert genegate.minimize(visible, [0], budget=1, workers=1, ray=cluster.address).fun == 0


def test_a_machine_with_no_node_joins_and_keeps_its_sigterm_handler(cluster):
    program = """
import signal, sys, genegate
from ray._private import services

# The cluster's nodes stand for other machines', so they are hidden.
find, elsewhere = services.find_node_ids, services.find_node_ids()
services.find_node_ids = lambda: find() - elsewhere
heard = []
signal.signal(signal.SIGTERM, lambda *_: heard.append(True))
assert genegate.minimize(lambda x: 7.0, [0], budget=1, workers=1, ray=sys.argv[1]).fun == 7
signal.raise_signal(signal.SIGTERM)
assert heard, "the handler is lost"
assert not services.find_node_ids(), "the node is left"
"""
    subprocess.run([sys.executable, "-c", program, cluster.address], check=True)


def test_a_client_connects_with_no_node(cluster, client_port):
    words = ["minimize", "objectives:sphere", "--x0", "1", "--budget", "2", "--workers", "1"]
    address = f"ray://127.0.0.1:{client_port}"
    printed = subprocess.check_output([*GENEGATE, *words, "--ray", address, "--json"])
    assert json.loads(printed)["nfev"] == 2


def test_the_time_limit_ends_a_hang_on_a_node(cluster):
    class HangsOnANode(Aim):
        driver = os.getpid()

        def reset(self, **options):
            from genegate.workers import watchdog

            if os.getpid() != self.driver:
                watchdog.current.get().patience = 0.5
                time.sleep(600)
            return super().reset(**options)

    with pytest.raises(genegate.RunError, match=r"HangsOnANode.reset .* the time limit ended it"):
        genegate.train(HangsOnANode, "ars", time_limit=0.1, workers=1, ray=cluster.address)


def test_a_comparisons_runs_come_back_from_the_nodes(cluster):
    arguments = Aim, ["ars", "cma-es"], 2
    there = genegate.compare(*arguments, steps=2000, ray=cluster.address, out="out")
    here = genegate.compare(*arguments, steps=2000)
    assert [run["score"] for run in there.runs] == [run["score"] for run in here.runs]
    assert genegate.evaluate("out/Aim/ars/seed-0", Aim).mean == here.runs[0]["score"]
    Path("out/Aim/ars/seed-0/result.json").unlink()
    again = genegate.compare(*arguments, steps=2000, ray=cluster.address, out="out")
    assert again.verdicts == there.verdicts


def test_ars_gives_the_local_policy_also_when_a_node_is_lost(cluster):
    def policy(name, **options):
        genegate.train("Pendulum-v1", "ars", steps=40_000, out=name, **options)
        return Path(name, "policy.safetensors").read_bytes()

    def stop_a_node(record):
        if record["generation"] == 4:
            cluster.remove_node(*cluster.worker_nodes, allow_graceful=False)

    local = policy("local", workers=1)
    assert policy("whole", ray=cluster.address) == local
    assert policy("lost", ray=cluster.address, progress=stop_a_node) == local
    assert not cluster.worker_nodes


def test_the_command_line_starts_a_private_ray():
    Path("task.py").write_text("from tiny_envs import Echo")
    words = ["train", "task.py:Echo", "--algo", "ars", "--steps", "1e4", "--ray", "local", "--json"]
    assert json.loads(subprocess.check_output([*GENEGATE, *words]))["score"] == 10


def test_the_loopback_guard_logs_and_refuses(refused):
    # Only the audit event is raised, so nothing is sent whether the guard works or not.
    attempt = "import sys; sys.audit('socket.getaddrinfo', 'elsewhere.invalid', 80, 0, 0, 0)"
    assert subprocess.run([sys.executable, "-c", attempt], capture_output=True).returncode
    assert refused.read_text() == "elsewhere.invalid\n"
    refused.write_text("")


def test_what_ray_cannot_do_is_refused():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unused.getsockname()[1]}"
        for algo, address, message in [
            ("ppo", "local", "not ppo's"),
            ("ars", "127.0.0.1", "HOST:PORT"),
            ("ars", closed, "cannot reach Ray"),
        ]:
            words = ["train", "CartPole-v1", "--algo", algo, "--ray", address]
            done = subprocess.run([*GENEGATE, *words], capture_output=True, text=True)
            assert (done.returncode, message in done.stderr) == (2, True)
    assert not list(Path().iterdir())
