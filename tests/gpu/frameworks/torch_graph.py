"""Replays a model that was captured in a CUDA graph."""

import harness

torch = harness.require("torch")
model = harness.mlp(torch, 2, 256)
batch = torch.randn(64, 256, device=harness.DEVICE)

with torch.no_grad():
    graph = harness.capture(torch, lambda: model(batch))
harness.measure(graph.replay, torch.cuda.synchronize)
