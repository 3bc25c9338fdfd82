"""Makes seeded kernels in each of which one known thread makes one bad access."""

import random

THREADS = 64
PRELUDE = """#include <cassert>
#include <cstdlib>
__device__ __noinline__ int work(int *p, int n) {
  int sum = 0;
  for (int i = 0; i < n; ++i) sum += ((volatile int *)p)[300 + i % 8];
  return sum;
}
__device__ __noinline__ int descend(int *p, long long at, int depth) {
  return depth == 0 ? p[at] : descend(p, at, depth - 1) * 3 + ((volatile int *)p)[depth];
}
"""
ACCESSES = [
    *["p[at] = t;"] * 4,
    "v = p[at];",
    "v = atomicAdd(p + at, 1);",
    "atomicAdd(p + at, 1);",
    "for (int j = 0; j < zero[64] + 3; ++j) p[j == 1 ? at : t] = j;",
]
VARIED = [
    *ACCESSES[3:],
    "v = atomicCAS(p + at, 0, t);",
    "v = atomicExch(p + at, t);",
    "atomicMax(p + at, t);",
    "((int4 *)p)[at] = make_int4(t, v, 1, 2);",
    "((int2 *)p)[at] = make_int2(t, v);",
    "int4 four = ((int4 *)p)[at]; v = four.x + four.y + four.z + four.w;",
    "v = descend(p, at, zero[64] + 3);",
    "v = descend(p, at, t % 4);",
    "assert(at < 64);",
    "assert(at != far && at != far + t); p[at] = t;",
]


def kernel(name, guilty, accesses, rng):
    """Threads that go around the access may hold bad addresses too, and work may follow it."""
    step = rng.choice([2, 3, 5, 8])
    t = rng.choice(["t", "t", "(t + zero[t])"])
    takes_part = rng.choice(
        [
            f"{t} % {step} == {guilty % step}",
            f"{t} >= {guilty - rng.randrange(9)}",
            f"{t} == {guilty}",
            f"{t} <= {guilty + rng.randrange(9)} && t % 2 == {guilty % 2}",
            "true",
        ]
    )
    index = rng.choice(
        [
            f"far * (t == {guilty})",
            f"far * (t == {guilty} || !({takes_part}))",
            f"t == {guilty} || !({takes_part}) ? far : t",
            f"(t + zero[t] == {guilty} ? far : 0) + t",
        ]
    )
    access = rng.choice(accesses)
    extra = rng.choice(["", "", "v += work(p, 2);", "p[128 + t] = v;"])
    body = rng.choice(
        [
            f"if ({takes_part}) {{ {access} {extra} }}",
            f"if ({takes_part}) {{ {extra} {access} }} else p[201] = t;",
            f"if (!({takes_part})) p[200] = work(p, 3); else {{ {access} {extra} }}",
            f"if (!({takes_part})) return; {access} {extra}",
        ]
    )
    sequels = [
        "",
        "__syncwarp(__activemask());",
        "__threadfence();",
        f"if (t % {step} == 0) v += work(p, 300);",
        f"if (t == {rng.randrange(THREADS)}) v += work(p, 3000);",
        "if (t % 3 == 1) return;",
        "v += work(p, 100);",
        "for (int j = 0; j < zero[64] + 200; ++j) v += ((volatile int *)p)[j % 7];",
    ]
    return f"""__global__ void {name}(int *p, long long far, const int *zero) {{
  int t = threadIdx.x, v = 0;
  long long at = {index};
  {body}
  {" ".join(rng.sample(sequels, 2))}
  p[400 + t] = v;
}}
"""


def random_faults(count, accesses=ACCESSES, seed=0):
    """Return a program whose argument picks a kernel, and each kernel's guilty thread."""
    rng = random.Random(seed)
    guilty = [rng.randrange(THREADS) for _ in range(count)]
    kernels = "".join(kernel(f"k{n}", thread, accesses, rng) for n, thread in enumerate(guilty))
    main = f"""int main(int, char **argv) {{
  decltype(&k0) kernels[] = {{{", ".join(f"k{n}" for n in range(count))}}};
  int *p, *zero;
  cudaMalloc(&p, 4096);
  cudaMalloc(&zero, 4096);
  cudaMemset(zero, 0, 4096);
  kernels[atoi(argv[1])]<<<1, {THREADS}>>>(p, 1ll << 38, zero);
  cudaDeviceSynchronize();
}}
"""
    return PRELUDE + kernels + main, guilty
