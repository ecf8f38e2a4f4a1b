"""--python with real PyTorch, on the CPU. Its operators launch stand-in kernels on the simulated GPU."""

import json
import os
import re

import pytest

from conftest import BRICKCTL, DATA, Sandbox, assert_clean, kernels_by_brick, line_of

PYTHON = os.environ.get("BRICK_TORCH_PYTHON")
PROGRAMS = DATA / "torch/programs.py"
MODEL = DATA / "torch/model.py"
GEMM = "ampere_sgemm_128x64_tn"
LAYERS, WIDTH, HEADS, BATCH, LENGTH = 4, 32, 4, 2, 6
STEP = ("step of Transformer",)
QUIET = {"OMP_NUM_THREADS": 1, "PYTHONDONTWRITEBYTECODE": 1, "PYTHONWARNINGS": "ignore"}

pytestmark = pytest.mark.skipif(not PYTHON, reason="BRICK_TORCH_PYTHON names no Python with PyTorch")


def run(box, program, *flags):
    """Its result: under brick if there are flags, and else without."""
    start = [BRICKCTL, "run", *flags, "--"] if flags else []
    result = box.run(*start, PYTHON, PROGRAMS, *program.split(), **QUIET)
    assert result.returncode == 0 and "brick: " not in result.stderr, result.stderr
    return json.loads(result.stdout)


def shared(program, *flags):
    @pytest.fixture(scope="module")
    def fixture(tmp_path_factory):
        box = Sandbox(tmp_path_factory.mktemp(program))
        box.result = run(box, program, *flags)
        yield box
        box.close()
    return fixture


inference = shared("inference", "--python")
training = shared("training", "--python")
launches = shared("launches", "--python")
unusual = shared("unusual", "--python")
distillation = shared("distillation", "--python=tensors")
flops = shared("flops")
results = shared("results")
compiled = shared("compiled")


def module_tree():
    """The category and the forward kernel of each module, by its path from the root."""
    tree = {("tokens (Embedding)",): ("embedding", "indexSelectLargeIndex"), ("drop (Dropout)",): (None, None),
            ("lm_head (Linear)",): ("embedding", GEMM)}
    for index in range(LAYERS):
        block, attn, mlp = (f"layers.{index}{name}" for name in (" (Block)", ".attn (Attention)", ".mlp (Mlp)"))
        tree.update({
            (block,): (None, None), (block, attn): ("attention", None), (block, mlp): ("ffn", None),
            **{(block, f"layers.{index}.{name} (LayerNorm)"): ("norm", "vectorized_layer_norm_kernel")
               for name in ("ln1", "ln2")},
            **{(block, attn, f"layers.{index}.attn.{name} (Linear)"): ("attention", GEMM) for name in ("qkv", "out")},
            **{(block, mlp, f"layers.{index}.mlp.{name} (Linear)"): ("ffn", GEMM) for name in ("up", "down")},
            (block, mlp, f"layers.{index}.mlp.act (GELU)"): ("ffn", "gelu_elementwise_kernel")})
    return tree


def modules_under(report, *prefix):
    return {tuple(brick["path"][len(prefix):]): brick for brick in report["bricks"]
            if tuple(brick["path"][:len(prefix)]) == prefix and len(brick["path"]) > len(prefix)
            and not brick["path"][-1].startswith("aten::")}


def assert_forward_tree(report, count, *prefix):
    found = modules_under(report, *prefix, "Transformer")
    assert set(found) == set(module_tree())
    for path, (category, kernel) in module_tree().items():
        assert found[path]["count"] == count
        assert category in (None, found[path]["category"]), path
        assert {k["short_name"]: k["count"] for k in found[path]["kernels"]} == ({kernel: count} if kernel else {})


def work_by_brick(box):
    return {row["name"]: row for row in box.json("roofline")["roofline"]["bricks"]}


def test_inference_has_its_modules_steps_and_categories(inference):
    report = inference.report()
    assert_clean(report)
    assert_forward_tree(report, 3, *STEP)
    steps = report["steps"]
    assert (steps["count"], steps["source"], steps["layers"], steps["layers_source"]) == (3, "ranges", LAYERS, "ranges")
    assert {row["name"] for row in report["categories"]} == {"attention", "ffn", "norm", "embedding"}
    assert sum(node["type"] == "layer" for node in inference.json("tree")["nodes"]) == LAYERS
    assert "layers.0..3 (Block)" in inference.text("tree")


def test_training_has_its_modules_steps_and_categories(training):
    report = training.report()
    assert_clean(report)
    assert (report["steps"]["count"], report["steps"]["name"], len(report["processes"])) == (6, "training step", 1)
    assert_forward_tree(report, 6, "training step")
    assert_forward_tree(report, 9, *STEP)
    parts = {path[0]: brick for path, brick in modules_under(report, "training step").items() if len(path) == 1}
    optimizer = "Optimizer.step#AdamW.step"
    assert {name: brick["count"] for name, brick in parts.items()} == {
        "DataLoader": 7, "Transformer": 6, "CrossEntropyLoss": 6, "backward": 6, optimizer: 6}
    assert parts[optimizer]["category"] == "optimizer" and parts[optimizer]["gpu_ns"] > 0


def test_backward_work_is_under_its_forward_module(training):
    # A Linear has one GEMM for the gradient of its input, and one for that of its weight.
    backward = {GEMM: {GEMM: 12}, "vectorized_layer_norm_kernel": {"layer_norm_grad_input_kernel": 6}}
    prefix = ("training step", "backward", "Transformer")
    expected = {prefix + path: backward[kernel] for path, (_, kernel) in module_tree().items() if kernel in backward}
    for index in range(LAYERS):
        expected[*prefix, f"layers.{index} (Block)", f"layers.{index}.attn (Attention)",
                 "aten::_scaled_dot_product_flash_attention_for_cpu_backward"] = {"flash_bwd_kernel": 6}
    assert {path: own for path, own in kernels_by_brick(training.report()).items() if "backward" in path} == expected


def test_optimizers_that_follow_each_other_end_one_step(box):
    run(box, "optimizers", "--python")
    report = box.report()
    assert report["steps"]["count"] == 6
    counts = {tuple(brick["path"]): brick["count"] for brick in report["bricks"]}
    # That the second follows is known from the second step on.
    assert (counts["training step", "Optimizer.step#Adam.step"], counts["training step", "Mlp"]) == (7, 8)
    assert counts["training step", "Optimizer.step#LBFGS.step", "closure", "Mlp"] == 2


def positions(box, name):
    return [tensor["position"] for tensor in box.json("compare", "run.pb")["tensors"] if tensor["name"] == name]


def counts_by_brick(box):
    return {tuple(brick["path"]): brick["count"] for brick in box.report()["bricks"]}


def test_a_model_called_through_its_parts_has_steps(box):
    run(box, "methods", "--python=tensors")
    report = box.report()
    assert (report["steps"]["count"], report["steps"]["name"]) == (6, *STEP)
    assert (positions(box, "lm_head"), positions(box, "layers.0")) == ([0, 1, 2, 3], [0, 1, 2, 3, 4, 5])


def test_a_teacher_is_part_of_the_training_step(distillation):
    assert_clean(distillation.report())
    assert distillation.report()["steps"]["count"] == 7
    counts = counts_by_brick(distillation)
    # That it leads to training is known from the second step on.
    assert (counts["training step", "Linear"], counts["step of Linear", "Linear"]) == (3, 1)
    assert counts["step of Mlp", "Mlp"] == 2
    assert (positions(distillation, "Linear"), positions(distillation, "Mlp")) == ([0, 1, 2, 5], list(range(9)))


def test_a_brick_around_the_forward_pass_is_inside_the_later_steps(distillation):
    counts = counts_by_brick(distillation)
    assert (counts["all", "training step", "mine", "Mlp"], counts["all", "mine", "training step", "Mlp"]) == (2, 1)
    assert counts["all", "training step", "backward"] == 3


def test_the_parts_of_a_sliced_sequential_keep_their_paths(unusual):
    found = modules_under(unusual.report(), "step of Sliced", "Sliced", "Sequential")
    assert {name: brick["count"] for (name,), brick in found.items() if name.startswith("features")} == {
        "features.0 (Linear)": 2, "features.1 (GELU)": 2, "features.2 (Linear)": 2}


def test_models_of_one_class_are_numbered(unusual):
    counts = counts_by_brick(unusual)
    assert (counts["step of Mlp", "Mlp"], counts["step of Mlp (2)", "Mlp (2)"]) == (2, 2)


def test_keywords_and_computed_weights_have_shapes(unusual):
    work = {name.split()[0]: (row["basis"], row.get("flops")) for name, row in work_by_brick(unusual).items()}
    assert [work[name] for name in ("keyword", "normed", "hooked")] == [
        ("shapes", 2 * 2 * inputs * (inputs + 1)) for inputs in (4, 5, 6)]


def test_torchs_own_transformer_has_an_ffn_and_a_hint_for_its_attention(unusual):
    report = unusual.report()
    found = modules_under(report, "step of TransformerDecoderLayer", "TransformerDecoderLayer")
    assert [found[f"linear{number} (Linear)",]["category"] for number in (1, 2)] == ["ffn", "ffn"]
    assert "--python=ops" in " ".join(unusual.json("roofline")["roofline"]["hints"])


def test_the_flops_of_linear_layers_are_those_of_torchs_counter(inference, flops):
    work = work_by_brick(inference)
    linears = [path[-1] for path in module_tree() if path[-1].endswith("(Linear)")]
    assert len(linears) == 4 * LAYERS + 1
    rows = {name: work[re.sub(r"\.\d", ".*", name)] for name in linears}  # The roofline folds the layers.
    assert {name: (row["basis"], row["flops"]) for name, row in rows.items()} == {
        name: ("shapes", flops.result["Transformer." + name.split()[0]]) for name in linears}


def test_attention_norms_and_embeddings_have_shapes(inference):
    work = {row["name"]: row for row in inference.json("roofline")["intensity"]}
    tokens = BATCH * LENGTH
    assert {name: (row["basis"], row["flops"], row["macro_bytes"]) for name, row in work.items()
            if name not in (GEMM, "gelu_elementwise_kernel")} == {
        "flash_fwd_kernel": ("shapes", 2 * tokens * LENGTH * WIDTH, 4 * 4 * tokens * WIDTH),
        "vectorized_layer_norm_kernel": ("shapes", 7 * tokens * WIDTH, 4 * (2 * tokens + 2) * WIDTH),
        "indexSelectLargeIndex": ("shapes", 0, tokens * (8 + 2 * 4 * WIDTH))}


def test_convolutions_and_autocast_have_shapes(box, flops):
    run(box, "vision", "--python")
    work = {name.split()[0]: row for name, row in work_by_brick(box).items()}
    for name in ("strided", "same", "up", "head"):
        assert (work[name]["basis"], work[name]["flops"]) == ("shapes", flops.result[f"Vision.{name}"])
    assert work["up"]["macro_bytes"] == 4 * (2 * 8 * 8 * 8 + 8 * 4 * 3 * 3 + 2 * 4 * 18 * 18)
    assert work["head"]["macro_bytes"] == 2 * (2 * 4 * 18 * (18 + 5) + 18 * 5)
    assert work["bn"]["macro_bytes"] == 4 * (2 * 2 * 8 * 8 * 8 + 2 * 8)


def test_ops_adds_every_operator_with_its_shapes(box):
    run(box, "training", "--python=ops")
    report = box.report()
    assert_clean(report)
    assert (report["steps"]["count"], len(report["processes"])) == (6, 1)
    assert all(path[-1].startswith("aten::") for path in kernels_by_brick(report))
    assert kernels_by_brick(report)["training step", "backward", "Transformer", "lm_head (Linear)", "aten::mm"] == {
        GEMM: 12}
    assert {row["basis"] for row in report["intensity"]} == {"shapes"}


@pytest.mark.parametrize("mode", ["on", "ops", "tensors"])
def test_results_are_the_same_to_the_bit(box, results, mode):
    assert run(box, "results", f"--python={mode}") == results.result
    assert box.report()["totals"]["range_count"] > 500


@pytest.mark.parametrize("mode", ["on", "ops", "tensors"])
def test_torch_compile_makes_the_same_graphs(box, compiled, mode):
    assert [len(compiled.result[case]["graphs"]) for case in ("training", "hooked", "threaded")] == [1, 1, 1]
    assert run(box, "compiled", f"--python={mode}") == compiled.result
    assert ["training step", "OptimizedModule", "Transformer"] in [brick["path"] for brick in box.report()["bricks"]]


def test_a_perturbed_weight_first_diverges_in_its_layer(box):
    run(box, "perturbed", "--python=tensors", "-o", "a.pb")
    run(box, "perturbed 0.5", "--python=tensors", "-o", "b.pb")
    result = box.run(BRICKCTL, "compare", "a.pb", "b.pb", "--json")
    found = json.loads(result.stdout)
    assert (result.returncode, found["matched"]) == (1, 3 * (len(module_tree()) + 1))
    assert (found["first_divergence"]["name"], found["first_divergence"]["position"]) == ("layers.2.mlp.up", 0)
    assert not [row for row in found["divergences"] if row["name"].startswith(("layers.0", "layers.1", "tokens"))]

    run(box, "perturbed 0 bfloat16", "--tensors", r"^layers\.\d$", "-o", "half.pb")
    assert [(t["name"], t["position"], t["dtype"]) for t in box.json("compare", "half.pb")["tensors"]] == [
        (f"layers.{index}", step, "bf16") for step in range(3) for index in range(LAYERS)]
    assert box.json("compare", "a.pb", "half.pb", "--tolerance", "0.05")["matched"] == 3 * LAYERS


def test_a_bad_pattern_is_named_and_the_program_runs(box):
    result = box.run(BRICKCTL, "run", "--tensors", "(", "--", PYTHON, PROGRAMS, "perturbed", **QUIET)
    assert (result.returncode, result.stderr.count("BRICK_TENSORS is not a regular expression")) == (0, 1)
    assert (box.report()["totals"]["tensor_count"], box.report()["steps"]["count"]) == (0, 3)


def test_a_modules_launches_are_its_own_also_in_a_graph(launches):
    pair = ("step of Pair", "Pair")
    assert kernels_by_brick(launches.report()) == {
        ("parts.b (Launcher)",): {"second": 1}, pair: {"between": 1}, (*pair, "parts.a (Launcher)"): {"first": 1},
        (*pair, "parts.b (Launcher)"): {"second": 1}, ("Launcher",): {"threaded": 1},
        ("step of Sequential", "Sequential", "captured (Launcher)"): {"node": 2}}


def test_source_has_the_modules_python_lines(launches, inference):
    def frames(kernel):
        (site,) = launches.source(kernel)["sites"]
        return [(frame["function"], frame["file"], frame["line"]) for frame in site["stack"] if frame["python"]]

    launcher = ("forward", str(PROGRAMS), line_of("# launcher", PROGRAMS) + 1)
    assert launcher in frames("first") and launcher in frames("node") and frames("first")[-1][0] == "<module>"
    assert "def forward(self, error=None):  # launcher" in launches.text("source", "Launcher")

    (module,) = inference.json("source", "layers.3.mlp")["modules"]
    assert (module["names"], module["definition"]["line"]) == (["layers.3.mlp (Mlp)"], line_of("self, hidden", MODEL))
    text = inference.text("source", "Mlp")
    assert "and 3 more modules" in text and "return self.down(self.act(self.up(hidden)))" in text


def test_an_exception_leaves_no_range_open(box):
    assert run(box, "errors", "--python") == [
        "ValueError", "KeyboardInterrupt", "RuntimeError", "ZeroDivisionError", "TypeError", "IndexError"]
    report = box.report()
    assert ["backward", "Fragile"] in [brick["path"] for brick in report["bricks"]]
    assert report["totals"]["kernel_count"] == 8
    assert kernels_by_brick(report) == {("step of Pair", "Pair", "parts.a (Launcher)"): {"first": 2}}


def test_forked_and_spawned_workers_are_recorded_whole(box):
    run(box, "workers", "--python")
    assert_clean(box.report())
    assert kernels_by_brick(box.report()) == {("Launcher",): {"fork": 1, "spawn": 1}}


def test_each_rank_of_torchrun_is_recorded(box):
    result = box.run(BRICKCTL, "run", "--python", "--", PYTHON, "-m", "torch.distributed.run", "--nproc-per-node=2",
                     "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1", PROGRAMS, "ranks",
                     **QUIET)
    assert result.returncode == 0, result.stderr
    report = box.report()
    assert_clean(report)
    assert sorted(process["rank"] for process in report["processes"]) == [0, 1]
    assert kernels_by_brick(report) == {("Launcher",): {"ranked": 2}}


def test_import_brick_logs_torch_tensors_and_breaks_no_graph(box):
    assert run(box, "annotated", "--python") == 30
    tensors = {tensor["name"]: tensor for tensor in box.json("compare", "run.pb")["tensors"]}
    assert {name: tensor["head"] for name, tensor in tensors.items() if not tensor["skipped"]} == {
        "transposed": [0, 3, 1, 4, 2, 5], "flags": [0, 0, 0, 1, 1, 1], "scalar": [15],
        **{name: [0, 1, 2, 3, 4, 5] for name in ("bf16", "i64", "parameter")}}
    assert {name for name, tensor in tensors.items() if tensor["skipped"]} == {"meta", "sparse"}
