"""Builds a user's C++ into a shared library, which pto's disk cache keeps."""

import codecs
import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pto_tile import _native
from pto_tile._definitions import Definition, find_definitions

_HEADERS = Path(__file__).absolute().parent / "include"
_LIBRARY = str(Path(_native.library_path()).absolute())
_TEXT = "source.cpp"
# The code only traces its kernels, so optimising it would be time lost.
_FLAGS = ("-std=c++20", "-O0", "-fPIC", "-fvisibility=hidden", "-Werror=return-type")
_SETTINGS = ("CXX", "CPATH", "CPLUS_INCLUDE_PATH")
_PRELUDE = "#include <pto/python_load.hpp>\nusing namespace pto;\n"
_DIRECTIVE = re.compile(r'^#(?: \d+ "((?:\\.|[^"\\])*)"([ \d]*)$|.*)', re.MULTILINE)
_ENTERED, _OF_SYSTEM = "1", "3"  # Flags of the preprocessor's line markers.


@dataclass(frozen=True)
class Source:
    text: str
    name: str  # What errors call it: a file's whole path.
    folder: Path  # Where its own headers are.

    @staticmethod
    def of_text(text: str) -> "Source":
        return Source(text.removeprefix("\ufeff"), _TEXT, Path.cwd())

    @staticmethod
    def of_file(path: Path) -> "Source":
        data = path.read_bytes()
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = data.decode("utf-16" if is_wide else "utf-8-sig", "surrogateescape")
        return Source(text, str(path.absolute()), path.absolute().parent)


def library_for(source: Source, elements: Sequence[str]) -> bytes:
    """Its templates are instantiated for each of `elements`.

    Only a build finds the headers, so an entry lists their digests. If they have changed since,
    their new digests lead to the key of another entry.
    """
    folder = str(source.folder) if "include" in source.text else None
    settings = [os.environ.get(each) for each in _SETTINGS]
    key = json.dumps(
        [_native.__version__, str(_HEADERS), settings, folder, source.name, source.text, elements]
    )
    while True:
        entry = _native.cached(key, lambda: _build(source, elements))
        listing, _, library = entry.partition(b"\0")
        recorded = json.loads(listing)
        current = _digests(recorded)
        if current == recorded:
            return library
        key += json.dumps(current)


def _digests(paths: Sequence[str]) -> dict[str, str]:
    def digest(path: str) -> str:
        try:
            return hashlib.sha256(Path(path).read_bytes()).hexdigest()
        except OSError:
            return "missing"

    return {path: digest(path) for path in paths}


def _build(source: Source, elements: Sequence[str]) -> bytes:
    with tempfile.TemporaryDirectory(prefix="pto-") as scratch:
        build = _Build(source, Path(scratch))
        own_text, headers = build.preprocess()
        before = _digests(headers)
        library = build.compile(_entry_point(find_definitions(own_text), elements))
    # A header that was edited meanwhile matches nothing.
    digests = {path: now if now == before[path] else "" for path, now in _digests(headers).items()}
    return json.dumps(digests).encode() + b"\0" + library


def _entry_point(definitions: list[Definition], elements: Sequence[str]) -> str:
    lines = ["void pto_find_kernels(::pto::detail::KernelFinder& pto_finder) {"]
    for each in definitions:
        types = ", ".join(f"::pto::{name}" for name in elements) if each.is_template else "void"
        names = ", ".join(f'"{name}"' for name in each.parameters)
        reference = f"::{each.name}{'<PtoElement>' if each.is_template else ''}"
        lines.append(
            f'  pto_finder.offer<{types}>("{each.name}", {{{names}}}, PTO_REFER({reference}));'
        )
    return "\n".join([*lines, "}\n"])


def _find_compiler() -> list[str]:
    chosen = os.environ.get("CXX", "").strip()
    commands = [[chosen], shlex.split(chosen)] if chosen else [["c++"], ["g++"], ["clang++"]]
    for program, *options in commands:
        if found := shutil.which(program):
            return [str(Path(found).absolute()), *options]
    lack = f"CXX is {chosen!r}, which is no program" if chosen else "there is no c++ on the PATH"
    raise _native.Error(
        f"pto: load: {lack}; install GCC 12 or Clang 19, or a later one, or name it in CXX"
    )


def _quoted(path: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _unquoted(path: str) -> str:
    return os.fsdecode(os.fsencode(path).decode("unicode_escape").encode("latin-1"))


def _reason_in(output: str) -> str:
    error = re.search(r"(?:error: |(?=undefined reference))(.*)", output)
    if error is None:
        return ""
    # pto's own messages come as the arguments of an incomplete type.
    own = re.search(r'Error<.*?"(.+)"', error[1])
    return f": {(own or error)[1]}"


class _Build:
    """The compiler reads the text from a pipe, and so looks for its headers in its own folder."""

    def __init__(self, source: Source, scratch: Path) -> None:
        self.source, self.scratch = source, scratch
        # The compiler quotes lines from the file that it is told they are in.
        self.file = str(scratch / source.name)
        if source.name == _TEXT:
            Path(self.file).write_text(source.text, "utf-8", "surrogateescape")
        self.own_files = {self.file}
        self.command = [*_find_compiler(), *_FLAGS, f"-fmacro-prefix-map={scratch}/="]
        self.command += ["-I", str(_HEADERS), "-isystem", str(_HEADERS / "third_party")]

    def preprocess(self) -> tuple[str, list[str]]:
        """What is the user's own, and every file that was read but the system's."""
        output = self.run_compiler("", "-E")
        pieces, headers, is_own, start = [], set(), False, 0
        for directive in _DIRECTIVE.finditer(output):
            if is_own:
                pieces.append(output[start : directive.start()])
            start = directive.end()
            if directive[1] is not None:
                name, flags = _unquoted(directive[1]), directive[2].split()
                path = self.source.folder / name
                if _ENTERED in flags and _OF_SYSTEM not in flags and path.is_file():
                    headers.add(str(path))
                    if not path.is_relative_to(_HEADERS):
                        self.own_files.add(name)
                is_own = name in self.own_files
        return "".join([*pieces, output[start:]]), sorted(headers)

    def compile(self, entry_point: str) -> bytes:
        built = self.scratch / "kernels.so"
        linking = ["-shared", "-x", "none", _LIBRARY, "-Wl,-z,defs", "-o", str(built)]
        self.run_compiler(f'#line 1 "<pto_tile.load>"\n{entry_point}', "-fmax-errors=3", *linking)
        # An exception in the initialiser of a variable would leave this process's loader locked.
        trial = "import ctypes, sys; [ctypes.CDLL(each) for each in sys.argv[1:]]"
        command = [sys.executable, "-I", "-S", "-c", trial, _LIBRARY, str(built)]
        opened = subprocess.run(command, capture_output=True, text=True, errors="replace")
        if opened.returncode != 0:
            reason = opened.stderr.strip().rpartition("\n")[2].strip().removeprefix("what():")
            raise _native.Error(f"pto: load: {self.source.name} cannot be loaded: {reason.strip()}")
        return built.read_bytes()

    def run_compiler(self, ending: str, *arguments: str) -> str:
        result = subprocess.run(
            [*self.command, "-x", "c++", "-", *arguments],
            input=f"{_PRELUDE}#line 1 {_quoted(self.file)}\n{self.source.text}\n\n{ending}",
            cwd=self.source.folder,
            capture_output=True,
            encoding="utf-8",
            errors="surrogateescape",
        )
        if result.returncode != 0:
            message = f"pto: load: {self.summary_of(result.stderr)}\n\n{result.stderr.rstrip()}"
            printable = message.encode("utf-8", "replace").decode()
            raise _native.Error(printable.replace(f"{self.scratch}/", ""))
        return result.stdout

    def summary_of(self, output: str) -> str:
        """The first error, at the user's line, though the compiler may find it in a template."""
        for place in re.finditer(r"^(.+?):(\d+):\d+:(?! warning)( note)?", output, re.MULTILINE):
            name, number = place[1], int(place[2])
            if name in self.own_files:
                text = Source.of_file(self.source.folder / name).text
                line = "".join(re.split(r"\r\n?|\n", text)[number - 1 : number]).strip()
                # A note follows its error, and "required from here" comes before it.
                start = output.rfind("error: ", 0, place.end()) if place[3] else place.end()
                return f"{name}:{number} does not compile{_reason_in(output[start:])}\n    {line}"
        return f"{self.source.name} does not compile with {self.command[0]}{_reason_in(output)}"
