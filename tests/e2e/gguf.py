"""Writes a small Llama with random weights, which llama-bench runs and llama-quantize quantizes."""

import random
import struct

WIDTH, HIDDEN, HEADS, LAYERS, VOCABULARY = 1024, 2816, 8, 4, 1024
ALIGNMENT = 32
F32, F16 = 0, 1


def text(value):
    return struct.pack("<Q", len(value)) + value.encode()


def setting(name, value):
    if isinstance(value, str):
        return text(name) + struct.pack("<I", 8) + text(value)
    return text(name) + (struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value))


def shapes():
    """Each tensor's name and sizes, the contiguous one first."""
    yield from {"token_embd": (WIDTH, VOCABULARY), "output_norm": (WIDTH,), "output": (WIDTH, VOCABULARY)}.items()
    parts = {"attn_norm": (WIDTH,), "ffn_norm": (WIDTH,), "ffn_gate": (WIDTH, HIDDEN), "ffn_up": (WIDTH, HIDDEN),
             "ffn_down": (HIDDEN, WIDTH), **{f"attn_{part}": (WIDTH, WIDTH) for part in ("q", "k", "v", "output")}}
    for layer in range(LAYERS):
        yield from ((f"blk.{layer}.{name}", sizes) for name, sizes in parts.items())


def write_model(path):
    settings = {"general.architecture": "llama", "general.file_type": F16, "tokenizer.ggml.model": "no_vocab",
                "llama.vocab_size": VOCABULARY, "llama.context_length": 2048, "llama.embedding_length": WIDTH,
                "llama.block_count": LAYERS, "llama.feed_forward_length": HIDDEN,
                "llama.attention.head_count": HEADS, "llama.attention.layer_norm_rms_epsilon": 1e-5}
    numbers = random.Random(0)
    row = struct.pack(f"<{WIDTH}e", *(numbers.gauss(0, 0.02) for _ in range(WIDTH)))
    listing, data = [], bytearray()
    for name, sizes in shapes():
        kind = F16 if len(sizes) == 2 else F32
        listing.append(text(name + ".weight") + struct.pack(f"<I{len(sizes)}QIQ", len(sizes), *sizes, kind, len(data)))
        data += row * (sizes[0] * sizes[1] // WIDTH) if kind == F16 else struct.pack("<f", 1) * WIDTH
    head = b"".join([b"GGUF", struct.pack("<IQQ", 3, len(listing), len(settings)),
                     *(setting(*item) for item in settings.items()), *listing])
    path.write_bytes(head + bytes(-len(head) % ALIGNMENT) + data)
    return path
