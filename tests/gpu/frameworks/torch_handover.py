"""The same steps twice: under torch.profiler, and after it has stopped."""

import sys

import harness

torch = harness.require("torch")
model, batch = harness.mlp(torch, 2, 128), torch.randn(8, 128, device=harness.DEVICE)

harness.measure(lambda: model(batch), torch.cuda.synchronize)
del sys.argv[1:]
harness.measure(lambda: model(batch), torch.cuda.synchronize)
