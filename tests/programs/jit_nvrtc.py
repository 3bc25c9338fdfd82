"""NVRTC and cuModuleLoadData with no framework. Two programs share the name `kernel.cu`."""
import ctypes

nvrtc, cuda = ctypes.CDLL("libnvrtc.so.13"), ctypes.CDLL("libcuda.so.1")
SOURCE = b"""extern "C" __global__ void NAME(int n) {
  int doubled = n * 2;  // in NAME
  n = doubled;
}
"""


def compile_kernel(name):
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    nvrtc.nvrtcCreateProgram(ctypes.byref(program), SOURCE.replace(b"NAME", name), b"kernel.cu", 0, None, None)
    assert nvrtc.nvrtcCompileProgram(program, 3, (ctypes.c_char_p * 3)(b"-G", b"-arch=sm_90", b"--no-cache")) == 0
    nvrtc.nvrtcGetCUBINSize(program, ctypes.byref(size))
    cubin = ctypes.create_string_buffer(size.value)
    nvrtc.nvrtcGetCUBIN(program, cubin)
    return name, cubin


context, module, function = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
cuda.cuCtxSetCurrent(context)
for name, cubin in [compile_kernel(b"twice"), compile_kernel(b"other")]:
    cuda.cuModuleLoadData(ctypes.byref(module), cubin)
    cuda.cuModuleGetFunction(ctypes.byref(function), module, name)
    n = ctypes.c_int(21)
    cuda.cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, None, (ctypes.c_void_p * 1)(ctypes.addressof(n)), None)
    print("status", cuda.cuCtxSynchronize())
