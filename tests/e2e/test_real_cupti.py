"""The simulated CUPTI and brick's table of calls, against NVIDIA's own libcupti.

Without a driver it can still name callbacks and walk a buffer. BRICK_REAL_CUPTI lists the copies to
check, separated by colons.
"""

import ctypes
import os
import re
import subprocess
import sys

import pytest

from conftest import HOST

LIBRARIES = [path for path in os.environ.get("BRICK_REAL_CUPTI", "").split(":") if os.path.exists(path)]
END_OF_BUFFER = 12
STEPS = "dump_buffers launch:k transfer malloc_async:a:8 sync_every_way launch:k sync flush"


@pytest.fixture(params=LIBRARIES)
def cupti(request):
    probe = "import ctypes as c, sys; c.CDLL(sys.argv[1]).cuptiGetVersion(c.byref(c.c_uint32()))"
    if subprocess.run([sys.executable, "-c", probe, request.param], check=False).returncode != 0:
        pytest.skip(f"{request.param} crashes without a driver, as CUPTI 13.2 does")
    library = ctypes.CDLL(request.param)
    version = ctypes.c_uint32()
    assert library.cuptiGetVersion(ctypes.byref(version)) == 0
    library.version = version.value
    return library


def real_names(cupti):
    names = {}
    for domain in (1, 2):
        for cbid in range(1, 1024):
            name = ctypes.c_char_p()
            if cupti.cuptiGetCallbackName(domain, cbid, ctypes.byref(name)) == 0:
                names[domain, cbid] = name.value.decode()
    return names


def printed_names(box, step, **variables):
    lines = box.run(HOST, step, **variables).stdout.splitlines()[:-1]
    return {(int(domain), int(cbid)): name for domain, cbid, name in map(str.split, lines)}


def without_suffixes(name):
    return re.sub(r"_v\d+|_pt[sd][sz]", "", name)


def test_it_walks_the_simulated_buffer_record_for_record(box, cupti):
    result = box.run(HOST, *STEPS.split(),
                     sim=f"version={cupti.version}")
    simulated = [tuple(map(int, line.split())) for line in result.stdout.splitlines()[:-1]]
    assert len({kind for _, kind in simulated}) == 11
    data = (box.folder / "buffer.bin").read_bytes()
    buffer, record, walked = ctypes.create_string_buffer(data, len(data)), ctypes.c_void_p(), []
    while (status := cupti.cuptiActivityGetNextRecord(
            buffer, ctypes.c_size_t(len(data)), ctypes.byref(record))) == 0:
        kind = ctypes.c_uint32.from_address(record.value).value
        walked.append((record.value - ctypes.addressof(buffer), kind))
    assert (walked, status) == (simulated, END_OF_BUFFER)
    # brick steps over kernels itself, so CUPTI must go on from any record, and not only from its last.
    for (offset, _), (next_offset, _) in reversed([*zip(simulated, simulated[1:])]):
        record = ctypes.c_void_p(ctypes.addressof(buffer) + offset)
        assert cupti.cuptiActivityGetNextRecord(buffer, ctypes.c_size_t(len(data)), ctypes.byref(record)) == 0
        assert record.value == ctypes.addressof(buffer) + next_offset


def test_the_simulated_callback_names_are_its_own(box, cupti):
    real = real_names(cupti)
    simulated = printed_names(box, "callback_names", sim=f"version={cupti.version}")
    recorded = printed_names(box, "recorded_apis").keys() & real.keys()
    assert len(recorded) > 150
    assert {key: simulated.get(key) for key in recorded} == {key: real[key] for key in recorded}


def test_brick_records_its_every_launch_copy_memset_and_sync_under_the_right_name(box, cupti):
    real = {key: without_suffixes(name) for key, name in real_names(cupti).items()}
    recorded = printed_names(box, "recorded_apis")
    assert {key: real[key] for key in recorded.keys() & real.keys()}.items() <= recorded.items()
    wanted = {key for key, name in real.items()
              if re.search("Launch|Memcpy|Memset|Synchronize", name)
              and not re.match("cu64|cu(da)?Graph(?!Launch)", name)}
    assert len(wanted) > 150 and [real[key] for key in wanted - recorded.keys()] == []
