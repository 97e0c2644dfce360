"""What changes a fingerprint, and what must not."""

from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from genegate.fingerprints import Reference, fingerprint


def defined(source):
    namespace = {"__name__": "__main__", "np": np, "partial": partial}
    exec(source, namespace)
    return namespace["f"]


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda x: x + VALUE",
        "def f(x, data=VALUE): return data",
        "f = partial(lambda x, data: data, data=VALUE)",
        "f = (lambda data: lambda x: data)(VALUE)",
        "data = np.full(5000, 1.0); data[2500] = VALUE\ndef f(x): return [data for _ in x]",
        "def g(): return VALUE\ndef f(x): return g()",
        "import functools\n@functools.cache\ndef f(x): return VALUE",
        "f = np.vectorize(lambda x: VALUE)",
        "f = lambda x: dict(keyVALUE=x)",
        "state = {'n': 0, 'data': VALUE}\ndef f(x): state['n'] += 1",
        "config = {'data': VALUE}\ndef f(x): config.update(x)",
        "class f:\n bonus = VALUE\n def __init__(self, b): self.bonus = b",
        "class F:\n def set(self, d): self.d = d\n def __call__(self, x): return self.d\n"
        "f = F(); f.set(VALUE)",
        "class F:\n def loss(self, x): info = {}; info['d'] = self.d\n"
        "o = F(); o.d = VALUE; f = o.loss",
    ],
)
def test_whatever_a_callable_depends_on_counts(source):
    one, same, other = (fingerprint(defined(source.replace("VALUE", v))) for v in "334")
    assert one == same != other


@pytest.mark.parametrize(
    "source",
    [
        "n = 0\ndef f(x):\n global n\n n += 1",
        "def make():\n n = 0\n def f(x):\n  nonlocal n\n  n += 1\n return f\nf = make()",
        "calls = []\ndef f(x): calls.append(x)",
        "calls = [0]\ndef f(x): calls[0] += 1",
        "state = {'n': 0}\ndef f(x): state['n'] += 1",
        "cache = {}\ndef f(x): cache[x] = x",
        "def f(x): f.calls += 1\nf.calls = 0",
        "f = partial(lambda x, log: log.append(x), log=[])",
        "rng = np.random.default_rng()\ndef f(x): return rng.normal()",
        "class F:\n n = 0\n def __call__(self, x): self.tick()\n def tick(self): self.n += 1\n"
        "f = F()",
        "class f:\n built = 0\n def __init__(self, x): f.built += 1",
    ],
)
def test_what_a_callable_changes_itself_does_not_count(source):
    f = defined(source)
    before = fingerprint(f)
    f(1)
    assert fingerprint(f) == before


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1", "FrozenLake-v1"])
def test_an_instance_counts_by_its_settings_and_not_by_its_episode(env_id):
    env = gymnasium.make(env_id)
    before = fingerprint(env)
    env.reset(seed=1)
    env.step(env.action_space.sample())
    assert fingerprint(env) == before
    env.unwrapped.gravity = 1.0
    assert fingerprint(env) != before


def test_a_reference_counts_by_what_it_can_run():
    def of(source, neighbour="BONUS = 1"):
        Path("task.py").write_bytes(source.encode())
        Path("bonus.py").write_text(neighbour)
        return fingerprint(Reference("task.py:f"))

    source = "raise SystemExit\ndef f(x):\n    import bonus\n    return g(x)\ndef g(x): return 1\n"
    first = of(source)
    assert of(source.replace("\n", "  # why\r\n")) == first
    assert of(f"'Docs.'\n{source}def main(): 5\nif __name__ == '__main__': main()") == first
    assert of(source.replace("return 1", "return 2")) != first
    assert of(source, "BONUS = 2") != first
