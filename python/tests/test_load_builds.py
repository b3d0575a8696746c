"""How pto_tile.load finds, compiles and keeps a user's C++."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pto_tile
from support import run_code

TIMES = """constexpr Dim<"V"> V;
void times(In<FP32, V> x, Out<FP32, V> y) { store(load<1, V>(x, {0}) * FACTOR, {0}, y); }
"""
ONES = np.ones(2, "float32")


@pytest.fixture
def builds(tmp_path, monkeypatch):
    """Gives the test a cache of its own, and counts the libraries that are built."""
    log, compiler = tmp_path / "log", tmp_path / "the compiler"
    real = os.environ.get("CXX", "c++")
    compiler.write_text(f'#!/bin/sh\necho "$@" >>{shlex.quote(str(log))}\nexec {real} "$@"\n')
    compiler.chmod(0o700)
    monkeypatch.setenv("CXX", str(compiler))
    monkeypatch.setenv("PTO_CACHE_DIR", str(tmp_path / "cache"))
    return lambda: log.read_text().count("-shared")


def test_builds_again_only_when_a_file_has_changed(tmp_path, builds):
    folder = tmp_path / 'a "földer" with spaces'
    folder.mkdir()
    source, header = folder / "my kernel.cpp", tmp_path / "factor.hpp"
    source.write_text(f'#include "../factor.hpp"\n{TIMES}', "utf-8-sig", newline="\r\n")
    for factor, count in [(2, 1), (2, 1), (3, 2), (2, 2)]:
        header.write_text(f"#define FACTOR {factor}\n")
        assert pto_tile.load(source).times(ONES).tolist() == [factor] * 2
        assert builds() == count
    assert pto_tile.load(str(source)) is pto_tile.load(source)

    source.write_text("\n\n#error It has changed\n")
    with pytest.raises(pto_tile.Error, match=r"my kernel\.cpp:3 does not compile.*It has changed"):
        pto_tile.load(source)


def test_processes_share_the_cache_and_may_import_pytorch_later(builds):
    code = f"""if True:
        import sys, numpy, pto_tile
        times = pto_tile.load({TIMES.replace("FACTOR", "5")!r}).times
        assert times(numpy.ones(1, "float32")) == 5 and "torch" not in sys.modules
    """
    racers = [subprocess.Popen([sys.executable, "-c", code]) for _ in range(2)]
    assert [each.wait(900) for each in racers] == [0, 0]
    count = builds()
    run_code(f"""{code}
        import torch
        assert torch.func.grad(lambda x: times(x).sum())(torch.ones(1)) == 5
    """)
    assert builds() == count


def test_a_compile_error_shows_the_users_line():
    line = "store(load<1, V>(x, {0}) + load<1, 4>(x, {0}), {0}, y);"
    text = f'constexpr Dim<"V"> V;\nvoid add(In<FP32, V> x, Out<FP32, V> y) {{\n  {line}\n}}'
    with pytest.raises(pto_tile.Error) as raised:
        pto_tile.load(text)
    summary, quoted, *_ = str(raised.value).splitlines()
    assert "source.cpp:3 does not compile: add: shapes [1, V]" in summary
    assert quoted.strip() == line


def test_an_initialiser_that_throws_is_an_error():
    text = TIMES.replace("FACTOR", "2") + 'const auto k = kernel("k", times, {.warps = 3});'
    with pytest.raises(pto_tile.Error, match=r"cannot be loaded: .*warps is 3.*source\.cpp:3"):
        pto_tile.load(text)


def test_dtypes_choose_what_a_template_is_compiled_for():
    text = TIMES.replace("FP32", "T").replace("void", "template <class T> void")
    text = text.replace("{ store", "{ static_assert(std::is_same_v<T, FP64>); store")
    times = pto_tile.load(text.replace("FACTOR", "2"), dtypes=[np.float64]).times
    assert times(np.ones(1)) == 2
    with pytest.raises(TypeError, match="x must have the dtype float64, not float32"):
        times(ONES)


def test_says_what_is_missing(tmp_path, monkeypatch):
    with pytest.raises(pto_tile.Error, match="has no kernel; a kernel is a void function"):
        pto_tile.load("void f(In<FP32, 4> x, float factor, Out<FP32, 4> y) {}")
    for absent in (str(tmp_path / "absent.cpp"), tmp_path / "absent.cpp"):
        with pytest.raises(FileNotFoundError, match=r"absent\.cpp"):
            pto_tile.load(absent)
    with pytest.raises(TypeError, match=r"must be C\+\+ text or a path, not bytes"):
        pto_tile.load(TIMES.encode())
    with pytest.raises(ValueError, match="dtypes must be some of"):
        pto_tile.load(TIMES, dtypes=["int32"])

    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CXX", raising=False)
    with pytest.raises(pto_tile.Error, match=r"no c\+\+ on the PATH; install GCC"):
        pto_tile.load(TIMES)
    monkeypatch.setenv("CXX", "g++-99")
    with pytest.raises(pto_tile.Error, match=r"CXX is 'g\+\+-99', which is no program"):
        pto_tile.load(TIMES)


def test_needs_no_headers_but_the_packages_and_the_compilers():
    headers = Path(pto_tile.__file__).parent / "include"
    command = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-H", "-E", "-I", headers]
    command += ["-isystem", headers / "third_party", headers / "pto" / "python_load.hpp"]
    listing = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    others = [each for each in listing.splitlines() if str(headers) not in each]
    assert others and not [each for each in others if "boost" in each or "dlpack" in each]
    assert "fmt/" not in listing
