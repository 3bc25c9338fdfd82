"""Seeded PyTorch programs with one bad index among launches that look alike."""

import random

START = """\
import torch
from torch.nn import functional
table = torch.randn(64, 32, device="cuda")
flat, ones = table[:, 0].contiguous(), torch.ones(16, device="cuda")
logits = torch.randn(16, 64, device="cuda")
good = [torch.randint(64, (16,), device="cuda") for _ in range(16)]
bad = good[0].clone()
bad[{position}] = {value}
for step in range(12):
"""
OPERATIONS = [
    "table[{}]",
    "flat.gather(0, {})",
    "table.index_select(0, {})",
    "functional.embedding({}, table)",
    "flat.scatter_add(0, {}, ones)",
    "flat.index_add(0, {}, ones)",
    "flat.take({})",
    "functional.cross_entropy(logits, {})",
]
#: An index that is kept, one that comes from the host, and a temporary, whose address is reused.
SOURCES = ["{}", "{}.cpu().cuda()", "{} + 0"]


def random_indexing(seed):
    """Return a program, and the line at which it has its bad index."""
    rng = random.Random(seed)
    text = START.format(position=rng.randrange(16), value=rng.choice([64, 1000, 1 << 20]))
    operations, count = rng.sample(OPERATIONS, 3), rng.randint(8, 14)
    guilty, first = rng.randrange(count), text.count("\n") + 1
    for n in range(count):
        chosen = f"(bad if step == {rng.randrange(12) if n == guilty else -1} else good[{n}])"
        text += f"    out = {rng.choice(operations).format(rng.choice(SOURCES).format(chosen))}\n"
    text += rng.choice(["    out.sum().item()\n", ""]) + "torch.cuda.synchronize()\n"
    return text, first + guilty
