"""Launches inline_fault.cu's kernel through the driver API, for scripts that tests write.

$GATHERS names its cubin. $GATHERS_BAD can give the three pointers of the launch that faults.
"""
import ctypes
import os
from ctypes import addressof, byref, c_int, c_uint64, c_void_p

cuda = ctypes.CDLL("libcuda.so.1")
BAD = [int(word, 0) for word in os.environ.get("GATHERS_BAD", "4096 4096 4096").split()]
kernel, good = c_void_p(), c_uint64()


def start():
    context, module = c_void_p(), c_void_p()
    cuda.cuInit(0)
    cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
    cuda.cuCtxSetCurrent(context)
    assert cuda.cuModuleLoad(byref(module), os.fsencode(os.environ["GATHERS"])) == 0
    cuda.cuModuleGetFunction(byref(kernel), module, b"_Z6gatherPKfPKxPfi")
    cuda.cuMemAlloc_v2(byref(good), 1 << 16)
    cuda.cuMemsetD8_v2(good, 0, 1 << 16)


def arguments(bad=False, n=128, stream=None):
    values = [*map(c_uint64, BAD if bad else [good.value] * 3), c_int(n)]
    pointers = (c_void_p * 4)(*map(addressof, values))
    pointers.values = values
    return kernel, 2, 1, 1, 64, 1, 1, 0, stream, pointers, None


def gather(**how):
    return cuda.cuLaunchKernel(*arguments(**how))


def spin(cubin, seconds):
    """Launches hang.cu's kernel."""
    module, function = c_void_p(), c_void_p()
    assert cuda.cuModuleLoad(byref(module), os.fsencode(cubin)) == 0
    cuda.cuModuleGetFunction(byref(function), module, b"_Z8exchangePVii")
    limit = c_int(seconds)
    pointers = (c_void_p * 2)(addressof(good), addressof(limit))
    assert cuda.cuLaunchKernel(function, 4, 1, 1, 128, 1, 1, 0, None, pointers, None) == 0


def wait():
    return cuda.cuCtxSynchronize()


def call_back():
    assert cuda.cuLaunchHostFunc(None, ctypes.CDLL(None).getpid, None) == 0


def capture(work):
    stream, graph, replay = c_void_p(), c_void_p(), c_void_p()
    cuda.cuStreamCreate(byref(stream), 0)
    cuda.cuStreamBeginCapture_v2(stream, 0)
    work(stream)
    cuda.cuStreamEndCapture(stream, byref(graph))
    cuda.cuGraphInstantiateWithFlags(byref(replay), graph, 0)
    return lambda: cuda.cuGraphLaunch(replay, stream)


def _engine_run_backward(**how):
    """As in PyTorch, a thread with no Python frames launches while this one waits."""
    helper = ctypes.CDLL(os.environ["GATHERS_HELPER"])
    context = c_void_p()
    cuda.cuCtxGetCurrent(byref(context))
    helper.launch_in_thread(cuda.cuCtxSetCurrent, context, cuda.cuLaunchKernel, kernel, arguments(**how)[-2])
