"""Kernels that are compiled at run time, under Python. Most need a GPU."""

import importlib.util
import os
import re
import sys
import sysconfig
from pathlib import Path

import pytest

from harness import DEBUG, PROGRAMS, Debugger, program, source_line, stack

PENDING = "set breakpoint pending on"


@pytest.fixture
def python(gpu):
    """Runs a script with cold compiler caches, given the module that it needs."""
    gpu.env |= {
        name: str(gpu.folder / name)
        for name in ("CUPY_CACHE_DIR", "TRITON_CACHE_DIR", "PYCUDA_CACHE_DIR")
    }

    (gpu.folder / "PYCUDA_CACHE_DIR").mkdir()

    def run(needs, arguments, *commands, drive=Debugger.batch):
        if importlib.util.find_spec(needs) is None:
            pytest.skip(f"{needs} is not installed")
        words = [PROGRAMS / word if str(word).endswith(".py") else word for word in arguments]
        return drive(
            gpu,
            [sys.executable, *words],
            "set print thread-events off",
            PENDING,
            *commands,
            timeout=180,
        )

    return run


def test_cupy_with_a_cold_then_a_warm_cache(python, drive):
    log = python(
        "cupy",
        ["jit_cupy.py"],
        "break twice",
        "run",
        "list",
        "next",
        "next",
        "cuda thread 5",
        "print old",
        "run",
        "cuda ptx",
        "continue",
        drive=drive,
    )
    assert "a[i] = old * 2;" in log["list"]
    assert log.values() == ["5"]
    assert "int i = threadIdx.x;" in log[-3]
    assert "30." in log[-1]
    warm = python("cupy", ["jit_cupy.py"], "break twice", "run", "cuda ptx", drive=drive)
    assert "is missing" in warm["run"]
    assert "%tid.x" in warm["cuda ptx"]


def test_pycuda(python):
    script = ["-m", "pycuda.debug", "jit_pycuda.py"]
    log = python(
        "pycuda",
        script,
        "break twice",
        "run",
        "next",
        "next",
        "cuda thread 5",
        "print old",
        "delete",
        "cuda break-launch all",
        "run",
        "continue",
    )
    assert "int i = threadIdx.x;" in log["run"]
    assert log.values() == ["5"]
    assert "[CUDA kernel twice" in log[-2]
    assert "30." in log[-1]


def test_pycuda_source_in_a_deleted_temporary_file(python, gpu):
    gpu.env["PYCUDA_DEFAULT_NVCC_FLAGS"] = "-G"
    assert (
        "int i = threadIdx.x;" in python("pycuda", ["jit_pycuda.py"], "break twice", "run")["run"]
    )


def test_numba(live):
    if importlib.util.find_spec("numba") is None:
        pytest.skip("numba is not installed")
    log = live.batch(
        [sys.executable, PROGRAMS / "jit_numba.py"],
        PENDING,
        "break jit_numba.py:10",
        "run",
        "cuda thread 5",
        "print i",
        "print old",
        "info args",
        "continue",
    )
    assert "a[i] = old * 2" in log["run"]
    assert log.values() == ["5", "5"]
    assert "30." in log[-1]


def test_numbas_launch_is_recorded_with_the_users_line(live):
    if importlib.util.find_spec("numba") is None:
        pytest.skip("numba is not installed")
    log = live.batch(
        [sys.executable, PROGRAMS / "jit_numba.py"], "cuda break-launch at jit_numba.py:14", "run",
        "cuda launch-site", "continue",
    )  # fmt: skip
    assert "jit_numba.py:14\n      twice[1, 16](a)" in log[2] and "30." in log[-1]


def test_triton_breakpoint_and_fault(python):
    log = python("triton", ["jit_triton.py", "fault"], "tbreak gather", "run", "continue")
    assert "[CUDA kernel gather" in log["run"]
    assert "block (1,0,0) thread (72,0,0)" in log["continue"]
    assert source_line(log["continue"]) == 11


def test_a_pytorch_extension(python):
    if (torch := importlib.util.find_spec("torch")) is None:
        pytest.skip("torch is not installed")
    root = os.path.dirname(torch.origin)
    flags = (
        *DEBUG,
        "-shared",
        "-Xcompiler",
        "-fPIC",
        f"-I{root}/include",
        f"-L{root}/lib",
        "-lc10",
        "-ltorch_cpu",
    )
    log = python(
        "torch",
        ["torch_extension.py", program("torch_extension", flags)],
        "break twice",
        "run",
        "bt",
        "continue",
    )
    assert stack(log["bt"]) == [("twice", 2)]
    assert "10.0" in log[-1]


def test_a_pytorch_index_out_of_range(python):
    log = python("torch", ["torch_assert.py"], "run")
    assert re.search(
        r"GPU fault: Assertion failed in kernel .*index_elementwise_kernel.*thread \(2,0,0\)",
        log["run"],
    )
    assert re.search(
        r"  Assertion `.*index out of bounds.*` failed at .*IndexKernel.cu:\d+", log["run"]
    )


def test_training_is_undisturbed_and_quiet(python):
    log = python("torch", ["train.py"], "run")
    assert "steady ms/step" in log["run"]
    assert "cudaext:" not in log


def test_forked_workers(python):
    log = python("cupy", ["forked_workers.py"], "break twice", "run", "continue")
    assert "[CUDA kernel twice" in log["run"]
    assert "[1, 2]" in log["run"]
    assert "10.0" in log["continue"]


def test_nvrtc_sources_that_share_a_name(live):
    if live.fake:
        folder = Path(sysconfig.get_path("purelib"), "nvidia/cu13/lib")
        if not (folder / "libnvrtc.so.13").exists():
            pytest.skip("NVRTC is not installed")
        live.env["LD_LIBRARY_PATH"] += f":{folder}"
    log = live.batch(
        [sys.executable, PROGRAMS / "jit_nvrtc.py"],
        PENDING,
        "break kernel.cu:2",
        "run",
        "print n",
        "continue",
        "continue",
    )
    assert "// in twice" in log["run"]
    assert log.values() == ["21"]
    assert "// in other" in log["continue"]
    assert log.text.count("status 0") == 2
