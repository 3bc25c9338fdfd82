"""`torch_extension.py LIBRARY`: calls a PyTorch operator built from torch_extension.cu."""
import sys

import torch

torch.ops.load_library(sys.argv[1])
a = torch.arange(16.0, device="cuda")
torch.ops.demo.twice(a)
print(a[5].item())
