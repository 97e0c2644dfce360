"""The user's own code: finding it, holding it as it was at the start of a run, and shipping it."""

from genegate.usercode.files import absolute
from genegate.usercode.shipping import Sources, installed, load_module, sources

__all__ = ["Sources", "absolute", "installed", "load_module", "sources"]
