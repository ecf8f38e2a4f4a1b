"""Launches of tests/data/ptx/uneven.cu, with their work worked out from the source."""
from typing import NamedTuple

from ptx_cases import P1, P2, P3, blocks


class Uneven(NamedTuple):
    kernel: str
    grid: tuple
    block: tuple
    arguments: tuple
    work: tuple  # FLOPs, then macro, midi and micro bytes. None if there is no closed form.
    estimates: tuple = ()  # The positions in `work` that need not be exact.
    hides_blocks: bool = False  # A few differ by a hash, so an estimate may be far off.


ALL = FLOPS, MACRO, MIDI, MICRO = range(4)


def hashed(x):
    x = x * 0x85ebca6b & 0xffffffff
    return ((x ^ x >> 13) * 0xc2b2ae35 & 0xffffffff) >> 8


def hits(count, period):
    return sum(hashed(block) % period == 0 for block in range(count))


def iterated(kernel, grid, arguments, busy, steps, *more):
    """`busy` blocks of 128 threads update their elements, in `steps` steps among them."""
    return Uneven(kernel, grid, (128,), (*P1, *arguments), (256 * steps, *[1024 * busy] * 3), *more)


def rare_blocks():
    for grid in ((1_000_000, 1), (1500, 701)):
        count = grid[0] * grid[1]
        for kernel, period in (("rare_branch", 4099), ("rare_signed", 100003)):
            rare = len(range(1234, count, period))
            yield iterated(kernel, grid, (1000,), rare, 1000 * rare)
        yield iterated("rare_length", grid, (4099, 10001), count, count + 10000 * len(range(1234, count, 4099)))
        rare = sum(len(range(7 * 1012 + i, count, 7 * 1013)) for i in range(7))
        yield iterated("rare_quotient", grid, (5000,), count, count + 5000 * rare)
    rare = len(range(5, 1500, 37)) * len(range(7, 701, 101))
    yield iterated("rare_pair", (1500, 701), (10001,), 1500 * 701, 1500 * 701 + 10000 * rare)
    count = 1_000_000
    rare = len(range(1234, count, 4099))
    yield iterated("rare_predicate", (count,), (4099,), count, rare)
    yield Uneven("rare_reader", (count,), (32,), (*P3, 10000),
                 (320000 * rare, 128 * (count + 10000 * rare) + 4000, 132 * count + 1280000 * rare,
                  256 * count + 1280000 * rare), (MACRO, MIDI))


def hashed_blocks():
    yield iterated("rare_hash", (20_000,), (4099, 10001), 20_000, 20_000 + 10000 * hits(20_000, 4099))
    count = 500_000
    rare = hits(count, 50021)
    yield iterated("rare_hash", (count,), (50021, 100001), count, count + 100000 * rare, ALL, True)
    yield iterated("hashed_branch", (count,), (50021,), count, count - rare, ALL)
    yield iterated("hashed_branch", (count,), (1,), count, 0, ALL)
    yield Uneven("rare_stride", (count,), (32,), (*P2, 50021, 10001),
                 (32 * 10001 * count, *[128 * (2 * count + 10000 * rare)] * 2, 128 * 10002 * count),
                 (MACRO, MIDI), True)


def flat(kernel, arguments, n, *work):
    return Uneven(kernel, (blocks(n, 256),), (256,), (*arguments, n), work, (MIDI,) if work[MIDI] is None else ())


def flat_indices():
    n = 8 * 30001 * 100
    yield flat("first_rows", (*P2, 100, 30001), n, n - 800, 8 * n, None, 12 * n - 3200)
    for w, h, planes in ((55, 55, 6000), (1001, 333, 60), (223, 223, 500)):
        n = w * h * planes
        yield flat("crop", (*P2, w, h, 2 * w, 2 * w * (h + 9)), n, 0, 8 * n, 8 * n, 8 * n)
    for left, right in ((768, 333), (3, 5000)):
        n = 20_000 * (left + right)
        yield flat("concat", (*P3, left, right), n, 0, 8 * n, 8 * n, 8 * n)
    for width, length, capacity, group in ((128, 1001, 4096, 4), (80, 3001, 6002, 2), (96, 777, 777, 8)):
        n = 256 * length * width
        yield flat("repeat_kv", (*P2, width, length, capacity, group), n, 0, 4 * (n + n // group), 8 * n, 8 * n)
    for size, window, stride, planes in ((112, 3, 2, 2048), (55, 3, 2, 12288), (57, 2, 3, 20000)):
        out = (size - window) // stride + 1
        n, read = planes * out * out, (out - 1) * min(window, stride) + window
        yield flat("pool", (*P2, size, out, window, stride), n, n * window**2, 4 * (n + planes * read**2), None,
                   4 * n * (window**2 + 1))
    for size, planes in ((56, 8192), (223, 512)):
        n, taps = planes * size * size, planes * (3 * size - 2) ** 2
        yield flat("padded_blur", (*P2, size), n, 2 * taps, 8 * n, None, 4 * (taps + n))
    n = 64 * 96 * 3025
    yield flat("channels_last", (*P2, 96, 3025), n, 0, 8 * n, 8 * n, 8 * n)


UNEVEN = [*rare_blocks(), *hashed_blocks(), *flat_indices()]
