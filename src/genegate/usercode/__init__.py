"""The user's own code: finding it, holding it as it was at the start of a run, and shipping it."""

from genegate.usercode.files import absolute
from genegate.usercode.shipping import installed, sources

__all__ = ["absolute", "installed", "sources"]
