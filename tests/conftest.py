"""Fixtures that run a real gdb with the plugin: on dumps, on the fake driver, and on a GPU."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

sys.path[:0] = [str(Path(__file__).parent), str(Path(__file__).parents[1] / "python")]

from harness import BUILD, Debugger, has_gpu, nvdisasm  # noqa: E402

# A suite started in the background inherits these ignored, and would pass that on.
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGQUIT, signal.SIG_DFL)
if "CUDAEXT_PLUGIN" not in os.environ:  # An installed plugin has its own.
    os.environ.setdefault("CUDAEXT_MODULE_DIR", str(BUILD / "python"))

#: Fills new and freed memory with rubbish, so that a misuse of it fails always and not by chance.
POISONED_HEAP = {"GLIBC_TUNABLES": "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"}


@pytest.fixture
def offline(tmp_path):
    """A gdb for dumps, and for programs that do not use CUDA."""
    return Debugger(tmp_path, POISONED_HEAP)


@pytest.fixture
def start_fake(tmp_path):
    """Starts the fake driver, with any FAKE_CUDA_ settings, and gives a gdb that uses it."""
    daemons = []
    folder = tempfile.mkdtemp()  # A socket's path must be short.

    def start(**settings):
        if not (BUILD / "fake/fake-gpu").exists():
            pytest.skip("the fake driver is not built; run scripts/setup")
        (BUILD / "fake-cache").mkdir(exist_ok=True)
        env = {
            "FAKE_CUDA_SOCKET": f"{folder}/{len(daemons)}",
            "FAKE_CUDA_NVDISASM": nvdisasm(),
            "FAKE_CUDA_CACHE": str(BUILD / "fake-cache"),
            "LD_LIBRARY_PATH": str(BUILD / "fake"),
            **{f"FAKE_CUDA_{name.upper()}": str(value) for name, value in settings.items()},
        }
        daemon = subprocess.Popen(
            [BUILD / "fake/fake-gpu", env["FAKE_CUDA_SOCKET"]],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **env},
        )
        daemons.append(daemon)
        assert daemon.stdout.readline() == b"ready\n"
        return Debugger(tmp_path, {**env, **POISONED_HEAP}, fake=True)

    yield start
    for daemon in daemons:
        daemon.kill()
        daemon.communicate()
    shutil.rmtree(folder)


@pytest.fixture
def fake(start_fake):
    return start_fake()


@pytest.fixture
def gpu(tmp_path):
    if not has_gpu():
        pytest.skip("no GPU")
    toolkit = Path(shutil.which("nvcc") or "/usr/local/cuda/bin/nvcc").resolve().parents[1]
    paths = [str(toolkit / "lib64"), str(toolkit / "lib"), os.environ.get("LD_LIBRARY_PATH")]
    return Debugger(tmp_path, {"LD_LIBRARY_PATH": ":".join(filter(None, paths))})


@pytest.fixture
def live(request):
    """The same test on the fake driver and on a real GPU."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["batch", "typed"])
def drive(request):
    """The same commands in batch mode and at a terminal: `drive(debugger, target, *commands)`."""
    return getattr(Debugger, request.param)


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: needs a real GPU, and one debugger at a time")
    config.addinivalue_line("markers", "once: long, and no different on another gdb")


def pytest_generate_tests(metafunc):
    if "live" in metafunc.fixturenames:
        metafunc.parametrize(
            "live", ["fake", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
        )


def pytest_collection_modifyitems(items):
    for item in items:
        if "gpu" in item.fixturenames:
            item.add_marker(pytest.mark.gpu)


@pytest.fixture(autouse=True)
def one_debugger_on_the_gpu(request):
    """Drivers lose stops when debuggers share a card, so parallel workers take turns."""
    if request.node.get_closest_marker("gpu") and has_gpu():
        import fcntl

        with open(BUILD / "gpu.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
    else:
        yield
