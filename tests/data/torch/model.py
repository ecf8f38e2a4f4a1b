"""A small transformer, which knows nothing of brick."""

import hashlib

import torch
from torch import nn

LAYERS, WIDTH, HEADS, VOCABULARY, BATCH, LENGTH = 4, 32, 4, 50, 2, 6


class Attention(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv = nn.Linear(WIDTH, 3 * WIDTH)
        self.out = nn.Linear(WIDTH, WIDTH, bias=False)

    def forward(self, x):
        q, k, v = self.qkv(x).view(*x.shape[:2], 3, HEADS, -1).permute(2, 0, 3, 1, 4)
        mixed = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return self.out(mixed.transpose(1, 2).flatten(2))


class Mlp(nn.Module):
    def __init__(self):
        super().__init__()
        self.up = nn.Linear(WIDTH, 4 * WIDTH)
        self.act = nn.GELU()
        self.down = nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, hidden):
        return self.down(self.act(self.up(hidden)))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln1 = nn.LayerNorm(WIDTH)
        self.attn = Attention()
        self.ln2 = nn.LayerNorm(WIDTH)
        self.mlp = Mlp()

    def forward(self, x):
        x = x + self.attn(self.ln1(x))
        return x + self.mlp(self.ln2(x))


class Transformer(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.tokens = nn.Embedding(VOCABULARY, WIDTH)
        self.layers = nn.ModuleList(Block() for _ in range(LAYERS))
        self.drop = nn.Dropout(0.1)
        self.lm_head = nn.Linear(WIDTH, VOCABULARY)

    def forward(self, ids):
        x = self.tokens(ids)
        for layer in self.layers:
            x = layer(x)
        return self.lm_head(self.drop(x))


def sentences(count):
    return torch.randint(VOCABULARY, (count, LENGTH), generator=torch.Generator().manual_seed(1))


@torch.no_grad()
def infer(model, steps):
    return [model.eval()(ids) for ids in sentences(steps * BATCH).split(BATCH)]


def train(model, batches, epochs=1, stop_at=None, **loader_options):
    optimizer = torch.optim.AdamW(model.train().parameters())
    criterion = nn.CrossEntropyLoss()
    loader = torch.utils.data.DataLoader(sentences(batches * BATCH), batch_size=BATCH, **loader_options)
    for _ in range(epochs):
        for index, ids in enumerate(loader):
            if index == stop_at:
                break
            optimizer.zero_grad()
            criterion(model(ids).flatten(0, 1), ids.flatten()).backward()
            optimizer.step()
    return list(model.parameters())


def digest(tensors):
    return hashlib.sha256(b"".join(t.detach().float().numpy().tobytes() for t in tensors)).hexdigest()
