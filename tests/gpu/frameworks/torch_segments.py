"""Allocates 1 GiB in expandable segments, which map memory and never call cudaMalloc."""

import os

import harness

os.environ["PYTORCH_CUDA_ALLOC_CONF"] = "expandable_segments:True"
torch = harness.require("torch")
tensors = [torch.ones(64 << 20, device=harness.DEVICE) for _ in range(4)]

harness.measure(lambda: tensors[0].add_(tensors[1]), torch.cuda.synchronize)
print("reserved:", torch.cuda.max_memory_reserved())
