"""Runs a model through torch.compile, whose kernels are Triton's."""

import harness

torch = harness.require("torch")
harness.require("triton")
model = torch.compile(harness.mlp(torch, 2, 256))
batch = torch.randn(64, 256, device=harness.DEVICE)

with torch.no_grad():
    harness.measure(lambda: model(batch), torch.cuda.synchronize)
