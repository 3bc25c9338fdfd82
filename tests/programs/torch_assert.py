"""Indexes a tensor out of range. Under torchrun, only rank 1 does; the others wait."""
import os
import time

import torch

table = torch.arange(10.0, device="cuda")
if os.environ.get("RANK", "1") != "1":
    time.sleep(60)
print(table[torch.tensor([1, 2, 50], device="cuda")].sum().item())
