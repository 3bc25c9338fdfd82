"""Under torchrun: each rank runs a kernel, and waits until the other has."""
import os
import time

import torch

print("rank", os.environ["RANK"], torch.arange(10.0, device="cuda")[9].item(), flush=True)
open(f"done{os.environ['RANK']}", "w").close()
for _ in range(600):
    if os.path.exists("done0") and os.path.exists("done1"):
        break
    time.sleep(0.1)
