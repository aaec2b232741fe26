"""The small changes that are tried on a source file, each with a name that holds no line number.

The wording of messages, type annotations, decorators and assertions are left alone.
"""

import ast
import copy
import enum
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parents[2]

_OPPOSITES = [
    *[(ast.Lt, ast.LtE), (ast.Gt, ast.GtE), (ast.Eq, ast.NotEq), (ast.Is, ast.IsNot), (ast.In, ast.NotIn)],
    *[(ast.Add, ast.Sub), (ast.Mult, ast.FloorDiv), (ast.LShift, ast.RShift), (ast.BitAnd, ast.BitOr)],
    *[("min", "max"), ("any", "all")],
]
_OTHER = dict(_OPPOSITES) | {b: a for a, b in _OPPOSITES}
_OTHER |= {ast.Mod: ast.FloorDiv, ast.Pow: ast.Mult, ast.BitXor: ast.BitOr}
_LABELLED = {
    "as_object",
    "read_hash",
    "read_integer",
    "read_iso",
    "read_proof",
}  # a second argument is for the message
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)


@dataclass
class Mutant:
    name: str
    source: "Source"
    function: str | None  # None: the change takes effect when the module is imported
    node: ast.AST
    replacement: ast.AST
    parent: ast.AST
    statement: ast.stmt
    lines: range  # of its function, or of the file

    def compile(self):
        with _replaced(self.parent, self.node, self.replacement):
            return compile(self.source.tree, str(self.source.path), "exec")


class Source:
    def __init__(self, name):
        self.name, self.path = name, ROOT / name
        self.module = name.removesuffix(".py").replace("/", ".")
        self.tree = ast.parse(self.path.read_text())

    def mutants(self):
        names, seen = vars(import_module(self.module)), Counter()
        for node, parents, function in _walk(self.tree, (), None):
            scope = ".".join(each.name for each in parents if isinstance(each, (ast.ClassDef, *_FUNCTIONS)))
            statement = next(each for each in (node, *parents[::-1]) if isinstance(each, ast.stmt))
            around = next((each for each in parents if isinstance(each, _FUNCTIONS)), None)
            lines = range(around.lineno if around else 1, (around or self.tree.body[-1]).end_lineno + 1)
            for new in _changes(node, parents, names):
                ast.fix_missing_locations(ast.copy_location(new, node))
                name = f"{self.name.removeprefix('witness/')} {scope}: {_describe(node, new, parents)}"
                seen[name] += 1
                name += f" #{seen[name]}" if seen[name] > 1 else ""
                yield Mutant(name, self, function, node, new, parents[-1], statement, lines)


def _walk(parent, above, function):
    """Each node that may change, with its ancestors and the outermost function whose body holds it."""
    parents = (*above, parent)
    for field, value in ast.iter_fields(parent):
        if field in ("annotation", "returns", "decorator_list", "bases", "pattern"):
            continue
        inside = function
        if not function and field == "body" and isinstance(parent, _FUNCTIONS):
            inside = ".".join(each.name for each in parents[1:])
        for node in value if isinstance(value, list) else [value]:
            if isinstance(node, ast.AST) and not _is_left_alone(node, parent):
                yield node, parents, inside
                yield from _walk(node, parents, inside)


def _is_left_alone(node, parent):
    match parent, node:
        case (_, ast.Assert()) | (_, ast.Expr(value=ast.Constant())) | (ast.Raise(), _):
            return True
        case ast.Call(func=ast.Name(id=name), args=[_, label]), _ if name in _LABELLED:
            return node is label
        case ast.Module(), ast.Assign(targets=[ast.Name(id=name)]):  # a type's alias
            return not name.isupper()
        case _, ast.Constant(value=str(text)):
            return " " in text.strip()
        case _, ast.JoinedStr(values=parts):
            return any(" " in part.value for part in parts if isinstance(part, ast.Constant))
    return False


def _changes(node, parents, names):
    parent = parents[-1]
    is_condition = node in (getattr(parent, "test", None), getattr(parent, "guard", None))
    if is_condition or node in getattr(parent, "ifs", ()):
        yield _forced(node, False)
        if not isinstance(parent, ast.While):
            yield _forced(node, True)
    if isinstance(node, ast.stmt) and _can_go(node, parents):
        yield ast.Pass()
    match node:
        case ast.BoolOp(op=op, values=values):
            for index, value in enumerate(values):
                kept = [_forced(value, isinstance(op, ast.And))] if _binds(value) else []
                rest = [*values[:index], *kept, *values[index + 1 :]]
                yield ast.BoolOp(op, rest) if len(rest) > 1 else copy.copy(rest[0])
        case ast.UnaryOp(op=ast.Not() | ast.USub(), operand=operand):
            yield copy.copy(operand)
        case ast.Compare(left=left, ops=ops, comparators=rights):
            for index, op in enumerate(ops):
                yield _with(node, ops=[*ops[:index], _OTHER[type(op)](), *ops[index + 1 :]])
            if len(ops) > 1:
                yield ast.Compare(left, ops[:-1], rights[:-1])
                yield ast.Compare(rights[0], ops[1:], rights[1:])
            elif isinstance(left, ast.Tuple) and isinstance(rights[0], ast.Tuple):
                for one, other in zip(_each_without(left.elts), _each_without(rights[0].elts), strict=True):
                    yield _with(node, left=_with(left, elts=one), comparators=[_with(left, elts=other)])
        case ast.BinOp(op=op) | ast.AugAssign(op=op) if type(op) in _OTHER:
            yield _with(node, op=_OTHER[type(op)]())
        case ast.Constant(value=bool(value)):
            yield ast.Constant(not value)
        case ast.Constant(value=int(value) | float(value)):
            yield from (ast.Constant(value + 1), ast.Constant(value - 1))
        case ast.Constant(value=str(value) | bytes(value)):
            yield ast.Constant(value + ("X" if isinstance(value, str) else b"X"))
        case ast.Attribute(value=ast.Name(id=kind), attr=member) if isinstance(
            names.get(kind), enum.EnumType
        ):
            members = [*names[kind].__members__]
            yield _with(node, attr=members[members.index(member) - 1])
        case ast.Call():
            yield from _changed_calls(node)
        case ast.With(items=items) | ast.AsyncWith(items=items):
            for rest in _each_without(items):
                yield _with(node, items=rest) if rest else ast.If(ast.Constant(True), node.body, [])
        case ast.Tuple(elts=errors) if isinstance(parent, ast.ExceptHandler):
            yield from (_with(node, elts=rest) for rest in _each_without(errors))


def _changed_calls(call):
    yield from (_with(call, keywords=rest) for rest in _each_without(call.keywords))
    name = call.func.id if isinstance(call.func, ast.Name) else None
    if name in _OTHER:
        yield _with(call, func=ast.Name(_OTHER[name], ast.Load()))
    if name in ("min", "max") and len(call.args) == 2:
        yield from map(copy.copy, call.args)
    if name in ("sorted", "reversed"):
        yield ast.Call(ast.Name("list", ast.Load()), call.args, [])
    if name == "suppress" and len(call.args) > 1:
        yield from (_with(call, args=rest) for rest in _each_without(call.args))


def _can_go(statement, parents):
    """Not the only binding of a variable, whose loss is a mere NameError."""
    function = next((each for each in parents if isinstance(each, _FUNCTIONS)), None)
    match statement:
        case ast.Assign(targets=[ast.Name(id=name)]) if function:
            earlier = [each for each in ast.walk(function) if getattr(each, "lineno", 0) < statement.lineno]
            return any(isinstance(each, ast.Name) and each.id == name for each in earlier)
        case ast.Assign(targets=[ast.Attribute() | ast.Subscript(), *_]):
            return function.name != "__init__"
    return isinstance(statement, ast.Expr | ast.AugAssign | ast.Raise | ast.Continue | ast.Break)


def _forced(condition, value):
    if not _binds(condition):
        return ast.Constant(value)
    return ast.BoolOp(ast.Or() if value else ast.And(), [condition, ast.Constant(value)])


def _binds(node):
    return any(isinstance(each, ast.NamedExpr) for each in ast.walk(node))


def _each_without(items):
    return [[*items[:index], *items[index + 1 :]] for index in range(len(items))]


def _with(node, **fields):
    vars(changed := copy.copy(node)).update(fields)
    return changed


@contextmanager
def _replaced(parent, old, new):
    before = dict(vars(parent))
    for field, value in ast.iter_fields(parent):
        if value is old:
            setattr(parent, field, new)
        elif isinstance(value, list):
            setattr(parent, field, [new if each is old else each for each in value])
    try:
        yield
    finally:
        vars(parent).update(before)


def _describe(node, new, parents):
    """A bare constant says too little, so it comes with the expression around it."""
    change = f"{_first_line(node)} => {_first_line(new)}"
    if not isinstance(node, ast.Constant | ast.UnaryOp) or len(change) > 40:
        return change
    around = next(each for each in parents[::-1] if not isinstance(each, ast.UnaryOp | ast.Slice))
    return f"{change} in {_first_line(around)}"


def _first_line(node):
    return ast.unparse(node).partition("\n")[0]
