"""Saves or loads a function that torch.compile has compiled ahead of time: ahead_of_time.py save|load FILE"""

import sys

import torch
from torch import nn


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.hooked = nn.Linear(4, 4)
        self.hooked.register_forward_hook(double)

    def forward(self, x):
        x = self.hooked(x)
        return nn.functional.scaled_dot_product_attention(x, x, x)


def double(module, inputs, output):
    return 2 * output


def call(model, x):
    return model(x)


torch._dynamo.config.enable_aot_compile = True
torch.manual_seed(0)
arguments = (Model(), torch.randn(1, 2, 3, 4))
if sys.argv[1] == "save":
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager").aot_compile((arguments, {}))
    compiled.save_compiled_function(sys.argv[2])
else:
    with open(sys.argv[2], "rb") as file:
        compiled = torch.compiler.load_compiled_function(file, f_globals=globals())
print(torch.allclose(compiled(*arguments), call(*arguments)))
