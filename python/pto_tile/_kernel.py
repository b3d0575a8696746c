"""The Python function that `pto::python::def` makes of a user's kernel."""

import inspect
import re
from collections.abc import Sequence
from typing import Any

from pto_tile import _native
from pto_tile._arrays import mark_written, require_mutable
from pto_tile._operator import is_watched


class Kernel:
    def __init__(self, name: str, names: list[str], written: list[int], capsule: object) -> None:
        self.__name__ = name
        self._names = names
        self._written = written
        self._capsule = capsule
        kind = inspect.Parameter
        self.__signature__ = inspect.Signature(
            [
                *(kind(each, kind.POSITIONAL_OR_KEYWORD) for each in names),
                kind("backend", kind.KEYWORD_ONLY, default="auto"),
            ]
        )

    def __repr__(self) -> str:
        return f"<pto kernel {self.__name__}{self.__signature__}>"

    def __call__(self, *arguments: Any, backend: str = "auto", **named: Any) -> None:
        if named or len(arguments) != len(self._names):
            arguments = self.__signature__.bind(*arguments, **named).args
        if is_watched(arguments):
            from pto_tile import _unseen

            arguments = _unseen.admit(self.__name__, self._names, arguments, self._written)
        for position in self._written:
            require_mutable(self.__name__, self._names[position], arguments[position])

        try:
            _native.launch(self._capsule, *arguments, backend)
        except _native.Error as error:
            name_arguments(error, self._names)
            raise
        finally:  # A launch that fails may have written part of its output.
            for position in self._written:
                mark_written(arguments[position])


def name_arguments(error: Exception, names: Sequence[str]) -> None:
    """The library knows the arguments of a user's kernel only by their positions."""

    def name_for(match: re.Match[str]) -> str:
        position = int(match[1]) - 1
        return names[position] if 0 <= position < len(names) else match[0]

    error.args = (re.sub(r"argument (\d+)", name_for, str(error)),)
