"""Seeded kernels that hang at one known barrier, until they give up.

The warps of a block form a chain. Each waits at its own link, an mbarrier or a named barrier, and
then arrives at the next. One link is broken.
"""

import random
from typing import NamedTuple

HEAD = r"""#include <cstdio>
#include <cstdlib>
using Time = unsigned long long;
#define DEVICE __device__ __forceinline__
DEVICE Time now() {
  Time time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
DEVICE unsigned place(Time *link) { return __cvta_generic_to_shared(link); }
DEVICE void prepare(Time *link, unsigned count) {
  asm volatile("mbarrier.init.shared.b64 [%0], %1;" :: "r"(place(link)), "r"(count));
}
DEVICE void arrive(Time *link, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" :: "r"(place(link)), "r"(bytes));
}
DEVICE void await(Time *link, Time end) {
  asm volatile("{ .reg .pred p; .reg .u64 t; again:"
               "mbarrier.try_wait.parity.shared.b64 p, [%0], 0; mov.u64 t, %%globaltimer;"
               "setp.ge.or.u64 p, t, %1, p; @!p bra again; }" :: "r"(place(link)), "l"(end));
}
"""

MAIN = """int main(int, char **words) {
  int *out;
  cudaMalloc(&out, 1024);
  switch (atoi(words[1])) {
%s
  }
  puts("LAUNCHED");
  fflush(stdout);
  return cudaDeviceSynchronize();
}
"""


class Bug(NamedTuple):
    kind: str
    #: How many threads are left once the hang has set in.
    threads: int
    #: What the report must say of that link.
    facts: dict


def kernel(name, rng):
    warps = rng.randint(2, 6)
    broken, kind = rng.randrange(1, warps), rng.choice(["count", "bytes", "absent", "late"])
    named = {n: rng.random() < 0.5 and (n != broken or kind == "late") for n in range(1, warps)}
    numbers = dict(zip(named, rng.sample(range(1, 16), warps - 1), strict=True))
    extra, absent, size = rng.randint(1, 40), rng.randint(1, 32), 16 * rng.randint(1, 8)

    def wait(link):
        if named[link]:
            return f'asm volatile("bar.sync {numbers[link]}, 64;");'
        return f"await(links + {link}, end);"

    def signal(link):
        bug = kind if link == broken else None
        before = {"late": "while (now() < end) {}", "absent": f"if (lane >= {absent})"}.get(bug, "")
        if named[link]:
            return f'{before} asm volatile("bar.arrive {numbers[link]}, 64;");'
        return f"{before} arrive(links + {link}, {size if bug == 'bytes' else 0});"

    count = 32 + extra * (kind == "count")
    lines = [
        f"__global__ void {name}(int *out, Time patience) {{",
        f"  __shared__ Time links[{warps}];",
        "  const unsigned lane = threadIdx.x % 32;",
        *(
            f"  if (threadIdx.x == 0) prepare(links + {n}, {count if n == broken else 32});"
            for n in named
            if not named[n]
        ),
        "  __syncthreads();",
        "  const Time end = now() + patience;",
    ]
    for place, warp in enumerate(rng.sample(range(warps), warps)):
        # Not `threadIdx.x / 32 == place`, which becomes a jump table that the fake cannot run.
        lines += [f"  {'else ' * bool(place)}if (threadIdx.x - {32 * place} < 32) {{"]
        lines += [f"    {wait(warp)}"] if warp else []
        lines += [f"    {signal(warp + 1)}"] if warp + 1 < warps else []
        lines += ["  }"]
    lines += ["  out[threadIdx.x] = lane;", "}"]
    facts = {"kind": "named", "number": numbers[broken], "expected": 64}
    if not named[broken]:
        pending = {"count": extra, "bytes": 0, "absent": absent, "late": 32}[kind]
        copies = 32 * size * (kind == "bytes")
        facts = {"kind": "mbarrier", "expected": count, "pending": pending, "bytes": copies}
    return warps, lines, Bug(kind, 32 * (warps - broken + (kind == "late")), facts)


def random_barriers(count, seed, seconds=60):
    """Return a program whose argument picks a kernel, and each kernel's bug."""
    rng, lines, cases, bugs = random.Random(seed), [], [], []
    for n in range(count):
        warps, text, bug = kernel(f"k{n}", rng)
        lines += text
        cases += [f"    case {n}: k{n}<<<1, {32 * warps}>>>(out, {seconds * 10**9}); break;"]
        bugs.append(bug)
    return HEAD + "\n".join(lines) + "\n" + MAIN % "\n".join(cases), bugs
