"""The arguments of a run's validation environment, as its `config.toml` records them."""

from collections.abc import Mapping
from typing import Any

from genegate.envs.arguments import format_env_args, parse_env_args
from genegate.envs.sources import EnvSource
from genegate.errors import InputError
from genegate.fingerprints import fingerprint
from genegate.runs.provenance import VALIDATION_ARGS, check_trusted

_AN_OBJECT = "a Python object, with the fingerprint "


def described_validation(source: EnvSource) -> dict[str, Any]:
    """A value that text cannot hold is told from others by its fingerprint."""
    texts = [
        (format_env_args({name: value}) or [f"{name}={_AN_OBJECT}{fingerprint(value)}"])[0]
        for name, value in sorted(source.validation_kwargs.items())
    ]
    return {VALIDATION_ARGS: texts} if texts else {}


def validation_kwargs_in(config: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """`given`, laid over the recorded arguments."""
    recorded = parse_env_args(map(str, config.get(VALIDATION_ARGS, ())))
    recorded = {name: value for name, value in recorded.items() if name not in given}
    if missing := [name for name, value in recorded.items() if str(value).startswith(_AN_OBJECT)]:
        raise InputError(
            f"this run's validation environment had arguments that text cannot hold "
            f"({', '.join(missing)}): pass them again in validation_env_kwargs"
        )
    check_trusted(config, recorded, "--validation-env-arg")
    return recorded | dict(given)
