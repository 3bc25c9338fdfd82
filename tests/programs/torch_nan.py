"""One element of `out` becomes NaN, on one of several look-alike lines."""

import os
import signal

import torch

x = torch.arange(1 << 20, device="cuda", dtype=torch.float32)
out = torch.zeros_like(x)
shifted = x - 700001
torch.cuda.synchronize()
with open("pointer.gdb", "w") as script:
    print(f"set $out = (float *) {out.data_ptr():#x}", file=script)
os.kill(os.getpid(), signal.SIGTRAP)
torch.add(x, 1, out=out)
torch.div(x, out, out=out)
torch.div(shifted, shifted, out=out)  # The NaN.
torch.mul(out, 2, out=out)
print("NaNs:", int(out.isnan().sum()))
