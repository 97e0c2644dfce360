"""Telling the user's own runs from those that someone else made.

A run folder names an environment, and building that runs code. So each run is sealed with a key
that stays in the user's state folder, and what the user names themselves is remembered there.
"""

import hmac
import json
import secrets
from contextlib import suppress
from pathlib import Path
from typing import Any

import filelock
import platformdirs

from genegate.writing import write_atomically


def seal(claim: Any) -> str | None:
    """Proof that this user made `claim`. None where the state folder cannot be written."""
    with suppress(OSError):
        return _signature(_own_key(), claim)
    return None


def is_sealed(claim: Any, proof: Any) -> bool:
    with suppress(OSError):
        return bool(proof == _signature((_folder() / "key").read_bytes(), claim))
    return False


def remember(claim: Any) -> None:
    with suppress(OSError):  # the user will have to say it again
        _note(claim).parent.mkdir(parents=True, exist_ok=True)
        _note(claim).touch()


def is_remembered(claim: Any) -> bool:
    with suppress(OSError):
        return _note(claim).exists()
    return False


def _folder() -> Path:
    return platformdirs.user_state_path("genegate", appauthor=False)


def _note(claim: Any) -> Path:
    return _folder() / "named" / _signature(b"", claim)


def _own_key() -> bytes:
    path = _folder() / "key"
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with filelock.FileLock(path.with_name("key.lock")):  # first runs may start together
            if not path.exists():
                write_atomically(path, secrets.token_bytes())
    return path.read_bytes()


def _signature(key: bytes, claim: Any) -> str:
    return hmac.new(key, json.dumps(claim, default=str).encode(), "sha256").hexdigest()[:32]
