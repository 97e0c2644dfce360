"""Settings in a TOML file: a user's own, or a run's `config.toml`."""

import tomllib
from pathlib import Path
from typing import Any

from genegate.errors import InputError

CONFIG_FORMAT = 1


def read_toml(path: Path) -> dict[str, Any]:
    """The file's settings, without its record of the format and of library versions."""
    try:
        config = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as cause:
        raise InputError(f"cannot read {path}: {cause.strerror}") from None
    except UnicodeError:
        raise InputError(f"cannot read {path}: save it as UTF-8, which TOML requires") from None
    except tomllib.TOMLDecodeError as cause:
        raise InputError(f"{path} is not valid TOML: {cause}") from None
    config.pop("versions", None)
    if (version := config.pop("format", CONFIG_FORMAT)) != CONFIG_FORMAT:
        raise InputError(f"{path} has format {version!r}, not {CONFIG_FORMAT}; upgrade genegate")
    return config
