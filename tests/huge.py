"""Generates programs with very many functions."""


def huge_kernel(count):
    """One kernel with that many device functions, and a very long name."""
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


def many_kernels(count):
    """Each is launched once. The nth, from 1, has a statement that never runs at line 3n."""
    kernels = "".join(
        f"__global__ void kernel{n}(int n) {{ if (n < 0) {{\n  n += {n};\n}}}}\n"
        for n in range(count)
    )
    launches = "".join(f"  kernel{n}<<<1, 1>>>(1);\n" for n in range(count))
    ending = '  printf("err=%d\\n", cudaDeviceSynchronize());\n}\n'
    return f"#include <cstdio>\n{kernels}int main() {{\n{launches}{ending}"
