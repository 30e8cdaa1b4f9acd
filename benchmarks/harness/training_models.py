"""Training steps in JAX, with f32 weights and activations of another type.

`python3 -m harness.training_models unet 32 128` prints a step as StableHLO, for a batch and an image size.
"""

import dataclasses
import math
import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

Tree = dict[str, Any]
CLASSES = 1000


class Layers:
    """Layers that take their weights in turn. Without any, they make seeded ones."""

    def __init__(self, weights: Tree | None = None) -> None:
        self.weights = {} if weights is None else weights
        self.random = np.random.default_rng(0)
        self.count = 0

    def weight(self, kind: str, shape: tuple[int, ...], fill: float | None = None) -> Any:
        name = f"{self.count:03}_{kind}"
        self.count += 1
        if name not in self.weights and fill is None:
            self.weights[name] = self.random.standard_normal(shape, np.float32) * math.sqrt(2 / math.prod(shape[:-1]))
        elif name not in self.weights:
            self.weights[name] = np.full(shape, fill, np.float32)
        return self.weights[name]

    def convolve(self, x: Array, filters: int, taps: int, stride: int = 1, groups: int = 1) -> Array:
        weights = self.weight("filter", (taps, taps, x.shape[-1] // groups, filters)).astype(x.dtype)
        layout = ("NHWC", "HWIO", "NHWC")
        return lax.conv_general_dilated(
            x, weights, (stride, stride), "SAME", dimension_numbers=layout, feature_group_count=groups
        )

    def biased(self, x: Array, shift: float = 0) -> Array:
        return x + jnp.asarray(self.weight("bias", x.shape[-1:], shift), x.dtype)

    def classify(self, x: Array) -> Array:
        return self.biased(x.mean((1, 2)) @ jnp.asarray(self.weight("matrix", (x.shape[-1], CLASSES)), x.dtype))

    def batch_norm(self, x: Array, gain: float = 1, shift: float = 0) -> Array:
        return self.affine(standardized(x, (0, 1, 2)), gain, shift).astype(x.dtype)

    def group_norm(self, x: Array) -> Array:
        groups = x.reshape(*x.shape[:-1], 32, -1)
        return self.affine(standardized(groups, (1, 2, 4)).reshape(x.shape), 1).astype(x.dtype)

    def affine(self, x: Array, gain: float, shift: float = 0) -> Array:
        scaled: Array = x * self.weight("scale", x.shape[-1:], gain)
        return self.biased(scaled, shift)


def standardized(x: Array, axes: tuple[int, ...]) -> Array:
    """In f32, with the variance as the mean of squares less the square of the mean."""
    wide = x.astype(jnp.float32)
    mean = wide.mean(axes, keepdims=True)
    variance = jnp.maximum(jnp.square(wide).mean(axes, keepdims=True) - jnp.square(mean), 0)
    return (wide - mean) * lax.rsqrt(variance + 1e-5)


def resnet50(net: Layers, x: Array) -> Array:
    x = jax.nn.relu(net.batch_norm(net.convolve(x, 64, 7, 2)))
    x = lax.reduce_window(x, -jnp.inf, lax.max, (1, 3, 3, 1), (1, 2, 2, 1), "SAME")
    for width, blocks in [(64, 3), (128, 4), (256, 6), (512, 3)]:
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = jax.nn.relu(net.batch_norm(net.convolve(x, width, 1)))
            y = jax.nn.relu(net.batch_norm(net.convolve(y, width, 3, stride)))
            y = net.batch_norm(net.convolve(y, 4 * width, 1), 0.1)
            x = jax.nn.relu(y + (x if block else net.batch_norm(net.convolve(x, 4 * width, 1, stride))))
    return net.classify(x)


def mobilenet_v2(net: Layers, x: Array) -> Array:
    # With shifts of 0 and gains of 1, rounding to bf16 changes the gradients by as much as their size.
    def activated(x: Array) -> Array:
        return jax.nn.relu6(net.batch_norm(x, shift=2))

    x = activated(net.convolve(x, 32, 3, 2))
    stages = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]
    for width, blocks, stride in stages:
        for block in range(blocks):
            y = x if width == 16 else activated(net.convolve(x, 6 * x.shape[-1], 1))
            y = activated(net.convolve(y, y.shape[-1], 3, 1 if block else stride, y.shape[-1]))
            y = net.batch_norm(net.convolve(y, width, 1), 0.1 if block else 1)
            x = x + y if block else y
    return net.classify(activated(net.convolve(x, 1280, 1)))


def unet(net: Layers, images: Array) -> Array:
    def layer(x: Array, width: int) -> Array:
        return net.biased(net.convolve(jax.nn.silu(net.group_norm(x)), width, 3))

    def block(x: Array, width: int) -> Array:
        return layer(layer(x, width), width) + (x if x.shape[-1] == width else net.convolve(x, width, 1))

    x = net.biased(net.convolve(images, 64, 3))
    skips = []
    for width in (64, 128, 256):
        skips.append(block(x, width))
        x = net.biased(net.convolve(skips[-1], width, 3, 2))
    x = block(block(x, 256), 256)
    for skip in reversed(skips):
        x = block(jnp.concatenate([x.repeat(2, 1).repeat(2, 2), skip], -1), skip.shape[-1])
    return layer(x, images.shape[-1])


def momentum(state: Tree, gradients: Tree) -> Tree:
    first = jax.tree.map(lambda m, g: 0.9 * m + g, state["first"], gradients)
    return {"weights": jax.tree.map(lambda w, m: w - 0.01 * m, state["weights"], first), "first": first}


def adam(state: Tree, gradients: Tree) -> Tree:
    count = state["count"] + 1
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, state["first"], gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, state["second"], gradients)

    def moved(w: Array, m: Array, v: Array) -> Any:
        return w - 1e-3 * (m / (1 - 0.9**count)) / (jnp.sqrt(v / (1 - 0.999**count)) + 1e-8)

    weights = jax.tree.map(moved, state["weights"], first, second)
    return {"weights": weights, "first": first, "second": second, "count": count}


@dataclasses.dataclass(frozen=True)
class Task:
    """A network, its optimizer, and its usual batch and image size. A U-Net learns images, and the others labels."""

    network: Callable[[Layers, Array], Array]
    optimizer: Callable[[Tree, Tree], Tree]
    batch: int
    size: int

    def arguments(self, batch: int, size: int) -> tuple[Tree, Any, Any]:
        """The first state, with moments of zero, and seeded images and targets."""
        net = Layers()
        images = net.random.standard_normal((batch, size, size, 3), np.float32)
        jax.eval_shape(lambda x: self.network(net, x), images)
        state: Tree = {"weights": net.weights, "first": jax.tree.map(np.zeros_like, net.weights)}
        if self.optimizer is adam:
            state |= {"second": jax.tree.map(np.zeros_like, net.weights), "count": np.float32(0)}
        if self.network is unet:
            return state, images, net.random.standard_normal(images.shape, np.float32)
        return state, images, net.random.integers(0, CLASSES, batch, np.int32)

    def step(self, dtype: Any) -> Callable[[Tree, Array, Array], tuple[Tree, Array]]:
        """From a state, images and targets to the next state and the loss."""

        def loss(weights: Tree, images: Array, targets: Array) -> Array:
            output = self.network(Layers(weights), images.astype(dtype)).astype(jnp.float32)
            if self.network is unet:
                return jnp.square(output - targets).mean()
            return -(jax.nn.log_softmax(output) * jax.nn.one_hot(targets, CLASSES)).sum(1).mean()

        def train(state: Tree, images: Array, targets: Array) -> tuple[Tree, Array]:
            value, gradients = jax.value_and_grad(loss)(state["weights"], images, targets)
            return self.optimizer(state, gradients), value

        return train


TASKS = {
    "resnet50": Task(resnet50, momentum, 64, 224),
    "unet": Task(unet, adam, 32, 128),
    "mobilenet_v2": Task(mobilenet_v2, momentum, 64, 224),
}

if __name__ == "__main__":
    task = TASKS[sys.argv[1]]
    arguments = task.arguments(*(map(int, sys.argv[2:]) if sys.argv[2:] else (task.batch, task.size)))
    print(jax.jit(task.step(jnp.bfloat16), donate_argnums=0).lower(*arguments).as_text())
