"""A fingerprint is the same wherever it is taken."""

import os
import subprocess
import sys
from pathlib import Path


def test_it_is_the_same_in_another_process_and_folder_and_a_longer_script():
    script = """
from pathlib import Path
from genegate.fingerprints import fingerprint
import params
DATA, NAMES = Path(__file__).parent / "data.csv", {"a", "b", "c"}
def f(x): return DATA, NAMES, params.BONUS, x in {"d", "e", "f"}
print(fingerprint(f))
"""

    def printed(folder, text, params):
        Path(folder).mkdir()
        Path(folder, "run.py").write_text(text)
        Path(folder, "params.py").write_text(params)
        variables = os.environ | {"PYTHONHASHSEED": str(len(folder))}
        return subprocess.check_output([sys.executable, f"{folder}/run.py"], env=variables)

    first = printed("a", script, "BONUS = 1")
    assert printed("bb", f"seeds = 9\n{script}", "BONUS = 1\nSEEDS = 9") == first
    assert printed("ccc", script, "BONUS = 2") != first
