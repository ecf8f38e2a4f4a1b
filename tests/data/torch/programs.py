"""programs.py NAME [ARGUMENT...] runs one of these, and prints its result as JSON."""

import collections
import concurrent.futures
import copy
import io
import json
import multiprocessing
import pickle
import sys
import threading

import torch
from torch import nn

import gpu
from model import Mlp, Transformer, WIDTH, digest, infer, sentences, train


def counted_flops(run):
    from torch.utils.flop_counter import FlopCounterMode
    with FlopCounterMode(display=False, depth=None) as counter:
        run()
    return {name: sum(counts.values()) for name, counts in counter.get_flop_counts().items()}


def inference():
    gpu.stand_in_for_cuda()
    infer(Transformer(), 3)
    gpu.synchronize()


def training():
    """Two epochs of three steps, an evaluation after them, and a fetch that leads to no step."""
    gpu.stand_in_for_cuda()
    model = Transformer()
    train(model, 3, epochs=2, num_workers=1, multiprocessing_context="fork")
    infer(model, 9)
    train(model, 3, stop_at=0)
    gpu.synchronize()


class Vision(nn.Module):
    def __init__(self):
        super().__init__()
        self.strided = nn.Conv2d(3, 8, (3, 5), stride=2, padding=(1, 2))
        self.same = nn.Conv2d(8, 8, 3, padding="same", dilation=2, groups=2)
        self.bn = nn.BatchNorm2d(8)
        self.up = nn.ConvTranspose2d(8, 4, 3, stride=2, output_padding=1)
        self.head = nn.Linear(18, 5)

    def forward(self, x):
        x = self.up(self.bn(self.same(self.strided(x))))
        with torch.autocast("cpu", torch.bfloat16):
            return self.head(x)


def vision():
    gpu.stand_in_for_cuda()
    Vision()(torch.ones(2, 3, 16, 16))
    gpu.synchronize()


def flops():
    return {**counted_flops(lambda: Transformer()(sentences(2))),
            **counted_flops(lambda: Vision()(torch.ones(2, 3, 16, 16)))}


def scripted_attention(q: torch.Tensor) -> torch.Tensor:
    return nn.functional.scaled_dot_product_attention(q, q, q)


def results():
    """Whatever a careless hook would change."""
    from torch.nn.attention.bias import causal_lower_right
    from torch.utils.checkpoint import checkpoint
    found = {"inference": infer(Transformer(), 2), "training": train(Transformer(), 3)}
    x = torch.randn(2, 5, WIDTH)
    with torch.autocast("cpu", torch.bfloat16):
        found["autocast"] = infer(Transformer(), 1)
    fast = nn.TransformerEncoder(nn.TransformerEncoderLayer(WIDTH, 4, batch_first=True), 2).eval()
    with torch.inference_mode():
        found["fast path"] = [fast(x), fast(x, src_key_padding_mask=torch.arange(5) > torch.tensor([[2], [4]]))]
    # Each use of this weight moves its estimate.
    spectral = nn.utils.parametrizations.spectral_norm(nn.Linear(WIDTH, WIDTH))
    found["parametrized"] = [spectral(x), spectral(x)]
    found["lazy"] = [nn.LazyLinear(3)(x)]
    mlp = Mlp()
    for reentrant in (False, True):
        checkpoint(mlp, x.clone().requires_grad_(), use_reentrant=reentrant).sum().backward()
    (slope,) = torch.autograd.grad(mlp(x).square().sum(), [mlp.up.weight], create_graph=True)
    slope.sum().backward()
    found["gradients"] = [parameter.grad for parameter in mlp.parameters()]
    found["functional"] = [torch.func.vmap(torch.func.grad(lambda row: mlp(row).sum()))(x)]
    found["copies"] = [copy.deepcopy(mlp)(x), pickle.loads(pickle.dumps(mlp))(x)]
    q = torch.randn(1, 2, 5, 4)
    found["attention"] = [nn.functional.scaled_dot_product_attention(q[:, :, :2], q, q, causal_lower_right(2, 5)),
                          torch.jit.script(scripted_attention)(q)]
    traced = torch.jit.trace(mlp, x)
    torch.jit.save(torch.jit.script(mlp), io.BytesIO())
    found["random"] = [traced(x), torch.rand(4)]
    return {**{name: digest(tensors) for name, tensors in found.items()},
            "jit": str(traced.inlined_graph), "fx": torch.fx.symbolic_trace(mlp).code}


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.mlp = Mlp()

    def forward(self, x):
        x = self.mlp(x)
        torch._dynamo.graph_break()
        return self.mlp(x)


def compiled():
    """The graphs and the counts of each way to compile."""
    from torch._dynamo.backends.debugging import aot_eager
    from torch._dynamo.utils import counters
    x = torch.ones(2, WIDTH)
    found = {}

    def backend(graph, inputs):
        found[case]["graphs"].append([str(node.op) + str(node.name) for node in graph.graph.nodes])
        return aot_eager(graph, inputs) if case == "training" else graph

    def training():
        model = Transformer()
        del model.layers[1:]
        return train(torch.compile(model, backend=backend, fullgraph=True), 3)

    def hooked():
        model = nn.Sequential(Mlp())
        model[0].up.register_forward_hook(lambda module, inputs, output: output + 1)
        model.compile(backend=backend, fullgraph=True)
        return [model(x), model(x)]

    def broken():
        model = torch.compile(nn.Sequential(Broken(), Broken()), backend=backend)
        return [model(x), model(x), model(torch.ones(3, WIDTH))]

    def whole_step():
        model = Mlp()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

        @torch.compile(backend=backend)
        def step():
            model(x).sum().backward()
            optimizer.step()

        step(), step()
        torch.compile(optimizer.step, backend=backend)()
        return model.parameters()

    def threaded():
        function = torch.compile(lambda x: x.sin() + 1, backend=backend)
        with concurrent.futures.ThreadPoolExecutor() as pool:
            return [function(x), pool.submit(function, x).result()]

    for run in (training, hooked, broken, whole_step, threaded):
        case = run.__name__
        found[case] = {"graphs": []}
        torch._dynamo.reset()
        counters.clear()
        torch.manual_seed(0)
        found[case].update(result=digest(run()), frames=dict(counters["frames"]),
                           breaks=sum(counters["graph_break"].values()))
    found["export"] = [torch.export.export(Mlp(), (x,), strict=strict).graph_module.code for strict in (False, True)]
    return found


def perturbed(change="0", dtype="float32"):
    model = Transformer()
    model.layers[2].mlp.up.weight.data[:8] *= 1 + float(change)
    infer(model.to(getattr(torch, dtype)), 3)


class Launcher(nn.Module):
    def __init__(self, kernel):
        super().__init__()
        self.kernel = kernel

    def forward(self, error=None):  # launcher
        gpu.launch(self.kernel)
        if error:
            raise error


class Pair(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = nn.ModuleDict({"a": Launcher("first"), "b": Launcher("second")})

    def forward(self, error=None):  # pair
        self.parts["a"](error)
        gpu.launch("between")
        self.parts["b"]()

    def generate(self):
        self.parts["b"]()


class FailsBackward(torch.autograd.Function):
    forward = staticmethod(lambda context, x: x.clone())
    backward = staticmethod(lambda context, gradient: 1 / 0)


class Fragile(nn.Module):
    def forward(self, x):
        return FailsBackward.apply(x)


def launches():
    Pair().generate()
    pair = Pair()
    pair()
    with gpu.capture() as replay:
        nn.Sequential(collections.OrderedDict(captured=Launcher("node")))(None)
    replay(), replay()
    thread = threading.Thread(target=Launcher("threaded"))
    thread.start()
    thread.join()
    gpu.synchronize()


def errors():
    weight = torch.ones(1, requires_grad=True)
    pair, raised = Pair(), []
    for fail in (lambda: pair(ValueError()), lambda: pair(KeyboardInterrupt()),
                 lambda: nn.Linear(2, 2)(torch.ones(3)), lambda: Fragile()(weight).backward(),
                 lambda: list(torch.utils.data.DataLoader([object()])),
                 lambda: torch.optim.SGD([weight]).step(lambda: [][0])):
        try:
            fail()
        except BaseException as error:
            raised.append(type(error).__name__)
        gpu.launch("after")
    gpu.synchronize()
    return raised


def optimizers():
    """Four steps, in which two optimizers follow two microbatches. Then two with a closure."""
    gpu.stand_in_for_cuda()
    model, x = Mlp(), torch.ones(2, WIDTH)
    pair = [torch.optim.Adam(part.parameters()) for part in (model.up, model.down)]
    for _ in range(4):
        for _ in range(2):
            model(x).sum().backward()
        for optimizer in pair:
            optimizer.step()

    def closure():
        loss = model(x).sum()
        loss.backward()
        return loss

    searching = torch.optim.LBFGS(model.parameters(), max_iter=1)
    searching.step(closure), searching.step(closure)
    gpu.synchronize()


class Sliced(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Linear(4, 4), nn.GELU(), nn.Linear(4, 4))
        self.keyword = nn.Linear(4, 5)
        self.normed = nn.utils.parametrizations.weight_norm(nn.Linear(5, 6))
        self.hooked = nn.utils.weight_norm(nn.Linear(6, 7))

    def forward(self, x):
        x = nn.Sequential(self.features[2], nn.ReLU())(self.features[1:2](self.features[:1](x)))
        return self.hooked(self.normed(self.keyword(input=x)))


@torch.no_grad()
def unusual():
    gpu.stand_in_for_cuda()
    sliced, first, second = Sliced(), Mlp(), Mlp()
    stock = nn.TransformerDecoderLayer(WIDTH, 4, 8)
    x = torch.ones(2, WIDTH)
    for _ in range(2):
        sliced(torch.ones(2, 4)), first(x), second(x), stock(x, x)
    gpu.synchronize()


@torch.no_grad()
def methods():
    """Three calls of `forward`, one of the model, and two of a part of it."""
    gpu.stand_in_for_cuda()
    model = Transformer()
    for _ in range(3):
        model.forward(sentences(2))
    model(sentences(2))
    for _ in range(2):
        model.layers[0](torch.ones(2, 3, WIDTH))
    gpu.synchronize()


def distillation():
    """Three steps that start with a teacher, two of evaluation, one more, and three that start in a brick."""
    import brick
    gpu.stand_in_for_cuda()
    student, teacher, x = Mlp(), nn.Linear(WIDTH, WIDTH), torch.ones(2, WIDTH)
    optimizer = torch.optim.AdamW(student.parameters())
    for step in range(4):
        with torch.no_grad():
            if step == 3:
                student(x), student(x)
            target = teacher(x)
        (student(x) - target).sum().backward()
        optimizer.step()
    with brick.Brick("all"):
        for _ in range(3):
            with brick.Brick("mine"):
                y = student(x)
            y.sum().backward()
            optimizer.step()
    gpu.synchronize()


def worker(kernel):
    Launcher(kernel)()
    gpu.synchronize()


def workers():
    for method in ("fork", "spawn"):
        process = multiprocessing.get_context(method).Process(target=worker, args=(method,))
        process.start()
        process.join()
        assert process.exitcode == 0


def ranks():
    worker("ranked")


def annotated():
    import brick
    values = torch.arange(6.0).view(2, 3)
    for name, tensor in {"transposed": values.t(), "bf16": values.bfloat16(), "i64": values.long(),
                         "flags": values > 2, "parameter": nn.Parameter(values), "scalar": values.sum(),
                         "meta": values.to("meta"), "sparse": values.to_sparse()}.items():
        brick.log(name, tensor)

    @torch.compile(backend="eager", fullgraph=True)
    def double(x):
        with brick.Brick("compiled"):
            brick.log("compiled", x)
            return 2 * x

    return double(values).sum().item()


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
