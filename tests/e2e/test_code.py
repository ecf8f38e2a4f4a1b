"""Each kernel that ran has its own PTX in the run, however its module was built and loaded."""

import ctypes
import hashlib
import re
import shutil
import subprocess
from pathlib import Path

import pytest

import run_format
from conftest import BRICKCTL, DATA, HOST, NVCC, assert_clean, kernels_by_name, line_of, nvcc

KERNELS = DATA / "kernels.cu"
RUN_ALL = "run:mixed run:plain run:wide sync"
TRITON = [DATA / f"triton_scale_{block}.cubin" for block in (128, 256)]


def toolkit_library(name):
    folders = [Path(folder) for folder in (NVCC.parents[1] / "lib64", NVCC.parents[1] / "lib")]
    found = [path for folder in folders for path in folder.glob(f"{name}.so.*")]
    return found[0].resolve() if found else pytest.skip(f"the toolkit has no {name}")


def cuobjdump(*arguments, folder=None):
    tool = shutil.which("cuobjdump") or pytest.skip("there is no cuobjdump")
    return subprocess.check_output([tool, *arguments], cwd=folder, text=True)


def entry(ptx, name):
    """A kernel's statements, without comments, line information and spaces."""
    text = ptx[ptx.index(f".entry {name}("):]
    text = re.sub(r"//.*|\.loc\s.*|\$L__(tmp|func_\w+?)\d+:", "", text)
    depth = 0
    for brace in re.finditer("[{}]", text):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return "".join(text[:brace.end()].split())
    raise AssertionError("the kernel has no end")


def stored(box):
    chunks = run_format.read_ptx(box.folder / "run.pb")
    assert len(chunks) == len(dict(chunks))
    return dict(chunks)


def hashes(report):
    return {name: kernel["ptx_hash"] for name, kernel in kernels_by_name(report).items()}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    files = {}

    def build(*flags):
        if flags not in files:
            files[flags] = nvcc(KERNELS, folder / f"image{len(files)}", *flags)
        return files[flags]
    return build


FATBIN = ("-fatbin", "-arch=sm_90")


@pytest.mark.parametrize("flags", [("--compress-mode=none",), ("--compress-mode=speed",), ("--compress-mode=balance",),
                                   ("--compress-mode=size",), ("-Xfatbin=-compress-all",),
                                   ("-Xfatbin=-compress-all", "--compress-mode=speed"), ()], ids=" ".join)
def test_every_compression_agrees_with_cuobjdump(box, built, flags):
    fatbin = built(*FATBIN, *flags)
    report = box.profile(f"load:{fatbin} {RUN_ALL}")
    assert_clean(report)
    dumped = cuobjdump("--dump-ptx", fatbin)
    cuobjdump("--extract-elf", "all", fatbin, folder=box.folder)
    (cubin,) = box.folder.glob("*.cubin")
    assert len(report["kernels"]) == len(stored(box)) == 3
    for kernel in report["kernels"]:
        assert entry(stored(box)[kernel["ptx_hash"]], kernel["name"]) == entry(dumped, kernel["name"])
        assert kernel["cubin_hash"] == hashlib.sha256(cubin.read_bytes()).hexdigest()[:16]


def test_a_kernels_ptx_is_a_module_of_its_own(box, built):
    report = box.profile(f"load:{built(*FATBIN, '-lineinfo')} {RUN_ALL}")
    for name, digest in hashes(report).items():
        text = stored(box)[digest]
        assert re.findall(r"\.entry (\w+)", text) == [name]
        assert ("helper" in text, "table" in text) == (name != "plain",) * 2
        (box.folder / "own.ptx").write_text(text)
        subprocess.run([NVCC.with_name("ptxas"), "-arch=sm_90", "own.ptx"], cwd=box.folder, check=True)


def test_the_hash_follows_the_kernels_code_and_nothing_else(box, built):
    expected = hashes(box.profile(f"load:{built(*FATBIN)} {RUN_ALL}"))
    assert len(set(expected.values())) == 3
    ptx, cubin = built("-ptx", "-arch=sm_90"), built("-cubin", "-arch=sm_90", "-lineinfo")
    for load in (f"load:{ptx}", f"load:{cubin}", f"load_file:{ptx}", f"load_library:{built(*FATBIN, '-lineinfo')}",
                 f"init link_input:{ptx} load:{built('-cubin', '-arch=sm_90')}"):
        assert hashes(box.profile(f"{load} {RUN_ALL}")) == expected, load

    edited = box.folder / "edited.cu"
    edited.write_text("__global__ void first(int* a) { while (*a > 0) atomicAdd(a, -1); }\n"
                      + KERNELS.read_text().replace("+= 1", "+= 2"))
    after = hashes(box.profile(f"load:{nvcc(edited, box.folder / 'edited', *FATBIN)} {RUN_ALL}"))
    assert {name for name in expected if after[name] != expected[name]} == {"plain"}


def test_the_ptx_is_that_for_this_gpu(box, built):
    targets = [f"-gencode=arch=compute_{arch},code=compute_{arch}" for arch in (100, 75, 89, 80)]
    box.profile(f"load:{built('-fatbin', *targets)} run:plain sync")
    assert box.source("plain")["target"] == "sm_89"


@pytest.mark.parametrize("flags", [("-cubin", "-arch=sm_90"), ("-fatbin", "-gencode=arch=compute_90,code=sm_90")])
def test_a_kernel_without_ptx_says_so_and_has_its_cubins_hash(box, built, flags):
    (kernel,) = box.profile(f"load:{built(*flags)} run:plain sync")["kernels"]
    digest = hashlib.sha256(built("-cubin", "-arch=sm_90").read_bytes()).hexdigest()[:16]
    assert (kernel["ptx_hash"], kernel["cubin_hash"], kernel["no_ptx"]) == (None, digest, "it was built without PTX")
    assert f"no ptx, cubin {digest[:8]}" in box.text("tree")


def test_ptx_from_nvrtc(box):
    ctypes.CDLL(str(toolkit_library("libnvrtc-builtins")))
    nvrtc = ctypes.CDLL(str(toolkit_library("libnvrtc")))
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    assert nvrtc.nvrtcCreateProgram(ctypes.byref(program), KERNELS.read_bytes(), b"jit.cu", 0, None, None) == 0
    assert nvrtc.nvrtcCompileProgram(program, 0, None) == nvrtc.nvrtcGetPTXSize(program, ctypes.byref(size)) == 0
    ptx = ctypes.create_string_buffer(size.value)
    assert nvrtc.nvrtcGetPTX(program, ptx) == 0
    (box.folder / "jit.ptx").write_bytes(ptx.value)
    (kernel,) = box.profile("load:jit.ptx run:mixed unload sync")["kernels"]
    assert entry(stored(box)[kernel["ptx_hash"]], "mixed") == entry(ptx.value.decode(), "mixed")


def test_triton_variants_share_a_name_and_are_told_apart(box):
    # The first is loaded again later, and may get the second's handles.
    report = box.profile(f"load:{TRITON[0]} load:{TRITON[1]} run_in:0:scale run_in:1:scale run_in:1:scale "
                         f"unload load:{TRITON[0]} sweep:scale:2:1 sync")
    assert [(kernel["name"], kernel["count"]) for kernel in report["kernels"]] == [("scale", 5), ("scale", 2)]
    assert [stored(box)[kernel["ptx_hash"]].count("ld.global") for kernel in report["kernels"]] == [1, 2]
    assert report["totals"]["module_count"] == 3 and "3 CUDA modules loaded" in box.text("report")


def test_source_leads_from_a_triton_kernel_to_its_ptx_and_lines(box):
    box.profile(f"load:{TRITON[0]} run:scale sync")
    script = DATA / "triton_scale.py"
    kernel = box.source("scale", "--ptx")
    assert (kernel["target"], Path(kernel["definition"]["file"]).name) == ("sm_90a", script.name)
    assert kernel["definition"]["line"] == line_of("def scale", script)
    listing = box.text("source", "scale", "--ptx")
    for instruction, statement in (("%ctaid.x", "program_id"), ("ld.global", "tl.load"), ("st.global", "tl.store")):
        before = listing[:listing.index(instruction)]
        assert re.findall(r"// triton_scale.py:(\d+)", before)[-1] == str(line_of(statement, script))


def test_each_kernel_of_a_cubin_has_its_own_lines(box, built):
    box.profile(f"load:{built('-cubin', '-arch=sm_90', '-lineinfo')} {RUN_ALL}")
    for name in ("mixed", "plain", "wide"):
        definition = box.source(name)["definition"]
        assert (definition["file"], definition["line"]) == (str(KERNELS), line_of(f"void {name}", KERNELS))


@pytest.mark.parametrize("sim", ["silent_runtime_loads", "silent_modules", "silent_runtime_loads,silent_modules",
                                 "silent_runtime_loads,silent_modules,silent_nested_launch", "nested_own_id"])
def test_the_programs_own_fatbin_is_found_whatever_the_driver_tells(box, sim):
    expected = hashes(box.decode())
    assert len(set(expected.values()) - {None}) == 9
    assert hashes(box.decode(sim=sim)) == hashes(box.decode("--graph", sim=sim)) == expected


def test_ranks_store_their_ptx_once_and_the_run_needs_no_other_file(box, built):
    shutil.copy(built(*FATBIN), box.folder / "image")
    box.run(BRICKCTL, "run", "--", "sh", "-c", f"for rank in 1 2 3; do {HOST} load_file:image {RUN_ALL}; done")
    (box.folder / "image").unlink()
    assert [kernel["count"] for kernel in box.report()["kernels"]] == [3] * len(stored(box)) == [3, 3, 3]
    assert ".entry plain(" in box.text("source", "plain", "--ptx")


LOCAL_KERNELS = """
namespace { __global__ void unnamed(int* a) { *a = 1; } }
static __global__ void local(int* a) { *a = 2; }
namespace outer::inner { template <typename T> __global__ void nested(T* a) { *a = 3; } }
int main() {
  unnamed<<<1, 1>>>(nullptr);
  local<<<1, 1>>>(nullptr);
  outer::inner::nested<int><<<1, 1>>>(nullptr);
  cudaDeviceSynchronize();
}
"""


@pytest.mark.parametrize("flags", [(), ("-O2",), ("-rdc=true",)], ids=str)
def test_local_and_nested_kernels_have_their_lines_and_a_hash_that_moves_with_them(box, flags):
    found = []
    for folder in (box.folder / "here", box.folder / "there"):
        folder.mkdir()
        source = folder / "local.cu"
        source.write_text(LOCAL_KERNELS)
        box.decode(program=nvcc(source, folder / "local", "-g", "-lineinfo", "-arch=sm_90", "-cudart=shared", *flags))
        found.append(hashes(box.report()))
    assert found[0] == found[1] and len(set(found[0].values()) - {None}) == 3
    for name, launch in (("unnamed", "unnamed<<<"), ("local", "local<<<"), ("nested<int>", "nested<int><<<")):
        kernel = box.source(name)
        assert kernel["definition"]["line"] == line_of(f"void {name.removesuffix('<int>')}(", source)
        assert kernel["sites"][0]["stack"][0]["line"] == line_of(launch, source)


@pytest.fixture(scope="module")
def plugins(tmp_path_factory):
    """Two libraries, each with another kernel of one name."""
    folder = tmp_path_factory.mktemp("plugins")
    for value in (1, 2):
        source = folder / f"plugin{value}.cu"
        source.write_text(f"static __global__ void same(int* a) {{ *a = {value}; }}\n"
                          'extern "C" void run() { same<<<1, 1>>>(nullptr); cudaDeviceSynchronize(); }')
        nvcc(source, source.with_suffix(".so"), "-g", "-lineinfo", "-shared", "-Xcompiler=-fPIC", "-cudart=shared")
    return folder


def test_a_library_that_takes_anothers_place_has_its_own_code_and_lines(box, plugins):
    box.profile(f"plugin:{plugins}/plugin1.so plugin:{plugins}/plugin2.so")
    assert sorted((Path(kernel["definition"]["file"]).name, Path(kernel["sites"][0]["stack"][0]["file"]).name)
                  for kernel in box.json("source", "same")["kernels"]) == [("plugin1.cu",) * 2, ("plugin2.cu",) * 2]
    (kernel,) = box.profile(f"plugin:{plugins}/plugin1.so:keep plugin:{plugins}/plugin2.so",
                            sim="silent_runtime_loads,silent_modules")["kernels"]
    assert "several modules" in kernel["no_ptx"]


def test_a_file_that_is_replaced_or_cut_gives_no_wrong_code(box, plugins, built):
    shutil.copy(plugins / "plugin1.so", box.folder / "plugin.so")
    (box.folder / "large").write_bytes(built(*FATBIN).read_bytes() + bytes(20 << 20))
    host = box.start_host("plugin:./plugin.so load_file:large wait plugin:./plugin.so run:plain sync")
    first = box.report_when(lambda report: any(kernel["ptx_hash"] for kernel in report["kernels"]))["kernels"][0]
    (box.folder / "plugin.so").unlink()
    shutil.copy(plugins / "plugin2.so", box.folder / "plugin.so")
    (box.folder / "large").write_bytes(b"")
    assert box.finish(host) == ""
    report = box.report()
    assert_clean(report)
    assert len({kernel["ptx_hash"] for kernel in report["kernels"]} - {None, first["ptx_hash"]}) == 1
    assert "truncated" in kernels_by_name(report)["plain"]["no_ptx"]


DAMAGE = {
    "cut in its header": lambda image: image[:12],
    "cut in an entry": lambda image: image[:-200],
    "a huge size": lambda image: image[:8] + b"\xff" * 8 + image[16:100],
    "a bad entry": lambda image: image[:20] + b"\xff" * 12 + image[32:],
    "bad compressed data": lambda image: image[:-600] + bytes(500) + image[-100:],
    "a wrapper that points nowhere": lambda image: b"\xb1\x43\x62\x46\x01\0\0\0" + b"\x10" * 16,
    "text with no end": lambda image: b".version 8.0\n.entry plain() {{",
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_image_costs_its_own_ptx_and_nothing_else(box, built, damage):
    (box.folder / "damaged").write_bytes(DAMAGE[damage](built(*FATBIN).read_bytes()))
    report = box.profile(f"load:damaged:bare run:plain load:{TRITON[0]} run:scale sync", sim="unread_images")
    assert_clean(report)
    plain, scale = kernels_by_name(report)["plain"], kernels_by_name(report)["scale"]
    assert (plain["count"], plain["ptx_hash"], scale["no_ptx"]) == (1, None, None)
    assert re.search("truncated or corrupt|could not be read", plain["no_ptx"])


def test_images_keep_coming_after_the_spool_has_wrapped(box):
    (box.folder / "large.ptx").write_text(".version 8.0\n" + " " * (100 << 20))
    large = "load:large.ptx unload sleep:400 " * 6
    report = box.profile(f"launch:k sleep:300 {large} load:{TRITON[0]} run:scale sync", sim="unread_images")
    assert kernels_by_name(report)["scale"]["ptx_hash"] in stored(box)


@pytest.fixture(scope="module")
def cublas(tmp_path_factory):
    """The library, a kernel that it has PTX for with that PTX, and one that it has only cubins for."""
    library, folder = toolkit_library("libcublasLt"), tmp_path_factory.mktemp("cublas")
    cuobjdump("--extract-ptx", "all", library, folder=folder)
    kernels = {}
    for path in sorted(folder.glob("*.ptx")):
        for name in re.findall(r"\.entry (\w+)\(", path.read_text()):
            kernels.setdefault(name, []).append(path)
    unique = [(name, paths[0]) for name, paths in kernels.items() if len(paths) == 1]
    cuobjdump("--extract-elf", "sm_90", library, folder=folder)
    cubins = {}
    for path in sorted(folder.glob("*.cubin")):
        for name in set(re.findall(rb"\0\.text\.(\w+)", path.read_bytes())):
            cubins.setdefault(name.decode(), []).append(path)
    without_ptx = max(name for name, paths in cubins.items() if len(paths) == 1 and name not in kernels)
    with_ptx = {name: entry(path.read_text(), name) for name, path in unique[::len(unique) // 20]}
    digest = hashlib.sha256(cubins[without_ptx][0].read_bytes()).hexdigest()[:16]
    shutil.rmtree(folder)
    return library, with_ptx, (without_ptx, digest)


@pytest.mark.parametrize("is_loaded_by_calls", [False, True])
def test_cublaslt_agrees_with_cuobjdump_and_only_what_ran_is_kept(box, cublas, is_loaded_by_calls):
    library, with_ptx, (without_ptx, digest) = cublas
    sections = subprocess.check_output(["readelf", "--sections", "--wide", library], text=True)
    address, size = (int(word, 16) for word in re.search(r" \.nv_fatbin +\w+ +(\w+) \w+ (\w+)", sections).groups())
    load = f"load_fatbins:{library}:{address}:{size}:cublasLtCreate" if is_loaded_by_calls else f"dlopen:{library}"
    launches = " ".join(f"launch:{name}" for name in [*with_ptx, without_ptx])
    host = box.start_host(f"init {load} {launches} sync wait", sim="unread_images")
    box.report_when(lambda report: sum(bool(k["ptx_hash"] or k["no_ptx"]) for k in report["kernels"]) > len(with_ptx))
    assert box.finish(host) == ""
    report = box.report()
    assert_clean(report)
    kernels = {kernel["name"]: kernel for kernel in report["kernels"]}
    texts = stored(box)
    assert {name: entry(texts[kernels[name]["ptx_hash"]], name) for name in with_ptx} == with_ptx
    assert (kernels[without_ptx]["ptx_hash"], kernels[without_ptx]["cubin_hash"]) == (None, digest)
    assert len(texts) == len(with_ptx) and (box.folder / "run.pb").stat().st_size < size / 200
