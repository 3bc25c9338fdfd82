"""Seeded kernels with divergence, barriers, shuffles and many live values, and their conditions."""

import random

HEAD = """#include <cstdio>
#include <cstdlib>
extern "C" __attribute__((noinline)) void ready(int n) { asm volatile("" :: "r"(n)); }
"""
MAIN = """int main(int, char **words) {
  void (*kernels[])(int *, int) = {%s};
  int *out, host[512];
  cudaMalloc(&out, sizeof host);
  for (int n = 1; words[n]; ++n) {
    ready(n);
    for (int launch = 0; launch <= (n %% 4 == 1); ++launch)
      kernels[atoi(words[n])]<<<dim3(2, 2), 128>>>(out, 7);
    const int error = cudaMemcpy(host, out, sizeof host, cudaMemcpyDeviceToHost);
    unsigned sum = 0;
    for (int value : host) sum = sum * 31 + value;
    printf("result %%d %%u\\n", error, sum), fflush(stdout);
  }
}
"""
STATEMENTS = [
    "a += b * 3 + n;",
    "b ^= a >> 2;",
    "f = f * 0.5f + a;",
    "if (i % 3 == 0)\n    a += 5;",
    "if (threadIdx.x & 4)\n    b -= a;\n  else\n    a -= 9;",
    "for (int k = 0; k < (i & 3); ++k)\n    b += k + a;",
    "a += __shfl_xor_sync(~0u, b, 5);",
    "tile[threadIdx.x] = a;\n  __syncthreads();\n  "
    "b += tile[127 - threadIdx.x];\n  __syncthreads();",
    "out[i] = a;",
    "wide += a;",
]


def _kernel(name, rng):
    live = [f"v{n}" for n in range(rng.choice([0, 4, 60]))]
    lines = [
        f"__global__ void {name}(int *out, int n) {{",
        "  __shared__ int tile[128];",
        "  int i = (blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x;",
        "  int a = i, b = -i; short small = -i; long long wide = (1ll << 33) * i;",
        "  float f = 1, x = i / 4.0f; double d = i * 0.5; int pair[2] = {i, 2 * i};",
        "  float odd = __int_as_float(i == 77 ? -1 : 0); out[i] = 0;",
        "  " + "".join(f"int {it} = i * {n + 3} ^ n; " for n, it in enumerate(live)),
    ]
    start = len(lines)
    for statement in rng.choices(STATEMENTS, k=8):
        lines += f"  {statement}".split("\n")
    places = [n for n in range(start, len(lines)) if lines[n].strip() != "else"]
    total = " ^ ".join(["a", "b", "small", "int(wide >> 20)", "pair[n & 1]", *live])
    lines += [f"  out[i] = {total} ^ int(f + x + d) ^ __float_as_int(odd);", "}"]
    return lines, places


def _condition(rng, has_variables):
    at = rng.randrange(512)
    coordinates = [
        f"blockIdx.x == {at // 128 % 2} && blockIdx.y == {at // 256} && threadIdx.x == {at % 128}",
        f"(blockIdx.y * gridDim.x + blockIdx.x) * blockDim.x + threadIdx.x == {at}",
        f"threadIdx.x / 2 % 32 == {at % 32} && blockIdx.x + 2 * blockIdx.y == {at % 4}",
        f"threadIdx.x > 126 && blockIdx.x + blockIdx.y < 1 && blockDim.x == {rng.choice([5, 128])}",
    ]
    variables = [
        f"i == {at}",
        f"i == {at} || i == {at // 2}",
        f"i >= {at} && i - 2 < {at} && n == 7",
        f"i % 256 == {at % 256} && !(i / 256)",
        f"small == {-at}",
        f"pair[1] == {2 * at}",
        f"(i << 3 ^ 5) == {at << 3 ^ 5}",
        f"x == {at / 4}f",
        f"d > {at / 2 - 0.25} && d < {at / 2 + 0.25}",
        "$isnan(odd)",
        f"i == {at} && out[i] != 12345",
        f"i == {at} && tile[0] != 123456789",
        f"i == {at} || small > 0",
        f"i == {at} && n == 7 && threadIdx.y == 0 || a * 0 + i == -1",
        f"(i == {at} || i == {at // 3} || n < 0) && small <= 0",
        f"i * -3 + 1 == {1 - 3 * at}",
    ]
    return rng.choice(coordinates + variables * has_variables)


def random_conditions(count, seed, has_variables):
    """Return a program, and for each pair its kernel's number, a line and a condition."""
    rng, lines, places = random.Random(seed), HEAD.splitlines(), []
    for n in range(5):
        text, own = _kernel(f"k{n}", rng)
        places += [(n, len(lines) + at + 1) for at in own]
        lines += text
    source = "\n".join(lines) + "\n" + MAIN % ", ".join(f"k{n}" for n in range(5))
    return source, [(*rng.choice(places), _condition(rng, has_variables)) for _ in range(count)]
