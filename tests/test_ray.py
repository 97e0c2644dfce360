"""Ray, on a real cluster of two nodes on the loopback interface."""

import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
from helpers import GENEGATE, table
from tiny_envs import Aim

import genegate

os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
pytestmark = [pytest.mark.xdist_group("ray"), pytest.mark.filterwarnings("ignore:os.fork")]


@pytest.fixture(scope="module")
def cluster():
    import ray
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 2**27}
    cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
    cluster.add_node(**node)
    ray.init(cluster.address)
    yield cluster
    ray.shutdown()
    cluster.shutdown()


def test_a_users_files_reach_the_nodes_and_failures_count_once(cluster):
    Path("neighbour_of_f.py").write_text("CENTRE = 0.25")
    Path("f.py").write_text(
        "import os, time, neighbour_of_f\n"
        "def f(x):\n"
        f"    assert {str(Path.cwd())!r} not in __file__ + neighbour_of_f.__file__\n"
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
    tests = {"PYTHONPATH": str(Path(__file__).parent)}
    printed = subprocess.check_output([*GENEGATE, *words], env=os.environ | tests)
    assert json.loads(printed)["score"] == 10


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
