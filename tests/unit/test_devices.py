"""What would run on a GPU, with a stand-in for one."""

from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest

from genegate.algorithms import compilation
from genegate.jobs.contestants import jobs_of


@pytest.mark.parametrize(
    ("settings", "most_at_once"),
    [
        ({}, None),
        ({"hidden": (256, 256)}, 2),
        ({"hidden": (256, 256), "device": "cpu"}, None),
        ({"device": "gpu"}, 2),
    ],
)
def test_only_large_networks_take_the_gpu_and_few_runs_share_it(
    monkeypatch, settings, most_at_once
):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    (job,) = jobs_of(Path("out"), "CartPole-v1", "ppo", 1, None, settings)
    assert job.most_at_once == most_at_once


def test_a_gpu_is_asked_for_deterministic_kernels(monkeypatch):
    on_the_cpu = jax.default_device(jax.devices("cpu")[0])
    monkeypatch.setattr(jax, "default_device", lambda _: on_the_cpu)
    monkeypatch.setattr(
        jax.stages.Lowered, "compile", lambda _, compiler_options: lambda _: compiler_options
    )
    compiled = compilation.Compiled(lambda x: x + 1, SimpleNamespace(platform="gpu"))
    assert compiled(np.zeros(1))["xla_gpu_deterministic_ops"]
