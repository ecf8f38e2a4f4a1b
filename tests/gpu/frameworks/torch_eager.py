"""Trains a small transformer. Its backward pass launches from another thread."""

import harness

torch = harness.require("torch")
torch.manual_seed(0)
model = torch.nn.Sequential(*(torch.nn.TransformerEncoderLayer(128, 4, 256, dropout=0.0, batch_first=True)
                              for _ in range(2))).to(harness.DEVICE)
optimizer = torch.optim.AdamW(model.parameters())
batch = torch.randn(8, 64, 128, device=harness.DEVICE)


def step() -> None:
    optimizer.zero_grad()
    model(batch).square().mean().backward()
    optimizer.step()


harness.measure(step, torch.cuda.synchronize)
if allocations := torch.cuda.memory_stats().get("allocation.all.allocated"):
    print("allocations:", allocations)
