"""The peer XLA: torchvision's ResNet in JAX, with its weights as constants."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from .common import Record
from .network_cases import Case, back_to_back


def resnet(weights: dict[str, Any]) -> Callable[[Array], Array]:
    def convolve(x: Array, name: str, stride: int = 1) -> Array:
        filters = weights[f"{name}.weight"].transpose(2, 3, 1, 0)
        padding = [(taps // 2, taps // 2) for taps in filters.shape[:2]]
        sums = lax.conv_general_dilated(
            x, filters, (stride, stride), padding, dimension_numbers=("NHWC", "HWIO", "NHWC")
        )
        return sums + weights[f"{name}.bias"]

    def bottleneck(x: Array, name: str) -> Array:
        projects = f"{name}.downsample.0.weight" in weights
        stride = 2 if projects and not name.startswith("layer1.") else 1
        narrow = jax.nn.relu(convolve(jax.nn.relu(convolve(x, f"{name}.conv1")), f"{name}.conv2", stride))
        shortcut = convolve(x, f"{name}.downsample.0", stride) if projects else x
        return jax.nn.relu(convolve(narrow, f"{name}.conv3") + shortcut)

    def network(images: Array) -> Array:
        x = jax.nn.relu(convolve(images, "conv1", 2))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), [(0, 0), (1, 1), (1, 1), (0, 0)])
        for name in (name.removesuffix(".conv3.weight") for name in weights if name.endswith(".conv3.weight")):
            x = bottleneck(x, name)
        return x.mean(axis=(1, 2)) @ weights["fc.weight"].T + weights["fc.bias"]

    return network


def prepare(case: Case, device: str, runs: int) -> Callable[[], Record]:
    """Compiles, which is also when XLA tunes, and gives what measures."""
    images = jax.device_put(case.images(), jax.devices(device)[0])
    network = jax.jit(resnet(dict(np.load(case.weights))))
    network(images).block_until_ready()

    def measure() -> Record:
        error = case.check(np.asarray(network(images)))
        timing = back_to_back(lambda: network(images), lambda last: last.block_until_ready(), runs)
        return {"error_share": error, **timing, "software": f"JAX {jax.__version__}"}

    return measure
