"""Source files without what cannot affect a result: layout, comments, docstrings, unused code."""

import ast
import re
from collections.abc import Iterable

from genegate.usercode.files import Files, without_main_block

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
# With any of these, a definition can be used without being named.
_REFLECTION = {"globals", "locals", "vars", "eval", "exec", "modules", "getattr"}
_REFLECTION |= {"__subclasses__", "__init_subclass__", "metaclass"}


def canonical(files: Files, module: str, name: str) -> list[tuple[str, str | bytes]]:
    """The text of each file, of which `module` need only provide `name`."""
    trees = {each: tree for each, file in files.items() if (tree := file.parsed())}
    for tree in trees.values():
        tree.body = without_main_block(tree.body)
        for node in ast.walk(tree):
            if isinstance(node, ast.Module | _Definition) and ast.get_docstring(node) is not None:
                del node.body[0]
    # A file that its neighbours import is there under two names.
    own = [each for each in trees if module in files and files[each].path == files[module].path]
    used = _words(tree for each, tree in trees.items() if each not in own) - _REFLECTION
    for each in own:
        trees[each].body = _needed(trees[each].body, used | {name})
    return [
        ("" if each == module else each, ast.unparse(trees[each]) if each in trees else file.text)
        for each, file in sorted(files.items())
    ]


def _needed(statements: list[ast.stmt], used: set[str]) -> list[ast.stmt]:
    unused = [s for s in statements if isinstance(s, _Definition) and not s.decorator_list]
    added = [statement for statement in statements if statement not in unused]
    while True:
        used = used | _words(added)
        added = [definition for definition in unused if definition.name in used]
        unused = [definition for definition in unused if definition not in added]
        if not added:
            return statements if used & _REFLECTION else [s for s in statements if s not in unused]


def _words(nodes: Iterable[ast.AST]) -> set[str]:
    return {word for node in nodes for word in re.findall(r"\w+", ast.unparse(node))}
