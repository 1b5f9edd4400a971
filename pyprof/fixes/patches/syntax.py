"""Questions about the place of a call in the user's code."""

import ast
from collections.abc import Iterable, Iterator
from typing import Any

# Methods of a module that give the module back.
_CHAINED = frozenset(
    (
        "to",
        "cuda",
        "cpu",
        "xpu",
        "float",
        "double",
        "half",
        "bfloat16",
        "train",
        "eval",
        "requires_grad_",
        "apply",
    )
)
_SIMPLE = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)
# What is inside these may run many times, later or never.
_DEFERRING = (ast.Lambda, ast.IfExp, ast.BoolOp, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


def parent_of(node: Any) -> Any:
    return getattr(node, "parent", None)


def ancestors(node: ast.AST) -> Iterator[Any]:
    while node := parent_of(node):
        yield node


def statement_of(node: ast.AST) -> ast.stmt:
    return next(each for each in ancestors(node) if isinstance(each, ast.stmt))


def block_of(statement: ast.stmt) -> list[ast.stmt]:
    blocks = (getattr(parent_of(statement), name, ()) for name in ("body", "orelse", "finalbody"))
    return next(list(block) for block in blocks if statement in block)


def last_with(statement: ast.stmt, nodes: Iterable[ast.AST]) -> ast.stmt:
    """This statement, or the last one after it in its block that holds one of the nodes."""
    holders = {holder for node in nodes for holder in ancestors(node)} | {statement}
    return [each for each in block_of(statement) if each in holders][-1]


def outermost_loop(node: ast.AST) -> ast.stmt | None:
    """Within the node's own function."""
    loop = None
    for each in ancestors(node):
        if isinstance(each, _SCOPES):
            break
        if isinstance(each, (ast.For, ast.While)):
            loop = each
    return loop


def can_move_up(call: ast.Call) -> bool:
    """Whether the call can run in a statement of its own, before the one that it is in."""
    for each in ancestors(call):
        if isinstance(each, ast.stmt):
            return isinstance(each, _SIMPLE) and not _has_long_string(each)
        if isinstance(each, _DEFERRING):
            break
    return False


def _has_long_string(statement: ast.stmt) -> bool:
    """Indenting the lines of such a string would change it."""
    strings = (node for node in ast.walk(statement) if isinstance(node, (ast.Constant, ast.JoinedStr)))
    return any(node.lineno != node.end_lineno and "\\n" in ast.unparse(node) for node in strings)


def target_of(node: ast.expr) -> ast.expr | None:
    """What a statement assigns exactly this value to."""
    statement = parent_of(node)
    if isinstance(statement, ast.Assign) and statement.value is node:
        return statement.targets[0]
    if isinstance(statement, ast.AnnAssign) and statement.value is node:
        return statement.target
    return None


def with_chained_methods(call: ast.Call) -> ast.expr:
    """All of `Net().to(device).eval()`, given `Net()`."""
    method = parent_of(call)
    if isinstance(method, ast.Attribute) and method.attr in _CHAINED:
        outer = parent_of(method)
        if isinstance(outer, ast.Call) and outer.func is method:
            return with_chained_methods(outer)
    return call


def is_super_call(call: ast.Call) -> bool:
    """Whether it is `super().__init__(...)` or `Base.__init__(self, ...)`."""
    return isinstance(call.func, ast.Attribute) and call.func.attr == "__init__"


def passes_self(call: ast.Call) -> bool:
    return is_super_call(call) and not isinstance(call.func.value, ast.Call)  # type: ignore[attr-defined]


def is_elif(statement: ast.stmt) -> bool:
    above = parent_of(statement)
    return (
        isinstance(above, ast.If) and above.orelse == [statement] and above.col_offset == statement.col_offset
    )


def unpacks_arguments(call: ast.Call) -> bool:
    return any(isinstance(argument, ast.Starred) for argument in call.args)
