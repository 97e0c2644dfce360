"""What a run's `config.toml` says of its environment, and whether to act on it."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gymnasium

from genegate import usercode
from genegate.envs.arguments import format_env_args, parse_env_args
from genegate.envs.sources import EnvLike, EnvSource, label_of
from genegate.errors import InputError
from genegate.fingerprints import Reference, fingerprint
from genegate.policy.policy import WRAPPERS, Origin
from genegate.runs import ownership
from genegate.runs.escaping import shell_word
from genegate.runs.files import is_from_first_release

VALIDATION_ARGS = "validation_env_args"
_WRAPPERS_FROM_RUN = "wrappers_from_run"
_WORD = re.compile(r"[\w-]*")


class ForeignOrigin(Origin):
    """An origin that may run code, read from a file that is not known to be the user's."""


def described(source: EnvSource) -> dict[str, Any]:
    """The environment's part of a `config.toml`."""
    texts = {name: format_env_args({name: value}) for name, value in source.kwargs.items()}
    env_args = tuple(text[0] for text in texts.values() if text)
    record: dict[str, Any] = {"fingerprint": source.fingerprint}
    if source.origin:
        return source.origin._asdict() | record
    return record | {
        "env_name": source.label,
        "env_args": env_args or None,
        "env_args_not_stored": [name for name, text in texts.items() if not text] or None,
    }


def has_changed(config: Mapping[str, Any], source: EnvSource) -> bool:
    """Whether `source` is known to differ from the environment in a run's `config`."""
    if not is_from_first_release(config):
        return bool(config["fingerprint"] != source.fingerprint)
    if "env" not in config or source.origin is None:
        return False
    # A run from before fingerprints has only names to go by.
    then, now = str(config["env"]), source.origin.env
    if (label_of(then), {*_env_args(config)}) != (source.label, {*source.origin.env_args}):
        return True
    if then == now or ((file := _file(then)) and not file.is_file()):  # it was moved
        return False
    return not (file and _file(now)) or fingerprint(Reference(then)) != fingerprint(Reference(now))


def sealed(config: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """`config` with the user's seal, and with its files' paths relative to `folder`."""
    wrappers = [_path_from(folder, name) for name in _wrappers(_env_args(config))]
    config = {
        **config,
        "env_from_run": _path_from(folder, config.get("env", "")) or None,
        _WRAPPERS_FROM_RUN: wrappers if any(wrappers) else None,
    }
    return config | {"seal": ownership.seal(_claim(config))}


def origin_in(config: Mapping[str, Any], folder: Path) -> Origin | None:
    if "env" not in config:
        return None
    origin = Origin(str(config["env"]), _env_args(config))
    if not _is_own(config):
        return checked(origin)
    env = _beside(folder, config.get("env_from_run", ""), origin.env)
    return Origin(env, _env_args_beside(config, folder))


def checked(origin: Origin) -> Origin:
    """`origin`, marked as foreign unless it is harmless or the user has named it before."""
    if _is_harmless(origin) or ownership.is_remembered(_meaning(origin)):
        return origin
    return ForeignOrigin(*origin)


def vouch_for(origin: Origin | None) -> None:
    """The user has named this environment, so a run that names the very same may use it."""
    if origin is not None and not _is_harmless(origin):
        ownership.remember(_meaning(origin))


def check_trusted(config: Mapping[str, Any], kwargs: Mapping[str, Any], flag: str) -> None:
    """Refuse any text among `kwargs` from someone else's `config`, until it is given by `flag`."""
    doubtful = [f"{n}={value!r}" for n, value in kwargs.items() if not _is_inert(value, False)]
    if doubtful and not _is_own(config):
        raise _not_trusted("an argument", " ".join(f"{flag} {shell_word(a)}" for a in doubtful))


@dataclass(frozen=True)
class Recorded:
    """The environment that a run was trained on."""

    origin: Origin | None
    label: str | None
    env_args: tuple[str, ...] = ()
    args_not_stored: tuple[str, ...] = ()
    trusted: bool = True

    @classmethod
    def of(cls, origin: Origin | None) -> "Recorded":
        if origin is None:
            return cls(None, None)
        trusted = not isinstance(origin, ForeignOrigin)
        return cls(origin, label_of(origin.env), origin.env_args, trusted=trusted)

    @classmethod
    def in_run(cls, config: Mapping[str, Any], folder: Path) -> "Recorded":
        if origin := origin_in(config, folder):
            return cls.of(origin)
        missing = tuple(map(str, config.get("env_args_not_stored", ())))
        own = _is_own(config)
        env_args = _env_args_beside(config, folder) if own else _env_args(config)
        return cls(None, config.get("env_name"), env_args, missing, own)

    def env(self, flag: str = "--env ") -> str:
        """Its name, if it is trusted. Otherwise the error says to pass it with `flag`."""
        assert self.origin is not None
        env = self.origin.env
        if not self.trusted:
            raise _not_trusted(repr(env), f"{flag}{shell_word(env)}{self._doubtful_flags({})}")
        if (file := _file(env)) and not file.is_file():
            raise InputError(f"there is no file {file}; name it with {flag}FILE.py:{self.label}")
        return env

    def kwargs_for(self, env: EnvLike, given: Mapping[str, Any] | None) -> dict[str, Any]:
        """`given`, laid over the recorded arguments if `env` is the environment that had them."""
        given = dict(given or {})
        if not self.is_same_as(env):
            return given
        if missing := [name for name in self.args_not_stored if name not in given]:
            if WRAPPERS in missing:
                raise InputError("this run's wrappers are Python objects: pass them again")
            raise InputError(
                f"this run's environment had arguments that text cannot hold "
                f"({', '.join(missing)}): pass them again in env_kwargs"
            )
        if not self.trusted and (flags := self._doubtful_flags(given)):
            named = "a wrapper" if flags.startswith(" --wrapper") else "an argument"
            raise _not_trusted(named, flags.strip())
        return parse_env_args(self.env_args) | given

    def _doubtful_flags(self, given: Mapping[str, Any]) -> str:
        """The arguments that could name a module or a file, as the user would type them."""
        return "".join(
            _as_flags(name, value)
            for name, value in parse_env_args(self.env_args).items()
            if name not in given and not _is_inert(value, words=True)
        )

    def is_same_as(self, env: EnvLike) -> bool:
        if isinstance(env, gymnasium.Env | gymnasium.vector.VectorEnv | EnvSource):
            return False
        if label_of(env) != self.label:
            return False
        old = _file(self.origin.env) if self.origin else None
        new = _file(env) if isinstance(env, str) else None
        return not (old and new and old.name != new.name and old.is_file())


def _as_flags(name: str, value: Any) -> str:
    if name == WRAPPERS and isinstance(value, list):
        return "".join(f" --wrapper {shell_word(str(each))}" for each in value)
    return f" --env-arg {shell_word(f'{name}={value!r}')}"


def _file(env: str) -> Path | None:
    location = env.rpartition(":")[0]
    return Path(location) if location.endswith(".py") else None


def _env_args(config: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(map(str, config.get("env_args") or ()))


def _wrappers(env_args: tuple[str, ...]) -> list[str]:
    wrappers = parse_env_args(env_args).get(WRAPPERS)
    return [*map(str, wrappers)] if isinstance(wrappers, list) else []


def _path_from(folder: Path, name: str) -> str:
    """That of the file in `file.py:Name`, or "" if there is none."""
    if file := _file(name):
        with suppress(ValueError):  # on another of Windows' drives
            return Path(os.path.relpath(file, folder.resolve())).as_posix()
    return ""


def _beside(folder: Path, path: str, name: str) -> str:
    """`name`, in the file at `path` from `folder` if there is one, as in a copied project."""
    file = folder.resolve() / path
    return usercode.absolute(f"{file}:{label_of(name)}") if file.is_file() else name


def _env_args_beside(config: Mapping[str, Any], folder: Path) -> tuple[str, ...]:
    env_args = _env_args(config)
    if _WRAPPERS_FROM_RUN not in config:
        return env_args
    pairs = zip(config[_WRAPPERS_FROM_RUN], _wrappers(env_args), strict=True)
    moved = f"{WRAPPERS}={[_beside(folder, *pair) for pair in pairs]!r}"
    return tuple(moved if each.startswith(f"{WRAPPERS}=") else each for each in env_args)


def _claim(config: Mapping[str, Any]) -> list[Any]:
    rare = [{key: config[key]} for key in (VALIDATION_ARGS, _WRAPPERS_FROM_RUN) if config.get(key)]
    return [*map(config.get, ("env", "env_name", "env_from_run")), _env_args(config), *rare]


def _is_own(config: Mapping[str, Any]) -> bool:
    return ownership.is_sealed(_claim(config), config.get("seal"))


def _meaning(origin: Origin) -> list[Any]:
    """What to remember: with the working folder, if the name depends on that."""
    names = [origin.env, *_wrappers(origin.env_args)]
    anywhere = all(file.is_absolute() if (file := _file(n)) else ":" not in n for n in names)
    return [origin.env, sorted(origin.env_args), None if anywhere else Path.cwd()]


def _is_harmless(origin: Origin) -> bool:
    """A registered id, with no argument that could name a module, a file or an address."""
    if origin.names_code:
        return False
    spec = gymnasium.registry.get(origin.env)
    # Gymnasium's own tasks take words such as FrozenLake's "8x8"; others might import one.
    known = spec and str(spec.entry_point).startswith(("gymnasium.envs.", "ale_py."))
    takes_words = bool(known) or origin.env.startswith("ALE/")
    return _is_inert(parse_env_args(origin.env_args), takes_words)


def _is_inert(value: Any, words: bool) -> bool:
    if isinstance(value, dict):
        return all(_is_inert(key, True) and _is_inert(value[key], words) for key in value)
    if isinstance(value, list | tuple | set):
        return all(_is_inert(each, words) for each in value)
    if isinstance(value, str):
        return words and _WORD.fullmatch(value) is not None
    return not isinstance(value, bytes)


def _not_trusted(named: str, command: str) -> InputError:
    printable = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in command)
    return InputError(
        f"this run names {named}, which could run code, and it is not known to be your own run. "
        f"If you trust it, name it yourself: {printable}"
    )
