"""Puts ranges around what PyTorch does. It is imported once the program has imported torch."""

from __future__ import annotations

from . import backward, loop, modules, operators, outputs


def install(mode: str) -> None:
    modules.install(with_shapes=mode != "ops", with_operators=mode == "ops",
                    log_output=outputs.logger() if mode == "tensors" else None)
    loop.install()
    backward.install()
    if mode == "ops":
        operators.trace_all()
    else:
        operators.trace_attention()
