"""Forks a DataLoader's workers for each epoch, after CUDA has started."""

import harness

torch = harness.require("torch")
model = harness.mlp(torch, 1, 64)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(torch.randn(64, 64)), batch_size=16, num_workers=2,
                                     multiprocessing_context="fork", pin_memory=harness.DEVICE == "cuda")


def epoch() -> None:
    for (batch,) in loader:
        model(batch.to(harness.DEVICE, non_blocking=True))


with torch.no_grad():
    harness.measure(epoch, torch.cuda.synchronize)
