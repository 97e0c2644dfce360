"""A user's project on disk, whose every episode pays a known sum."""

from pathlib import Path

ENV = """
import gymnasium
import params

class Paid(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, extra=0, note=""):
        self.extra = extra

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        import late
        return 0, float(params.PAY + late.PAY + self.extra), True, False, {}
"""
QUICK = {"algo": "ars", "steps": 40, "workers": 1}
QUICK_FLAGS = ["--algo", "ars", "--steps", 40, "--workers", 1]


def project(folder=".", pay=1, late=0):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "env.py").write_text(ENV)
    Path(folder, "params.py").write_text(f"PAY = {pay}\n")
    Path(folder, "late.py").write_text(f"PAY = {late}\n")
    return f"{folder}/env.py:Paid"


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("[!.]*") if path.is_file()}


def as_released(run):
    """Leave in a run's settings only what was written before there were fingerprints."""
    path, new = Path(run, "config.toml"), ("fingerprint", "seal", "env_from_run", "env_name")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if not line.startswith(new)))
