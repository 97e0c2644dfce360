"""The numbers in an episode's last info, wherever people look for them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import REPOSITORY, table, tensorboard_events
from project_envs import ODD_NAME, Dial

import genegate

DIAL = f"{REPOSITORY}/tests/project_envs.py:Dial"


@pytest.mark.parametrize("algo", ["ars", "a2c"])
def test_they_reach_every_output_and_take_no_name_of_genegates(cli, algo):
    words = ["--algo", algo, "--steps", 3000, "--workers", 1, "--out", "run"]
    _, out, err = cli("train", DIAL, *words)
    last = table("run/metrics.csv")[-1]
    own = [name.removeprefix("info/") for name in last if name.startswith("info/")]
    assert own == ["is_success", "miss", "score", "$array", ODD_NAME]
    assert float(last["info/score"]) == 7
    assert float(last["score"]) == pytest.approx(-5 * float(last["info/miss"]), rel=0.5)
    *_, event = tensorboard_events(next(Path("run").glob("events.*")))
    assert {each.tag: each.simple_value for each in event.summary.value}["info/score"] == 7
    assert "| is_success " in err
    assert "\n  score 7\n" in out
    assert "\x1b" not in out + err + cli("evaluate", "run")[1]
    info = json.loads(Path("run/result.json").read_text())["info"]
    assert info["score"] == [7] * 10
    assert json.loads(cli("evaluate", "run", "--json")[1])["info"] == info
    page = genegate.report("run").read_text("utf-8")
    assert "Training miss" in page
    assert "<td>$array</td><td>8</td>" in page
    assert "<td>info/score</td><td>7</td>" in page
    assert "<img" not in page
    assert genegate.resume("run", total_steps=3500).evaluation.info["$array"] == [8] * 10


def test_a_comparison_is_judged_by_one_in_either_direction(cli):
    entries = {"quick": "ars", "slow": {"algo": "ars", "sigma": 0.001}}

    def judged(**criterion):
        return genegate.compare(Dial, entries, 4, steps=1600, workers=1, out="out", **criterion)

    with pytest.raises(genegate.InputError, match="unknown metric 'mis'; did you mean 'miss'"):
        judged(metric="mis")
    assert len([*Path("out").rglob("result.json")]) < 8
    assert judged(metric="miss").winner == "slow"
    result = judged(metric="miss", lower_is_better=True)
    assert "quick wins. Judged by miss, of which lower is better." in str(result)
    misses = [float(row["info/miss"]) for row in table("out/runs.csv") if row["name"] == "quick"]
    assert result.verdicts[0].standings[0].scores == misses
    assert cli("report", "out", "--metric", "miss")[0] == 0
    assert "slow wins. Judged by miss" in Path("out/report.html").read_text("utf-8")
    assert cli("report", "out", "--lower-is-better")[0] == 2


def test_the_battery_is_trained_validated_and_scored_on_three_years():
    printed = subprocess.check_output(
        [sys.executable, REPOSITORY / "examples/battery.py"], text=True
    )
    *figures, page = (line.split()[-1] for line in printed.splitlines())
    assert len(figures) == 4
    assert min(map(float, figures)) > 60  # doing nothing scores 0
    assert all(
        words in Path(page).read_text("utf-8") for words in ("Training profit", "Validation")
    )
