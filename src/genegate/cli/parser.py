"""The commands and their flags. Settings' flags and help come from their declarations."""

import argparse
import re
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NoReturn, get_args, get_origin

from pydantic.fields import FieldInfo

from genegate import __version__
from genegate.errors import InputError, unknown_name
from genegate.settings.catalogue import Catalogue, Entry
from genegate.settings.jobs import (
    CompareSettings,
    EvaluateSettings,
    StudySettings,
    TrainSettings,
    TuneSettings,
)
from genegate.settings.presets import PRESETS


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A flag that is not given stays out of the result, so the library's default applies.
        super().__init__(allow_abbrev=False, argument_default=argparse.SUPPRESS, **options)
        # argparse takes -1e3 for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def check_flags(self, words: Iterable[str]) -> None:
        for word in words:
            name = word.partition("=")[0]
            if name.startswith("--") and name not in self._option_string_actions:
                raise unknown_name("setting", name, self._option_string_actions)


def parse(words: Sequence[str]) -> dict[str, Any]:
    """The command's name under `command`, and the options that were given."""
    parser = _Parser(
        prog="genegate",
        description="Train control policies by gradient, by evolution or by both.",
        epilog="Try: genegate train CartPole-v1 --steps 1e5",
    )
    parser.add_argument("--version", action="version", version=f"genegate {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    commands = {}
    for name, (summary, add_flags) in _COMMANDS.items():
        command = commands[name] = subparsers.add_parser(name, help=summary, description=summary)
        if name in words[:1]:  # the others' flags would only import algorithms for nothing
            add_flags(command)
            command.add_argument("--json", action="store_true", help="print the result as JSON")
    if words and not words[0].startswith("-"):
        if words[0] not in commands:
            raise unknown_name("command", words[0], commands)
        commands[words[0]].check_flags(words[1:])
    return vars(parser.parse_args(words or ["--help"]))


def _train_flags(parser: _Parser) -> None:
    from genegate.algorithms.registry import DEFAULT_ALGORITHM, TRAIN

    parser.usage = "genegate train ENV [--algo NAME] [--steps N] [--out DIR] [--SETTING VALUE]..."
    parser.add_argument("env", metavar="ENV", nargs="?", help=_ENV_HELP)
    parser.add_argument("--out", metavar="DIR", help="the run folder (default: runs/ENV-ALGO-N)")
    parser.add_argument("--preset", metavar="NAME", help=f"a paper's: {', '.join(PRESETS)}")
    parser.add_argument("--init", metavar="RUN", help="a saved policy to start from")
    _env_arg_flag(parser)
    _validation_flag(parser)
    _algorithm_flags(parser, TRAIN, DEFAULT_ALGORITHM)


def _minimize_flags(parser: _Parser) -> None:
    from genegate.evolution.strategies import DEFAULT_STRATEGY, MINIMIZE

    parser.usage = (
        "genegate minimize FILE.py:FUNCTION --param NAME=LOW:HIGH... [--SETTING VALUE]..."
    )
    parser.add_argument("f", metavar="FILE.py:FUNCTION", help="or package.module:function")
    parser.add_argument(
        "--param",
        action="append",
        metavar="NAME=LOW:HIGH[:log|:int]",
        help="a keyword parameter of the function, and its range; or NAME=A,B,C for a choice",
    )
    parser.add_argument(
        "--start", action="append", metavar="NAME=VALUE", help="a parameter's first value"
    )
    parser.add_argument(
        "--constraint",
        action="append",
        dest="constraints",
        metavar="FILE.py:FUNCTION",
        help="takes what the function takes, and returns at most 0 where the point is feasible",
    )
    parser.add_argument("--x0", metavar="X,X,...", help="the start, for a function of a vector")
    parser.add_argument("--bounds", metavar="LOW:HIGH", help="the bounds of that vector")
    parser.add_argument(
        "--sigma",
        metavar="X",
        help="the first standard deviation: in x0's units, or as a share of each --param's range",
    )
    parser.add_argument("--out", metavar="DIR", help="keep every evaluation here, and resume")
    _algorithm_flags(parser, MINIMIZE, DEFAULT_STRATEGY)


def _algorithm_flags(parser: _Parser, catalogue: Catalogue[Entry], default: str) -> None:
    algorithms = list(catalogue.algorithms)
    parser.add_argument(
        "--algo", metavar="NAME", help=f"{', '.join(algorithms)} (default: {default})"
    )
    parser.add_argument("--config", metavar="FILE.toml", help="settings; flags take precedence")
    _ray_flag(parser)
    groups: dict[str, Any] = {}
    for name, field in {n: f for a in algorithms for n, f in catalogue[a].fields.items()}.items():
        owners = catalogue.owners(name)
        title = f"settings of {'every algorithm' if owners == algorithms else ', '.join(owners)}"
        if title not in groups:
            groups[title] = parser.add_argument_group(title)
        _setting_flag(groups[title], name, field, default_text(catalogue, name))


def _compare_flags(parser: _Parser) -> None:
    from genegate.algorithms.registry import TRAIN

    parser.usage = "genegate compare ENV... [--algos NAME,...] [--seeds N] [--SETTING VALUE]..."
    parser.epilog = "Any other setting of train applies to each algorithm that has it."
    parser.add_argument("envs", metavar="ENV", nargs="+", help=_ENV_HELP)
    parser.add_argument(
        "--algos",
        metavar="NAME,...",
        help="each as ALGO or ALGO:SETTING=VALUE:... (default: ppo,g2ppo,ars)",
    )
    parser.add_argument(
        "--out", metavar="DIR", help="resumed if it exists (default: runs/compare-*)"
    )
    parser.add_argument("--preset", metavar="NAME", help=f"a paper's: {', '.join(PRESETS)}")
    _env_arg_flag(parser)
    _validation_flag(parser)
    _metric_flags(parser)
    _ray_flag(parser)
    shown = {"steps": TrainSettings.model_fields["steps"], **CompareSettings.model_fields}
    for name, field in shown.items():
        _setting_flag(parser, name, field, _as_typed(field.default))
    _unlisted_flags(parser, TRAIN, shown)


def _tune_flags(parser: _Parser) -> None:
    from genegate.algorithms.registry import DEFAULT_ALGORITHM, TRAIN

    parser.usage = (
        "genegate tune ENV [--algo NAME] [--steps N] [--trials N] [--param NAME=RANGE]..."
    )
    parser.epilog = "Any other setting of train holds for every run, and is not searched."
    parser.add_argument("env", metavar="ENV", help=_ENV_HELP)
    algorithms = f"{', '.join(TRAIN.algorithms)} (default: {DEFAULT_ALGORITHM})"
    parser.add_argument("--algo", metavar="NAME", help=algorithms)
    parser.add_argument(
        "--param",
        action="append",
        metavar="NAME=LOW:HIGH[:log|:int]",
        help="a setting to search, or NAME=A,B,C for a choice; in place of the algorithm's own",
    )
    parser.add_argument("--out", metavar="DIR", help="resumed if it exists (default: runs/tune-*)")
    parser.add_argument("--preset", metavar="NAME", help=f"a paper's: {', '.join(PRESETS)}")
    _env_arg_flag(parser)
    _ray_flag(parser)
    for name, field in TuneSettings.model_fields.items():
        _setting_flag(parser, name, field, _as_typed(field.default))
    _unlisted_flags(parser, TRAIN, TuneSettings.model_fields)


def _unlisted_flags(parser: _Parser, catalogue: Catalogue[Entry], listed: Iterable[str]) -> None:
    settings = {name for entry in catalogue.algorithms.values() for name in entry.fields}
    for name in settings - {*listed}:
        parser.add_argument(f"--{name.replace('_', '-')}", help=argparse.SUPPRESS)


def _report_flags(parser: _Parser) -> None:
    parser.add_argument("folders", metavar="DIR", nargs="+", help="runs, or folders that hold them")
    parser.add_argument("--out", metavar="FILE", help="the page (default: DIR/report.html)")
    _metric_flags(parser)
    _setting_flag(parser, "target", CompareSettings.model_fields["target"], "")


def _reproduce_flags(parser: _Parser) -> None:
    parser.add_argument(
        "study",
        metavar="STUDY",
        help="toy, mujoco, ablations, atari, minatar, exploration or coding",
    )
    parser.add_argument("--out", metavar="DIR", help="resumed if it exists (default: runs/STUDY)")
    _ray_flag(parser)
    for name, field in StudySettings.model_fields.items():
        _setting_flag(parser, name, field, _as_typed(field.default))


def _ray_flag(parser: _Parser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="run on Ray: HOST:PORT, auto or local")


def _resume_flags(parser: _Parser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder")
    parser.add_argument("--env", help=f"{_ENV_HELP} (default: the one that it was trained on)")
    _env_arg_flag(parser)
    _validation_flag(parser)
    parser.add_argument("--total-steps", metavar="N", help="a new budget for the whole run")
    _ray_flag(parser)
    parser.add_argument("--device", metavar="auto|cpu|gpu", help="where updates run")
    for name in ("workers", "target", "patience", "time_limit"):
        _setting_flag(parser, name, TrainSettings.model_fields[name], "")


def _export_flags(parser: _Parser) -> None:
    parser.add_argument("policy", metavar="RUN", help="a run folder or a policy file")
    parser.add_argument("--onnx", metavar="FILE", help="write an ONNX model")
    parser.add_argument("--numpy", metavar="FILE.py", help="write a module that needs only NumPy")


def _evaluate_flags(parser: _Parser) -> None:
    parser.add_argument("policy", metavar="RUN", help="a run folder or a policy file")
    parser.add_argument("--env", help=f"{_ENV_HELP} (default: the one that it was trained on)")
    _env_arg_flag(parser)
    parser.add_argument("--video", metavar="FILE", help="film the first episode, as .mp4 or .gif")
    for name, field in EvaluateSettings.model_fields.items():
        _setting_flag(parser, name, field, _as_typed(field.default))


_ENV_HELP = "a Gymnasium id, file.py:Name or package.module:Name"
_COMMANDS = {
    "train": ("train a policy, save it and score it", _train_flags),
    "resume": ("continue a run that was stopped, or extend one", _resume_flags),
    "evaluate": ("score a saved policy on fresh episodes", _evaluate_flags),
    "export": ("write a policy in a form that runs without genegate", _export_flags),
    "minimize": ("find the lowest value of a black-box function", _minimize_flags),
    "compare": ("train several algorithms, and say which is better", _compare_flags),
    "tune": ("search for an algorithm's best settings on an environment", _tune_flags),
    "report": ("write one HTML page on any runs", _report_flags),
    "reproduce": ("run a paper's experiment, and set our figures beside its own", _reproduce_flags),
}


def _env_arg_flag(parser: _Parser) -> None:
    parser.add_argument(
        "--env-arg", action="append", metavar="KEY=VALUE", help="an argument for the environment"
    )
    parser.add_argument(
        "--wrapper",
        action="append",
        dest="wrappers",
        metavar="MODULE:Name",
        help="a wrapper round the environment, also as file.py:Name; the first is the innermost",
    )


def _validation_flag(parser: _Parser) -> None:
    parser.add_argument(
        "--validation-env-arg",
        action="append",
        metavar="KEY=VALUE",
        help="laid over --env-arg for a held-out environment, which chooses the policy to keep",
    )


def _metric_flags(parser: _Parser) -> None:
    parser.add_argument("--metric", metavar="NAME", help="judge by this number of the last info")
    parser.add_argument("--lower-is-better", action="store_true", help="for that metric")


def default_text(catalogue: Catalogue[Entry], setting: str) -> str:
    """A setting's default, then the algorithms that have another."""
    algorithms_by_default: dict[str, list[str]] = {}
    for name in catalogue.owners(setting):
        entry = catalogue[name]
        default = entry.defaults.get(setting, entry.fields[setting].default)
        algorithms_by_default.setdefault(_as_typed(default), []).append(name)
    (usual, _), *others = algorithms_by_default.items()
    return "; ".join([usual, *(f"{', '.join(names)}: {text}" for text, names in others)])


def _as_typed(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    return "" if value is None else str(value).lower()


def _setting_flag(group: Any, name: str, field: FieldInfo, default: str) -> None:
    """Values stay text here: the settings' own validation converts them."""
    options: dict[str, Any] = {"metavar": "X"}
    if name in (
        "stochastic",
        "vectorized",
        "noisy",
        "quick",
    ):  # switches, which may stand before a name
        options, default = {"action": "store_true"}, ""
    elif field.annotation is bool:
        options = {"metavar": "true|false", "nargs": "?", "const": True}
    elif get_origin(field.annotation) is Literal:
        options = {"metavar": "|".join(get_args(field.annotation))}
    text = f"{field.description} (default: {default})" if default else field.description
    group.add_argument(f"--{name.replace('_', '-')}", help=text, **options)
