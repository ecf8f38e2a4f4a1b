"""Ordinary CUDA PyTorch programs, which know nothing of brick: programs.py NAME [TRACE].

With TRACE, torch.profiler records the whole program into that file.
"""

import contextlib
import sys
import time
from pathlib import Path

import torch
from torch import nn

STEPS, WIDTH, LAYERS = 20, 256, 3


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.mlp = nn.Sequential(nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH))

    def forward(self, x):
        heads = (part.unflatten(-1, (4, -1)).transpose(1, 2) for part in self.qkv(self.norm(x)).chunk(3, -1))
        x = x + nn.functional.scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2)
        return x + self.mlp(x)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.ModuleList(Block() for _ in range(LAYERS))

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x.float()


def model_and_input():
    return Net().cuda().half(), torch.randn(8, 64, WIDTH).cuda().half()


@torch.no_grad()
def infer(prepare=lambda model: model):
    model, x = model_and_input()
    model = prepare(model)
    for _ in range(STEPS):
        model(x).sum().item()


def compiled():
    infer(torch.compile)


@torch.no_grad()
def graph():
    model, x = model_and_input()
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        model(x)
    torch.cuda.current_stream().wait_stream(side)
    replayed = torch.cuda.CUDAGraph()
    with torch.cuda.graph(replayed):
        y = model(x)
    for _ in range(STEPS):
        replayed.replay()
        y.sum().item()


def train():
    model = Net().cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    data = torch.utils.data.TensorDataset(torch.randn(8 * STEPS, 64, WIDTH))
    for (batch,) in torch.utils.data.DataLoader(data, batch_size=8, num_workers=2, pin_memory=True):
        loss = model(batch.cuda(non_blocking=True)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        loss.item()


def ranged():
    """Marks its passes itself."""
    model, x = model_and_input()
    for _ in range(STEPS):
        with torch.cuda.nvtx.range("step"):
            with torch.cuda.nvtx.range("there"):
                loss = model(x).mean()
            with torch.cuda.nvtx.range("back"):
                loss.backward()


@torch.no_grad()
def profiled_twice():
    """Five steps alone, five under torch.profiler, and so on. The traces are 0.json and 1.json."""
    model, x = model_and_input()
    for number in range(5):
        with profiler(f"{number // 2}.json") if number % 2 else contextlib.nullcontext():
            for _ in range(5):
                with torch.cuda.nvtx.range("step"):
                    model(x).sum().item()


def slow_preparation():
    end = time.perf_counter() + 0.03
    while time.perf_counter() < end:
        sum(range(100))


def slow():
    """It writes how long its slow function took to spent.txt."""
    model, x = model_and_input()
    optimizer = torch.optim.SGD(model.parameters(), lr=0)
    spent = 0
    for _ in range(2 * STEPS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        slow_preparation()
        spent += time.perf_counter() - start
        model(x).mean().backward()
        optimizer.step()
    Path("spent.txt").write_text(str(spent))


def backward():
    model, x = model_and_input()
    for _ in range(100 * STEPS):
        model(x).mean().backward()  # many


@torch.no_grad()
def synced():
    model, x = model_and_input()
    for _ in range(2 * STEPS):
        y = x
        for layer in model.layers:
            y = layer(y)
            y.max().item()  # frequent
        y.sum().item()  # rare


def hoard():
    """It keeps 8 MiB in each step, and then asks for more than the device has."""
    model, x = model_and_input()
    kept = []
    for _ in range(STEPS):
        model(x).mean().backward()
        kept.append(torch.empty(1 << 21, device="cuda"))  # kept
    Path("peak.txt").write_text(f"{torch.cuda.max_memory_allocated()} {torch.cuda.max_memory_reserved()}")
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1 << 46, dtype=torch.uint8, device="cuda")  # too much


@contextlib.contextmanager
def profiler(path):
    with torch.profiler.profile() as profile:
        yield
        torch.cuda.synchronize()
    profile.export_chrome_trace(path)


if __name__ == "__main__":
    # cuDNN has a runtime of its own linked in, which the simulated GPU cannot stand in for.
    torch.backends.cuda.enable_cudnn_sdp(False)
    with profiler(sys.argv[2]) if len(sys.argv) > 2 else contextlib.nullcontext():
        globals()[sys.argv[1]]()
    print("done")
