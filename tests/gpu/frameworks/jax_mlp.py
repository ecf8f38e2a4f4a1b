"""Runs a jitted function, which XLA fuses and may put in a CUDA graph."""

from typing import Any

import harness

jax = harness.require("jax")
if jax.default_backend() != "gpu":
    harness.unavailable("this JAX cannot use the GPU")


def layers(x: Any, weights: Any) -> Any:
    for _ in range(4):
        x = jax.nn.softmax(jax.numpy.tanh(x @ weights))
    return x


compiled = jax.jit(layers)
matrix = jax.numpy.ones((256, 256))
# Each step waits for itself.
harness.measure(lambda: compiled(matrix, matrix).block_until_ready(), lambda: None)
