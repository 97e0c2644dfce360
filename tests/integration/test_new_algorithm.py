"""The architecture page's recipe for a new algorithm, followed on a copy of the package."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

from helpers import REPOSITORY

USE = """
import runpy, signal, genegate
from tiny_envs import Echo

settings = {"steps": 12_000, "gamma": 0.5, "workers": 1}
whole = genegate.train(Echo, "g2reinforce", **settings)
try:
    stop = lambda row: signal.raise_signal(signal.SIGINT)
    genegate.train(Echo, "g2reinforce", out="run", progress=stop, **settings)
except KeyboardInterrupt:
    resumed = genegate.resume("run", Echo)
genegate.export("run", numpy="shipped.py")
ours, theirs = whole.policy.parameters, resumed.policy.parameters
print(whole.score, ours.gate.shape, (ours.weights == theirs.weights).all())
print([runpy.run_path("shipped.py")["act"](shown) for shown in (-1, 0, 1)])
"""


def test_reinforce_is_one_file_and_one_line_and_then_trains_with_gates_resumes_and_exports():
    page = (REPOSITORY / "docs/architecture.md").read_text("utf-8")
    source, line = re.findall(r"^```py\n(.*?)^```", page, re.S | re.M)
    assert (source.count("\n") < 100, line.count("\n")) == (True, 1)
    algorithms = Path(shutil.copytree(REPOSITORY / "src/genegate", "genegate"), "algorithms")
    shutil.copy(REPOSITORY / "tests/tiny_envs.py", ".")
    (algorithms / "reinforce.py").write_text(source, "utf-8")
    before, after = (algorithms / "registry.py").read_text("utf-8").split("    {\n")
    imported = "from genegate.algorithms.reinforce import Reinforce\n"
    (algorithms / "registry.py").write_text(f"{imported}{before}{{{line}{after}", "utf-8")
    printed = subprocess.check_output([sys.executable, "-c", USE], text=True)
    assert printed.splitlines() == ["10.0 (64,) True", "[5, 6, 7]"]
