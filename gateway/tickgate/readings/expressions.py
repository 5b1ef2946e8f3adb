"""Arithmetic over fields, as a user types it. Every number is a float and nothing loops, so the size of an expression
caps its cost."""

import ast
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from simpleeval import SimpleEval  # type: ignore[import-untyped]

from tickgate.readings import Value
from tickgate.readings.fields import MAX_MAGNITUDE, MAX_TEXT_CHARS

MAX_CHARS = 1000
MAX_TERMS = 200
STATISTICS = ("min", "max", "sum", "count")

_MAGNUS_B, _MAGNUS_C = 17.62, 243.12  # Over water, from -45 to 60 °C.


class ExpressionError(ValueError):
    """It cannot be read, or has no value for these inputs."""

    _is_diagnosed = False


class Dotted(NamedTuple):
    """A name such as `air.temperature.max`. What its words are depends on the graph."""

    words: tuple[str, ...]
    is_quoted: bool  # Its first word is, so that is a source or a node.


class Hours(NamedTuple):
    """Minutes after local midnight: from the first, up to and not including the second."""

    start: int
    end: int

    def hold(self, minute: int) -> bool:
        return self.start <= minute < self.end if self.start < self.end else not self.end <= minute < self.start


def dew_point(temperature: float, humidity: float) -> float:
    """In °C, from °C and % relative humidity."""
    gamma = math.log(humidity / 100) + _MAGNUS_B * temperature / (_MAGNUS_C + temperature)
    return _MAGNUS_C * gamma / (_MAGNUS_B - gamma)


def _difference(one: float, other: float) -> float:
    """Without the float noise, which is most of a small difference: 1013.25 - 1013.24 is 0.01."""
    size = max(abs(one), abs(other))
    return size and round(one - other, max(0, 13 - math.floor(math.log10(size))))


def _on_floats(fn: Callable[..., Any]) -> Callable[..., float]:
    """Text and whole numbers can grow without limit, so neither gets in or out."""

    def apply(*arguments: float) -> float:
        result = float(fn(*[argument * 1.0 for argument in arguments]))
        if not math.isfinite(result):
            raise OverflowError("a result is too large")
        return result

    return apply


_OF_ONE = "sqrt exp log10 log2 sin cos tan asin acos atan degrees radians floor ceil"
# Each with the fewest and the most arguments that it takes.
_SIGNATURES: dict[str, tuple[Callable[..., Any], int, int]] = {
    **{name: (getattr(math, name), 1, 1) for name in _OF_ONE.split()},
    "abs": (abs, 1, 1),
    "atan2": (math.atan2, 2, 2),
    "bit": (lambda flags, place: math.ldexp(flags, -int(place)) // 1 % 2, 2, 2),
    "clamp": (lambda value, low, high: min(high, max(low, value)), 3, 3),
    "dew_point": (dew_point, 2, 2),
    "hypot": (math.hypot, 2, MAX_TERMS),
    "log": (math.log, 1, 2),
    "max": (max, 2, MAX_TERMS),
    "min": (min, 2, MAX_TERMS),
    "pow": (math.pow, 2, 2),
    "round": (lambda value, digits=0: round(value, int(digits)), 1, 2),
}
_FUNCTIONS = {name: _on_floats(fn) for name, (fn, _, _) in _SIGNATURES.items()}
_OPERATORS: dict[type, Any] = {
    ast.Add: _on_floats(operator.add),
    ast.Sub: _on_floats(operator.sub),
    ast.Mult: _on_floats(operator.mul),
    ast.Div: _on_floats(operator.truediv),
    ast.FloorDiv: _on_floats(operator.floordiv),
    ast.Mod: _on_floats(operator.mod),
    ast.Pow: _on_floats(math.pow),
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
# For expressions that compare sources. Those of plain names keep the very results that they have always given.
_TIDY_OPERATORS = _OPERATORS | {ast.Sub: _on_floats(_difference)}
_CONSTANTS: dict[str, Value] = {"pi": math.pi, "true": True, "false": False}
_SYNTAX = (ast.BinOp, ast.UnaryOp, ast.BoolOp, ast.Compare, ast.IfExp, ast.Load, ast.And, ast.Or, *_OPERATORS)
_HINT = "use fields, numbers, functions, + - * / // % **, == != < <= > >=, and, or, not, and A if TEST else B"
_BETWEEN = "between takes two times of day on the 24-hour clock, in quotes, as in between('22:00', '06:00')"


class Expression:
    """`fields` are the names that it reads, among them the `dotted` ones. Each `between(...)` is a name too, in
    `hours`. A call needs a value for all of those. Making one, and calling it, raise only ExpressionError."""

    def __init__(self, text: str) -> None:
        self.text, tree = text, _parse(text)
        if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MAX_TERMS:
            raise ExpressionError(f"an expression has at most {MAX_TERMS} terms; split it into several fields")
        namer = _Namer()
        self._tree, self.dotted, self.hours = namer.visit(tree), namer.dotted, namer.hours
        self.is_plain = not (self.dotted or self.hours)
        nodes = list(ast.walk(self._tree))
        for node in nodes:
            _check(node)
        called = {node.func for node in nodes if isinstance(node, ast.Call)}
        names = {node.id for node in nodes if isinstance(node, ast.Name) and node not in called}
        self._names = frozenset(names - _CONSTANTS.keys())
        self.fields = self._names.difference(self.hours)
        self.repeated = {name for node in nodes for name in _set_against_itself(node)} & self.fields
        self.alike = [*filter(None, map(_alike, nodes))]
        self.is_name = isinstance(self._tree, ast.Name) and bool(self.fields)
        self.gives_state = _gives_state(self._tree)
        self._evaluator = SimpleEval(_OPERATORS if self.is_plain else _TIDY_OPERATORS, _FUNCTIONS, {})

    def __call__(self, values: Mapping[str, Value]) -> Value:
        try:
            self._evaluator.names = _CONSTANTS | {name: values[name] for name in self._names}
            result = self._evaluator.eval(self.text, self._tree)
        except KeyError as error:
            raise ExpressionError(f"{error} has no value") from None
        except TypeError:
            raise ExpressionError("it uses text as a number") from None
        except (ArithmeticError, ValueError) as error:
            raise ExpressionError(str(error)) from None
        if isinstance(result, str | bool):
            return result
        if not abs(result) <= MAX_MAGNITUDE:
            raise ExpressionError("a result is too large")
        return float(result)


class _Namer(ast.NodeTransformer):
    """Makes one name of each `a.b` and `between(...)`, so that evaluating never looks up an attribute or a clock."""

    def __init__(self) -> None:
        self.dotted: dict[str, Dotted] = {}
        self.hours: dict[str, Hours] = {}

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        words: list[str] = []
        first: ast.expr = node
        while isinstance(first, ast.Attribute):
            words, first = [first.attr, *words], first.value
        match first:
            case ast.Name(id=word) | ast.Constant(value=str(word)) if len(words) <= 2 and word:
                if words[1:] and words[1] not in STATISTICS:
                    raise ExpressionError(f'unknown statistic "{words[1][:64]}"; there are: {", ".join(STATISTICS)}')
                self.dotted[name := ast.unparse(node)] = Dotted((word, *words), isinstance(first, ast.Constant))
                return ast.Name(name, ast.Load())
        raise ExpressionError("a name with dots is SOURCE.FIELD, FIELD.max or SOURCE.FIELD.max")

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if ast.unparse(node.func) != "between":
            node.args = [self.visit(argument) for argument in node.args]
            return node
        if len(node.args) != 2 or node.keywords:
            raise ExpressionError(_BETWEEN)
        hours = Hours(*map(_minute_of, node.args))
        if hours.start == hours.end:
            raise ExpressionError("the two times of between are the same, so it could mean never or always")
        self.hours[name := ast.unparse(node)] = hours
        return ast.Name(name, ast.Load())


def _minute_of(node: ast.expr) -> int:
    text = node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
    if not (found := re.fullmatch(r"([01]?[0-9]|2[0-3]|24(?=:00)):([0-5][0-9])", text.strip())):
        raise ExpressionError(_BETWEEN)
    return int(found[1]) * 60 + int(found[2])


def _parse(text: str) -> ast.expr:
    if not 0 < len(text.strip()) <= MAX_CHARS:
        raise ExpressionError(f"an expression has 1 to {MAX_CHARS:,} characters")
    try:
        return ast.parse(f"({text}\n)", mode="eval").body  # In brackets, it may span lines.
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        if re.search(r"between\s*\(\s*\d", text):
            raise ExpressionError(_BETWEEN) from None
        quoting = ". Quote a source's name that is not one word, as in 'north wall'.temperature"
        hint = _HINT + quoting * bool(re.search(r"\w\.[^\W\d]", text))
        raise ExpressionError(f"not a valid expression; match its brackets, and {hint}") from None


def refuse_unless_plain(expressions: Iterable[Expression]) -> None:
    if not all(each.is_plain for each in expressions):
        raise ExpressionError("names with dots, and between, work only in a graph file, which says what they mean")


def _alike(node: ast.AST) -> list[str]:
    """The names that it adds, subtracts or compares, which should have one unit."""
    match node:
        case ast.BinOp(op=ast.Sub() | ast.Add()) | ast.Compare():
            return [each.id for each in ast.iter_child_nodes(node) if isinstance(each, ast.Name)]
    return []


def _set_against_itself(node: ast.AST) -> list[str]:
    """The names that are in it twice, as in `a - a` or `max(a, a)`, which makes sense only of two sources."""
    match node:
        case ast.BinOp(op=ast.Sub() | ast.Add() | ast.Div()):
            operands = [node.left, node.right]
        case ast.Compare():
            operands = [node.left, *node.comparators]
        case ast.Call():
            operands = node.args
        case _:
            return []
    names = [operand.id for operand in operands if isinstance(operand, ast.Name)]
    return [name for name in names if names.count(name) > 1]


def _gives_state(node: ast.expr) -> bool:
    """Whether it can be seen to give a flag or text."""
    match node:
        case ast.IfExp(body=first) | ast.BoolOp(values=[first, *_]):
            return _gives_state(first)
        case ast.Compare() | ast.UnaryOp(op=ast.Not()) | ast.Constant(value=str() | bool()):
            return True
    return isinstance(node, ast.Name) and (node.id in ("true", "false") or node.id.startswith("between("))


def _check(node: ast.AST) -> None:
    if isinstance(node, ast.Call):
        _check_call(node)
    elif isinstance(node, ast.Constant):
        if isinstance(node.value, int | float):
            if node.value > MAX_MAGNITUDE:
                raise ExpressionError(f"a number is at most {MAX_MAGNITUDE:g}")
        elif not isinstance(node.value, str) or len(node.value) > MAX_TEXT_CHARS:
            raise ExpressionError(f"a constant is a number, true, false, or text of up to {MAX_TEXT_CHARS} characters")
    elif isinstance(node, ast.BitXor):
        raise ExpressionError("write a power as **, not ^")
    elif isinstance(node, ast.Tuple):
        raise ExpressionError("a comma only separates a function's arguments; write a decimal as 1.5")
    elif not isinstance(node, (ast.Name, *_SYNTAX)):
        raise ExpressionError(f"it holds something that an expression cannot; {_HINT}")


def _check_call(call: ast.Call) -> None:
    name = ast.unparse(call.func)
    if name not in _SIGNATURES:
        known = ", ".join(sorted([*_SIGNATURES, "between"]))
        raise ExpressionError(f'unknown function "{name[:64]}"; there are: {known}')
    _, fewest, most = _SIGNATURES[name]
    if not fewest <= len(call.args) <= most:
        count = fewest if fewest == most else f"{fewest} to {most}"
        raise ExpressionError(f"{name} takes {count} argument{'s' * (most > 1)}, without names")
