"""Generates a kernel with very many device functions and a very long name."""


def huge_kernel(count):
    tag = "Tag" + "VeryLongName" * 300
    parts = "".join(
        f"__device__ __noinline__ void part{n}(int &total) {{\n"
        "  int before = total;\n  total = before + 1;\n}\n"
        for n in range(count)
    )
    calls = "".join(f"  part{n}(total);\n" for n in range(count))
    return (
        f"#include <cstdio>\nstruct {tag} {{}};\n{parts}"
        f"template <typename T>\n__global__ void huge(int *out) {{\n  int total = 0;\n{calls}"
        "  *out = total;\n}\nint main() {\n  int *out, total;\n  cudaMalloc(&out, 4);\n"
        f"  huge<{tag}><<<1, 1>>>(out);\n  cudaMemcpy(&total, out, 4, cudaMemcpyDeviceToHost);\n"
        '  printf("total=%d\\n", total);\n}\n'
    )
