"""CEL, bounded and made deterministic, with errors that an admin can act on."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from agentflow.machine.errors import Invalid
from agentflow.machine.reads import Reads, reads_of
from agentflow.machine.secret_use import SecretMisused, secrets_passed_on
from agentflow.machine.secrets import is_secret, mask
from agentflow.machine.syntax import LOOPS, STRING, Node, parse
from agentflow.machine.values import Data, kind_of, plain

if TYPE_CHECKING:
    import cel

# CEL has no budget of its own: a huge expression crashes the process, and nested loops multiply.
MAX_LENGTH = 1000
MAX_BRACKETS = 20
MAX_NESTED_LOOPS = 2

SECRET_RULE = "An expression can only pass a secret on, or join it to text. Let an action do the rest."

FUNCTIONS = frozenset(
    "bytes contains double duration dyn endsWith getDate getDayOfMonth getDayOfWeek getDayOfYear "  # noqa: SIM905
    "getFullYear getHours getMilliseconds getMinutes getMonth getSeconds int matches size startsWith "
    "string timestamp type uint".split()
)

_LOOP = rf"\.\s*(?P<loop>{'|'.join(LOOPS)})\s*\(\s*(?P<item>\w+)"
_TOKEN = re.compile(rf"{STRING}|//[^\n]*|{_LOOP}|(?P<open>[(\[{{])|(?P<close>[)\]}}])", re.S)
_PATH = re.compile(r"(context|event)(\.[A-Za-z_]\w*)*")
_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]*)\}")


class ExpressionError(Invalid):
    pass


@dataclass(frozen=True)
class Expression:
    source: str
    program: "cel.Program"
    variables: frozenset[str]
    functions: frozenset[str]
    tree: Node
    # Apart from what any named guard in it reads.
    reads: Reads

    def evaluate(self, scope: Mapping[str, Any]) -> Any:
        try:
            if _PATH.fullmatch(self.source):
                return self._follow_path(scope)
            return _in_key_order(self._execute(scope))
        except SecretMisused:
            raise ExpressionError(f"`{self.source}` looks into a secret. {SECRET_RULE}") from None
        except KeyError as error:
            hint = "Test for it with has(), or make sure that an earlier step sets it."
            raise ExpressionError(f"`{self.source}` reads the missing key {error}. {hint}") from None
        except (ArithmeticError, IndexError, RuntimeError, TypeError, ValueError) as error:
            raise ExpressionError(f"`{self.source}` failed: {error}") from None

    def holds(self, scope: Mapping[str, Any]) -> bool:
        value = self.evaluate(scope)
        if not isinstance(value, bool):
            raise ExpressionError(f"`{self.source}` must be true or false, and is {kind_of(value)}.")
        return value

    def value(self, scope: Mapping[str, Any]) -> Any:
        """The result as JSON."""
        result = self.evaluate(scope)
        try:
            return plain(result, f"`{self.source}`")
        except Invalid as error:
            raise ExpressionError(str(error)) from None

    def _follow_path(self, scope: Mapping[str, Any]) -> Any:
        # Passing through CEL would round integers past 64 bits and lose the order of keys.
        value: Any = scope
        for key in self.source.split("."):
            if is_secret(value):
                raise SecretMisused
            if not isinstance(value, Mapping):
                raise TypeError(f"{kind_of(value)} has no key {key!r}.")
            value = value[key]
        return value

    def _execute(self, scope: Mapping[str, Any]) -> Any:
        import cel

        variables = {name: scope[name] for name in sorted(self.variables) if name in scope}
        if "context" in variables and not self.reads.all_keys:
            context = variables["context"]
            variables["context"] = {key: context[key] for key in self.reads.keys if key in context}
        secrets_passed_on(self.tree, variables)
        functions = {"in_order": lambda items: sorted(items) if isinstance(items, dict) else items}
        return self.program.execute(cel.Context(_as_utf8(variables), functions))


@lru_cache(maxsize=8192)
def compile_expression(source: str) -> Expression:
    import cel  # Not at the top: it loads its own command line, which would slow every command's start.

    if len(source) > MAX_LENGTH:
        raise ExpressionError(f"The expression has {len(source):,} characters; the limit is {MAX_LENGTH:,}.")
    tokens = list(_TOKEN.finditer(source))
    _bound_nesting(tokens)
    try:
        written = cel.compile(source)
    except ValueError as error:
        found = re.search(r"<input>:\d+:(\d+): (.*)", str(error))
        detail = f"at character {found[1]}: {found[2][:120]}" if found else str(error)[:120]
        hint = "CEL writes &&, || and ! for and, or and not, and == to compare."
        raise ExpressionError(f"`{source}` is not valid CEL {detail}. {hint}") from None
    try:
        tree = parse(source)
    except (ValueError, LookupError) as error:
        raise ExpressionError(f"`{source}` cannot be used in a table: {error}.") from None
    # CEL walks a map in a different order each time, so loops are given its keys sorted.
    ordered = _TOKEN.sub(lambda token: f".in_order(){token[0]}" if token["loop"] else token[0], source)
    return Expression(
        source,
        written if ordered == source else cel.compile(ordered),
        variables=frozenset(written.variables()) - ({t["item"] for t in tokens} - {"context", "event"}),
        functions=frozenset(name for name in written.functions() if name[0].isalpha()),
        tree=tree,
        reads=reads_of(tree),
    )


def placeholders(template: str) -> list[str]:
    return [found[1].strip() for found in _PLACEHOLDER.finditer(template) if found[1] is not None]


def fill(template: str, scope: Mapping[str, Any]) -> str:
    """Text with each `{expression}` replaced by its value. `{{` and `}}` are plain braces."""

    def replace(found: re.Match[str]) -> str:
        return found[0][0] if found[1] is None else str(compile_expression(found[1].strip()).value(scope))

    return mask(_PLACEHOLDER.sub(replace, template))


def evaluate_all(expressions: Mapping[str, str], scope: Mapping[str, Any]) -> Data:
    return {name: compile_expression(source).value(scope) for name, source in expressions.items()}


def _bound_nesting(tokens: list[re.Match[str]]) -> None:
    is_loop: list[bool] = []
    for token in tokens:
        if token["open"] or token["loop"]:
            is_loop.append(bool(token["loop"]))
        elif token["close"]:
            del is_loop[-1:]
        if len(is_loop) > MAX_BRACKETS:
            raise ExpressionError(f"Brackets may be nested {MAX_BRACKETS} deep at most.")
        if sum(is_loop) > MAX_NESTED_LOOPS:
            raise ExpressionError(
                f"all, exists, map and filter may be nested {MAX_NESTED_LOOPS} deep at most."
            )


def _as_utf8(value: Any) -> Any:
    """CEL refuses a whole context for one lone surrogate, so it sees `?` in its place."""
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()
    if isinstance(value, dict):
        return {_as_utf8(key): _as_utf8(item) for key, item in value.items()}
    return [_as_utf8(item) for item in value] if isinstance(value, list) else value


def _in_key_order(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _in_key_order(value[key]) for key in sorted(value, key=str)}
    return [_in_key_order(item) for item in value] if isinstance(value, list) else value
