"""Forks workers after CUDA has started, as a DataLoader does."""
import multiprocessing

import cupy

a = cupy.arange(16, dtype=cupy.float32)
with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(abs, [-1, -2]))
cupy.RawKernel('extern "C" __global__ void twice(float *a) { a[threadIdx.x] *= 2; }', "twice")((1,), (16,), (a,))
print(a[5])
