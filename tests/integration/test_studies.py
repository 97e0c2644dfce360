"""The papers' experiments, in their smallest forms."""

import json
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from helpers import table
from scipy import stats

import genegate
from genegate.networks.layers import LSTM
from genegate.studies import channel, toy
from genegate.studies.claims import Gain
from genegate.studies.coding import hamming_codebook


def test_the_exact_error_rate_of_known_codes():
    uncoded = np.pad(channel.MESSAGES, [(0, 0), (0, 3)])
    assert channel.bit_error_rate(uncoded, channel.WORDS[:, :4]) == pytest.approx(0.01)
    assert channel.bit_error_rate(uncoded, np.full((128, 4), 0.5)) == pytest.approx(0.25)
    # Hamming's code leaves 3 of 7 bits wrong after 2 flips; the weights after 3 to 7 flips follow.
    p, q = 0.01, 0.99
    wrong = {2: 21 * 3, 3: 7 * 3 + 28 * 4, 4: 7 * 4 + 28 * 3, 5: 21 * 4, 6: 7 * 7, 7: 7}
    expected = sum(bits * p**flips * q ** (7 - flips) for flips, bits in wrong.items()) / 7
    assert channel.least_error_rate(hamming_codebook()) == pytest.approx(expected)


def test_a_coder_is_the_librarys_lstm_from_a_cleared_state():
    coder, rng = channel.Coder(4, 5, 7), np.random.default_rng(0)
    weights = rng.normal(size=coder.size)
    admit, show, new = weights[: coder.gate_weights].reshape(3, 5, 5)
    used = np.hstack([admit, rng.normal(size=(5, 5)), show, new])
    tensors = {"weight": np.vstack([used[:4], rng.normal(size=(5, 20))]), "bias": used[4:]}
    hidden, _ = LSTM(4, 5).step(np, tensors, 2 * channel.MESSAGES - 1, np.zeros((16, 10)))
    linear = weights[coder.gate_weights :].reshape(6, 7)
    np.testing.assert_allclose(
        coder(np, weights, channel.MESSAGES), hidden @ linear[:5] + linear[5]
    )


def test_evolution_alone_finds_a_code_as_good_as_hammings(cli):
    words = ["reproduce", "coding", "--quick", "--seeds", 1, "--json"]
    result = json.loads(cli(*words)[1])
    errors = 0.0
    for message, codeword in enumerate(result["codebook"]):
        for word, decoded in enumerate(result["decoded"]):
            flips = sum(int(a) != b for a, b in zip(f"{word:07b}", codeword, strict=True))
            wrong = sum(int(a) != b for a, b in zip(f"{message:04b}", decoded, strict=True))
            errors += 0.01**flips * 0.99 ** (7 - flips) * wrong / 64
    assert errors == pytest.approx(result["bit_error_rate"])
    assert errors < 0.0009
    (row,) = json.loads(Path(result["out"], "trials/evolved-0-seed-0.json").read_text())
    encoder, decoder = np.split(np.array(row["weights"]), [channel.ENCODER.size])
    assert ((channel.ENCODER(np, encoder, channel.MESSAGES) > 0) == result["codebook"]).all()
    assert ((channel.DECODER(np, decoder, channel.WORDS) > 0) == result["decoded"]).all()
    assert all(float(row[2]) < float(row[3]) for row in result["tables"][1]["rows"])
    assert json.loads(cli(*words)[1]) == result  # with its timings, so nothing ran again


def test_on_the_toy_surface_a_plain_learner_climbs_and_only_gates_hop():
    for learner, hops in (("plain", False), ("gated", True)):
        path = toy.climb(4, 1.2, learner).points[:, 0]
        assert (np.diff(toy.bumps(path).sum(axis=-1)) > -1e-9).all()
        assert (np.linalg.norm(np.diff(path, axis=0), axis=1).max() > 0.5) == hops
    result = genegate.reproduce("toy", "out", seeds=5)
    assert len(table("out/scores.csv")) == 5
    assert len(ElementTree.parse(result.path / "figure-1.svg").getroot()) == 2


@pytest.mark.parametrize(
    ("study", "algos", "claim"),
    [
        ("mujoco", "ppo8,G2PPO", "Starts slower"),
        ("ablations", "G2PPO,Random", "G2PPO beats Random"),
    ],
)
def test_a_training_study_says_its_cost_and_writes_its_scores(cli, study, algos, claim):
    size = ["--envs", "InvertedPendulum-v5", "--steps", 8000, "--seeds", 1, "--algos", algos]
    status, out, err = cli("reproduce", study, *size, "--out", "out")
    assert status == 0
    assert err.startswith("This is 2 runs of 8,000 steps: roughly")
    assert claim in out
    assert claim in Path("out/report.html").read_text("utf-8")
    row = table("out/scores.csv")[-1]
    run = f"out/runs/{row['task']}/{row['name']}/seed-0"
    assert float(row["score"]) == pytest.approx(genegate.evaluate(run).mean, abs=0.01)


def test_the_exploration_study_sets_gates_beside_none(cli):
    size = ["--envs", "FrozenLake8x8-firm", "--steps", 100, "--seeds", 1, "--workers", 1]
    status, out, _ = cli("reproduce", "exploration", *size, "--out", "out")
    assert (status, "too few seeds" in out) == (0, True)
    configs = [path.read_text() for path in sorted(Path("out").rglob("config.toml"))]
    assert ['algo = "g2dqn"' in text for text in configs] == [True, False]
    assert all("output_search = false" in text for text in configs)
    assert "did you mean 'DeepSea-20'" in cli("reproduce", "exploration", "--envs", "DeepSea")[2]


def test_a_gains_interval_is_welchs_and_decides_the_claim():
    first, second = [10, 12, 17], [1, 2, 2.5, 4]
    gain = Gain.of(first, second)
    theirs = stats.ttest_ind(first, second, equal_var=False).confidence_interval()
    assert gain[1:] == pytest.approx(tuple(theirs))
    assert (gain.above(), gain.below()) == ("held", "did not hold")
    assert Gain.of([1, 9], [2, 3]).above() == Gain.of([9], [2]).above() == "too close to tell"
    assert Gain.of([5, 5], [5, 5]).above(or_equal=True) == "held"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("mujoko", "did you mean 'mujoco'"),
        ("toy --steps 5", "has no setting steps"),
    ],
)
def test_bad_input_is_refused(cli, words, message):
    status, _, err = cli("reproduce", *words.split())
    assert (status, message in err) == (2, True)
    assert not list(Path().iterdir())


def test_a_refused_study_leaves_no_folder():
    with pytest.raises(genegate.InputError, match="DeepSea-20"):
        genegate.reproduce("exploration", "out", envs=["DeepSee-20"])
    assert not Path("out").exists()
