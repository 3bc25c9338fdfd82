"""scripts/compare-watched, which must not call a program unchanged without having shown that."""

import shlex
import subprocess
import sys

import pytest

from harness import ROOT, TIMEOUT, program

SOURCE = r"""#include <cstdio>
#include <cstring>
#include <unistd.h>
struct Span { int size; unsigned *data; };
__global__ void fill(Span to, unsigned value) { to.data[threadIdx.x] = value; }
__global__ void share() {
  __shared__ volatile int tile[32];
  tile[threadIdx.x] = 1;
}
__global__ void idle() {}
int main(int, char **argv) {
  const auto asked = [&](const char *mode) { return strcmp(argv[1], mode) == 0; };
  Span span = {32};
  cudaMalloc(&span.data, 128);
  if (asked("shared")) share<<<1, 32>>>();
  else if (asked("idle")) idle<<<1, 1>>>();
  else fill<<<1, 32>>>(span, asked("fires") ? 0x7fa5c3e1 : 1);
  cudaDeviceSynchronize();
  puts(argv[0]);
  printf(asked("varies") ? "sum %d\n" : "took %d ms\n", getpid());
  return strchr(argv[1], '$') ? !asked("it's $a b") : asked("fails");
}
"""


def compare(debugger, line, folder):
    return subprocess.run(
        [sys.executable, ROOT / "scripts/compare-watched", line],
        env=debugger.env, cwd=folder, capture_output=True, text=True, timeout=TIMEOUT,
    )  # fmt: skip


@pytest.mark.once
@pytest.mark.parametrize(
    ("mode", "verdict"),
    [
        ("it's $a b", "unchanged: watching to"),
        ("shared", "unchanged: watching tile"),
        ("varies", "changed: watching to"),
        ("fires", "failed"),
        ("idle", "not shown: its first kernel has no memory"),
        ("fails", "not shown: it fails by itself"),
    ],
)
def test_each_verdict(fake, mode, verdict):
    (source := fake.folder / "modes.cu").write_text(SOURCE)
    binary = program(source)
    done = compare(fake, shlex.join([f"./{binary.name}", mode]), binary.parent)
    assert done.stdout.startswith(f"modes: {verdict}"), done.stdout + done.stderr
    assert done.returncode == (0 if verdict.startswith("unchanged") else 1)


@pytest.mark.once
def test_a_link_is_run_by_its_own_name(fake):
    """A virtual environment's `python` is a link, and is another program without its name."""
    (source := fake.folder / "modes.cu").write_text(SOURCE)
    (fake.folder / "link").symlink_to(program(source))
    done = compare(fake, "./link quiet", fake.folder)
    assert done.stdout.startswith("link: unchanged"), done.stdout + done.stderr
    assert done.returncode == 0
