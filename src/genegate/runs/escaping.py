"""A user's text as part of a path or of a command."""

import re
import shlex
import sys


def slug(text: str) -> str:
    """`text` as one harmless part of a path."""
    return re.sub(r"[^\w.-]+", "-", text).strip(".-")[:60]


def shell_word(text: str) -> str:
    """`text` as one word of a command that the user can paste."""
    if sys.platform != "win32":
        return shlex.quote(text)
    # cmd.exe knows only double quotes, and expands %NAME% even inside them.
    quoted = '"' + re.sub(r"(\\+)$", r"\1\1", text).replace('"', '""').replace("%", '"^%"') + '"'
    return text if re.fullmatch(r"[\w./\\:-]+", text) else quoted
