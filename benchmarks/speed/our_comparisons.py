"""`compare`, `report` and Ray."""

import json
import os
import shutil
import statistics
from itertools import pairwise
from pathlib import Path

import genegate
from benchmarks.speed import our_commands


def ten_runs():
    return {
        "seconds": our_commands.seconds(
            "compare", "HalfCheetah-v5", "--algos", "ppo,g2ppo", "--steps", "1e5"
        )
    }


def hundred_runs():
    """One real run's rows, repeated out to 2M steps, as 5 tasks of 2 entries of 10 seeds."""
    genegate.train("CartPole-v1", steps=1e5, out="one")
    record = Path("one/.metrics.jsonl")
    rows = [json.loads(line) for line in record.read_text().splitlines()]
    rows = [rows[i * len(rows) // 977] | {"steps": 2048 * (i + 1)} for i in range(977)]
    record.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    config = Path("one/config.toml").read_text()
    for i in range(100):
        folder = shutil.copytree("one", Path("runs", str(i)))
        own = f'seed = {i % 10}\nname = "{i // 10 % 2}"\ntask = "{i // 20}"'
        (folder / "config.toml").write_text(config.replace("seed = 0", own))
    return {"seconds": our_commands.seconds("report", "runs")}


def ray_generation(env, generations=30):
    """ARS on two local processes, and on two Ray nodes of one core each."""
    os.environ |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
    from ray.cluster_utils import Cluster

    from genegate.workers import cluster

    def seconds(**options):
        records = []
        steps = 16 * 1000 * generations
        genegate.train(env, "ars", steps=steps, progress=records.append, workers=2, **options)
        return statistics.median(b["seconds"] - a["seconds"] for a, b in pairwise(records))

    def counted(receive):
        def receive_and_count(worker):
            sizes.append(len(worker._ray.get(worker.pending)))
            return receive(worker)

        return receive_and_count

    local, sizes = seconds(), []
    send = cluster._RayWorker.send
    cluster._RayWorker.receive = counted(cluster._RayWorker.receive)
    cluster._RayWorker.send = lambda worker, method, *args: (
        sizes.append(len(cluster.pickle.dumps((method, args)))) or send(worker, method, *args)
    )
    nodes = Cluster(True, head_node_args={"num_cpus": 1, "include_dashboard": False})
    nodes.add_node(num_cpus=1)
    try:
        remote = seconds(ray=nodes.address)
    finally:
        nodes.shutdown()
    return {"local": local, "ray": remote, "sent": sum(sizes[:2]), "received": sum(sizes[2:4])}
