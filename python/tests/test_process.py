"""How the package lives in a process beside other libraries, threads and children."""

import ast
import graphlib
import importlib.metadata
import importlib.util
import re
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import pto_tile
from support import (
    EXAMPLES,
    assert_exits_during,
    assert_near,
    autograd_hvp,
    loss_inputs,
    run,
    run_code,
)

PACKAGE = Path(pto_tile.__file__).parent


def test_needs_no_array_library_and_loads_no_cuda():
    run_code("""
        import sys, pto_tile
        assert not {"torch", "numpy"} & set(sys.modules)
        import numpy
        assert pto_tile.softmax(numpy.zeros(4)).tolist() == [0.25] * 4
        assert "torch" not in sys.modules
        mapped = open("/proc/self/maps").read()
        assert "libcuda" not in mapped and "libnvrtc" not in mapped
    """)


def test_finds_the_nvrtc_of_pytorchs_wheels():
    if not any(list(Path(entry).glob("nvidia/*/lib/libnvrtc.so.*")) for entry in sys.path):
        pytest.skip("no wheel here brings NVRTC")
    run_code("""
        import ctypes
        from pto_tile import _cuda
        for library in _cuda.load_nvrtc():
            assert ctypes.CDLL(library.name)._handle == ctypes.CDLL(library)._handle
        assert "/nvidia/" in open("/proc/self/maps").read()
    """)


def test_exports_no_llvm_symbol():
    libraries = [*PACKAGE.glob("_native*.so"), *PACKAGE.glob("lib/libpto.so*")]
    assert len(libraries) == 2
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", *libraries]
    symbols = subprocess.check_output(command, text=True).split()
    assert "PyInit__native" in symbols
    assert not [each for each in symbols if re.search("llvm|LLVM", each.partition("3pto")[0])]


# Each imports a library that has an LLVM of its own, and defines how to make it compile.
COMPILERS = {
    "pto_tile": """
        import numpy, pto_tile
        def use_pto_tile():
            assert pto_tile.softmax(numpy.zeros(4)).tolist() == [0.25] * 4
    """,
    "numba": """
        import numba
        def use_numba():
            assert numba.njit(lambda x: x + 1)(1) == 2
    """,
    "triton": """
        import triton, triton.language as tl
        from triton.backends.compiler import GPUTarget
        @triton.jit
        def fill(x):
            tl.store(x, 1.0)
        def use_triton():
            source = triton.compiler.ASTSource(fill, {"x": "*fp32"})
            assert "st.global" in triton.compile(source, GPUTarget("cuda", 80, 32)).asm["ptx"]
    """,
}


@pytest.mark.parametrize("other", ["numba", "triton"])
@pytest.mark.parametrize("is_first", [True, False], ids=["first", "last"])
def test_lives_beside_another_llvm(tmp_path, other, is_first):
    if importlib.util.find_spec(other) is None:
        pytest.skip(f"{other} is not installed")
    order = ["pto_tile", other] if is_first else [other, "pto_tile"]
    script = tmp_path / "both.py"
    script.write_text(
        "".join(textwrap.dedent(COMPILERS[name]) for name in order)
        + "".join(f"use_{name}()\n" for name in order)
    )
    run(script, PTO_CACHE_DIR="", TRITON_CACHE_DIR=str(tmp_path))


def test_a_forked_child_finishes():
    run_code("""
        import os, signal, numpy, pto_tile
        x = numpy.zeros((256, 1024), "float32")
        pto_tile.softmax(x)
        if os.fork() == 0:
            signal.alarm(60)
            os._exit(0 if (pto_tile.softmax(x) == 1 / 1024).all() else 1)
        assert os.wait()[1] == 0
    """)


def test_a_child_may_be_the_first_to_import_the_package():
    run_code(
        """
        import os, signal, torch
        torch.set_num_threads(2)
        x = torch.zeros(512, 4096)
        x.softmax(-1)
        if os.fork() == 0:
            signal.alarm(60)
            import pto_tile
            # PyTorch's own parallel operations would hang here.
            os._exit(0 if (pto_tile.softmax(x).numpy() == 1 / 4096).all() else 1)
        assert os.wait()[1] == 0
        """,
        OMP_NUM_THREADS="2",
    )


def test_flushing_denormals_changes_no_result():
    x = torch.full((4096, 64), -95.0)
    x[:, 0] = 0
    want = pto_tile.softmax(x).view(torch.int32)
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush denormals")
    try:
        results = [pto_tile.softmax(x).view(torch.int32) for _ in range(8)]
    finally:
        torch.set_flush_denormal(False)
    assert all(torch.equal(each, want) for each in results)


# Each leaves the thread, when Python exits, at another place where it can lose the GIL.
DAEMON_CALLS = {
    "in a kernel": "pto_tile.softmax(numpy.zeros((256, 1024)))",
    "in an export": "pto_tile.softmax(x, out=SlowArray())",
    "in a conversion": "pto_tile.rms_norm(x, eps=SlowNumber())",
    "in the compiler": "pto_tile.layer_norm(numpy.zeros((2, 2 ** next(powers))))",
}


@pytest.mark.parametrize("call", DAEMON_CALLS.values(), ids=DAEMON_CALLS)
def test_exits_while_a_daemon_thread_is_in_a_call(call):
    setup = """
        import itertools, time, numpy, pto_tile
        x, powers = numpy.zeros(4), itertools.cycle(range(20))
        class SlowArray:
            __dlpack_device__ = x.__dlpack_device__
            def __dlpack__(self, **options):
                time.sleep(0.02)
                return x.__dlpack__(**options)
        class SlowNumber:
            def __float__(self):
                time.sleep(0.02)
                return 1.0
    """
    assert_exits_during(call, setup, PTO_CACHE_DIR="")


def test_exits_while_a_daemon_thread_is_in_pytorchs_part_of_a_call():
    # A tiny call spends most of its time without the GIL in allocating its result.
    assert_exits_during("pto_tile.softmax(x)", "import pto_tile, torch; x = torch.zeros(1)")


def test_no_imports_form_a_circle():
    modules = {each.stem: ast.parse(each.read_text()) for each in PACKAGE.glob("*.py")}
    sources = "".join(each.read_text() for each in (EXAMPLES.parent / "src").glob("*.cpp"))
    imports = {"_native": set(re.findall(r'"pto_tile\.(_\w+)"', sources))}
    for module, tree in modules.items():
        names = []
        for node in ast.walk(tree):  # Inside functions too.
            if isinstance(node, ast.Import):
                names += [each.name for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0
                names += [f"{node.module}.{each.name}" for each in node.names]
        ours = [f"{name}.".split(".")[1] for name in names if name.split(".")[0] == "pto_tile"]
        imports[module] = {each if each in {*modules, "_native"} else "__init__" for each in ours}
    assert "_arrays" in imports["_native"] and "ops" in imports["_calls"]
    graphlib.TopologicalSorter(imports).prepare()


def test_releases_the_gil():
    # With no forced switches, this thread goes on only when the worker lets go or ends.
    run_code(
        """
        import sys, threading, numpy, pto_tile
        x, finished = numpy.zeros((8, 8)), []
        pto_tile.log_softmax(x)
        sys.setswitchinterval(1000)
        worker = threading.Thread(target=lambda: finished.append(pto_tile.softmax(x, out=x)))
        worker.start()
        assert not finished
        worker.join()
        assert finished
        """,
        PTO_CACHE_DIR="",
    )


def test_threads_call_at_once():
    problems = [loss_inputs((5, 40 + 300 * k)) for k in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda each: pto_tile.ce_hvp(*each), problems))
    for got, problem in zip(results, problems, strict=True):
        assert_near(got, autograd_hvp(*problem))


def test_keeps_no_reference_to_an_array():
    for x in (torch.zeros(4), torch.zeros(4).numpy()):
        before = sys.getrefcount(x)
        pto_tile.softmax(x, out=x)
        assert sys.getrefcount(x) == before


def test_the_stub_and_the_version_match_the_extension():
    stub = ast.parse((PACKAGE / "_native.pyi").read_text()).body
    declared = {each.name for each in stub if isinstance(each, ast.FunctionDef | ast.ClassDef)}
    assert declared == {name for name, value in vars(pto_tile._native).items() if callable(value)}
    assert (PACKAGE / "py.typed").exists()
    assert pto_tile.__version__ == importlib.metadata.version("pto-tile")
