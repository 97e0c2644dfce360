"""Writes settings.md from the settings' declarations."""

from pathlib import Path
from typing import Literal, get_args, get_origin

from genegate.algorithms.registry import TRAIN
from genegate.cli.parser import default_text
from genegate.evolution.strategies import MINIMIZE
from genegate.settings.presets import PRESETS

PAGE = Path(__file__).with_suffix(".md")
TEMPLATE = """# Settings

Each is a keyword in Python, a key in a [settings file](runs.md#settings-files), and a flag with
hyphens: `learning_rate` is `--learning-rate`. A count may be written as `1e6`.
Some defaults follow [images](pixels.md#defaults),
[wide observations and small budgets](defaults.md#the-gradient-settings), or, for
[SAC and DQN](off-policy.md#time-against-score), any budget.

## train
{train}
## minimize
{minimize}
## Presets

`--preset` gives the settings of the [gated networks' paper](genetic-gates.md) to `g2ppo`, `g2ac`,
`ppo` or `a2c`.

{presets}

## Limits

Input past these is refused before any work starts.

| What | At most |
|---|---|
| Steps, or evaluations | 10¹² |
| Actors; workers; seeds in a comparison | 4,096; 1,024; 1,000 |
| Hidden layers; units in each; weights in all | 16; 8,192; 100 million |
| Values in an observation; outputs for an action | 2²⁴; 2²⁰ |
| Values in a batch: actors, times horizon, times the widest layer | 2²⁸ |
| Values drawn from a replay for one rollout; bytes in a replay | 2²⁸; 2³¹ |
| Population; values in a generation | 100,000; 2²⁹ |
| Dimensions of `minimize` | 10 million |
"""


def table(header, rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def tables(catalogue):
    groups = {}
    fields = {n: f for entry in catalogue.algorithms.values() for n, f in entry.fields.items()}
    for name, field in fields.items():
        owners = catalogue.owners(name)
        title = "every algorithm" if owners == [*catalogue.algorithms] else ", ".join(owners)
        options = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
        meaning = field.description + f" ({', '.join(options)})" * bool(options)
        row = [f"`{name}`", default_text(catalogue, name), meaning]
        groups.setdefault(title, []).append([cell.replace("*", r"\*") for cell in row])
    header = ["Setting", "Default", "Meaning"]
    return "".join(
        f"\n### For {title}\n\n{table(header, rows)}\n" for title, rows in groups.items()
    )


def text():
    names = dict.fromkeys(name for preset in PRESETS.values() for name in preset)
    rows = [[f"`{n}`", *(str(p.get(n, "")).lower() for p in PRESETS.values())] for n in names]
    presets = table(["Setting", *(f"`{name}`" for name in PRESETS)], rows)
    return TEMPLATE.format(train=tables(TRAIN), minimize=tables(MINIMIZE), presets=presets)


if __name__ == "__main__":
    PAGE.write_text(text(), "utf-8")
