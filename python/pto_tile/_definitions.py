"""The names that preprocessed C++ defines outside classes and functions, with their parameters'.

C++ cannot list either. This may find more than the kernels, since the compiler then chooses.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_TOKEN = re.compile(
    r"""(?:u8|[uUL])?R"(?P<mark>[^(\s]*)\(.*?\)(?P=mark)" | "(?:\\.|[^"\\])*" | '(?:\\.|[^'\\])*'
        | \d(?:'?[\w.])* | \w+ | :: | << | -> | \S""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Definition:
    name: str  # With its namespaces.
    parameters: tuple[str, ...]  # Empty if the text does not show them.
    is_template: bool


class _Group(str):
    """An opening bracket, which stands for everything up to its partner."""

    inside: list[str]


def find_definitions(text: str) -> list[Definition]:
    """Leaves out what is `static` or in an unnamed namespace."""
    # GCC's preprocessor escapes the letters that are not ASCII.
    text = re.sub(r"\\U(000[0-9a-f]{5})", lambda escape: chr(int(escape[1], 16)), text)
    tokens = _grouped(match[0] for match in _TOKEN.finditer(text))
    return list({each.name: each for each in _Finder().in_namespace(tokens, ())}.values())


def _grouped(tokens: Iterator[str]) -> list[str]:
    found: list[str] = []
    for token in tokens:
        if token in (")", "]", "}"):
            break
        if token in ("(", "[", "{"):
            token = _Group(token)
            token.inside = _grouped(tokens)
        found.append(token)
    return found


def _inside(token: str) -> list[str]:
    return token.inside if isinstance(token, _Group) else []


def _split(tokens: list[str]) -> list[list[str]]:
    """At the commas that are outside angle brackets."""
    pieces: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "<") - (token == ">")
        if token == "," and depth <= 0:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def _names_in(parameters: str) -> tuple[str, ...]:
    names = []
    for position, tokens in enumerate(_split(_inside(parameters)), 1):
        declared = tokens[: tokens.index("=")] if "=" in tokens else tokens
        words = [each for each in declared if each not in ("const", "[")]
        is_named = len(words) > 1 and words[-1].isidentifier() and words[-2] != "::"
        names.append(words[-1] if is_named else f"argument{position}")
    return tuple(names)


class _Finder:
    def __init__(self) -> None:
        self.known: dict[str, tuple[str, ...]] = {}

    def in_namespace(
        self, tokens: list[str], scope: tuple[str, ...], is_private: bool = False
    ) -> Iterator[Definition]:
        statement: list[str] = []
        for token in tokens:
            if token not in ("{", ";"):
                statement.append(token)
                continue
            if token == "{" and "namespace" in statement:
                names = statement[statement.index("namespace") + 1 :]
                inner = (*scope, *filter(str.isidentifier, names))
                yield from self.in_namespace(_inside(token), inner, is_private or not names)
            elif token == "{" and statement[:1] == ["extern"] and len(statement) == 2:
                yield from self.in_namespace(_inside(token), scope, is_private)
            elif found := self.variable(statement) or (token == "{" and self.function(statement)):
                name, self.known[name] = found
                if not is_private and "static" not in statement:
                    qualified = "::".join((*scope, name))
                    yield Definition(qualified, self.known[name], "template" in statement)
            statement = []

    @staticmethod
    def function(head: list[str]) -> tuple[str, tuple[str, ...]] | None:
        for kind, name, parameters in zip(head, head[1:], head[2:], strict=False):
            if kind == "void" and name.isidentifier() and parameters == "(":
                return name, _names_in(parameters)
        return None

    def variable(self, head: list[str]) -> tuple[str, tuple[str, ...]] | None:
        """`head` goes as far as a lambda's body."""
        words = [each for each in head if each not in ("const", "&")]
        # Naming another kind of variable template with a type would be an error.
        if "template" in words and words[2:5:2] not in (["class", ">"], ["typename", ">"]):
            return None
        for k, (kind, name, sign) in enumerate(zip(words, words[1:], words[2:], strict=False)):
            if kind in ("auto", "Kernel") and name.isidentifier() and sign == "=":
                return name, self.parameters_of(words[k + 3 :])
        return None

    def parameters_of(self, value: list[str]) -> tuple[str, ...]:
        """Of a lambda, of what has been named before, or of `kernel(name, either)`."""
        if value[:2] == ["[", "("]:
            return _names_in(value[1])
        if value[-2:] == ["kernel", "("] and len(arguments := _split(_inside(value[-1]))) > 1:
            return self.parameters_of(arguments[1])
        name = value[: value.index("<")] if "<" in value else value
        return self.known.get(name[-1], ()) if name and "(" not in value else ()
