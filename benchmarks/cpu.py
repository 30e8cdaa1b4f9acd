"""Times Convoy's CPU backend beside ONNX Runtime, and prints a Markdown table.

It measures ResNet's 3x3 layers in f32, and then each ONNX network that it is given. Both sides get the same model
file, inputs and number of threads, and their outputs are compared before anything is timed. The sides take turns,
so that a busy moment does not fall on one side alone. A turn is timed by the wall clock, over rounds of runs back to
back.
"""

import argparse
import json
import math
import os
import pathlib
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from harness.common import Record
from harness.network_cases import back_to_back

Arrays = dict[str, NDArray[Any]]

# The input's height and width, the channels, and the stride.
LAYERS = [(56, 64, 1), (56, 128, 2), (28, 128, 1), (28, 256, 2), (14, 256, 1), (14, 512, 2), (7, 512, 1)]

# The largest error, as a share of the largest output. Two right int8 runs of a deep network drift some steps apart.
FLOAT_TOLERANCE = 1e-3
QUANTIZED_TOLERANCE = 0.05

# About how long a round of runs lasts.
ROUND_SECONDS = 0.2

# ONNX Runtime's threads spin for a while after its last run.
PAUSE_SECONDS = 0.3


@dataclass
class Convoy:
    """The `convoy` command, on a number of threads."""

    binary: str
    threads: int

    def __call__(self, *arguments: str | pathlib.Path) -> str:
        environment = {**os.environ, "RAYON_NUM_THREADS": str(self.threads)}
        done = subprocess.run(
            [self.binary, *arguments], env=environment, stdout=subprocess.PIPE, text=True, check=False
        )
        if done.returncode != 0:
            sys.exit(f"convoy {arguments[0]} failed")
        return done.stdout


def layer(size: int, channels: int, stride: int) -> onnx.ModelProto:
    """A padded 3x3 convolution with bias and ReLU, at batch 1."""
    random = np.random.default_rng(0)
    shapes = {"w": (channels, channels, 3, 3), "b": (channels,)}
    weights = [
        numpy_helper.from_array(random.uniform(-1, 1, shape).astype(np.float32), name) for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("Conv", ["x", "w", "b"], ["sums"], pads=[1] * 4, strides=[stride] * 2),
        helper.make_node("Relu", ["sums"], ["y"]),
    ]
    x, y = (
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, channels, side, side])
        for name, side in [("x", size), ("y", size // stride)]
    )
    graph = helper.make_graph(nodes, "layer", [x], [y], weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def open_session(model: pathlib.Path, threads: int, optimize: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def inputs_of(model: pathlib.Path, session: onnxruntime.InferenceSession) -> Arrays:
    """The `inputs.npz` beside the model, or else normal f32 values, with each symbolic dimension 1."""
    saved = model.with_name("inputs.npz")
    if saved.exists():
        return dict(np.load(saved))
    random = np.random.default_rng(1)
    shapes = {port.name: [size if isinstance(size, int) else 1 for size in port.shape] for port in session.get_inputs()}
    return {name: random.standard_normal(shape, np.float32) for name, shape in shapes.items()}


def peer_turn(session: onnxruntime.InferenceSession, inputs: Arrays, runs: int) -> Record:
    """Times ONNX Runtime with its arguments and results bound beforehand, as Convoy's are."""
    binding = session.io_binding()
    for name, value in inputs.items():
        binding.bind_cpu_input(name, value)
    results = [onnxruntime.OrtValue.ortvalue_from_numpy(result) for result in session.run(None, inputs)]
    for port, result in zip(session.get_outputs(), results, strict=True):
        binding.bind_ortvalue_output(port.name, result)
    return back_to_back(lambda: session.run_with_iobinding(binding), lambda _: None, runs)


def measure(name: str, model: pathlib.Path, convoy: Convoy, turns: int, folder: pathlib.Path) -> str:
    """Checks and times one model, and gives its row of the table."""
    bundle, given, found = (folder / file for file in ["model.convoy", "given.npz", "found.npz"])
    session = open_session(model, convoy.threads)
    inputs = inputs_of(model, session)
    np.savez(given, allow_pickle=False, **inputs)
    sizes = {
        symbol: size
        for port in session.get_inputs()
        for symbol, size in zip(port.shape, inputs[port.name].shape, strict=True)
        if isinstance(symbol, str)
    }
    convoy(
        "compile",
        model,
        "--backend",
        "cpu",
        "-o",
        bundle,
        *(f"--dim={symbol}={size}" for symbol, size in sizes.items()),
    )
    convoy("run", bundle, "--inputs", given, "--outputs", found)

    # The unoptimized graph is the reference, since ONNX Runtime's int8 kernels saturate on CPUs without VNNI.
    expected = open_session(model, convoy.threads, optimize=False).run(None, inputs)
    error = max(
        float(np.abs(ours.astype(np.float64) - theirs).max() / (np.abs(theirs).max() or 1))
        for ours, theirs in zip(np.load(found).values(), expected, strict=True)
    )
    quantized = any("Quantize" in node.op_type for node in onnx.load(model, load_external_data=False).graph.node)
    if not error <= (QUANTIZED_TOLERANCE if quantized else FLOAT_TOLERANCE):
        sys.exit(f"{name}: the outputs differ by {error:.2g} of the largest")

    runs = math.ceil(ROUND_SECONDS * 1e6 / peer_turn(session, inputs, 1)["median_us"])
    ours, theirs = [], []
    for _ in range(turns):
        time.sleep(PAUSE_SECONDS)
        ours.append(json.loads(convoy("bench", bundle, "--inputs", given, "--json", f"--back-to-back={runs}")))
        theirs.append(peer_turn(session, inputs, runs))
    medians = [statistics.median(turn["median_us"] for turn in side) for side in (ours, theirs)]
    bests = [min(turn["min_us"] for turn in side) for side in (ours, theirs)]
    cells = [f"{median:,.0f} ({best:,.0f})" for median, best in zip(medians, bests, strict=True)]
    speed = f"{medians[1] / medians[0]:.2f}× ({bests[1] / bests[0]:.2f}×)"
    return f"| {name} | {cells[0]} | {cells[1]} | {speed} | {error:.1e} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", type=pathlib.Path, help="ONNX files")
    parser.add_argument("--convoy", default="convoy", help="the convoy command")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for each side")
    parser.add_argument("--turns", type=int, default=5, help="how often each side is timed")
    parser.add_argument("--no-layers", action="store_true", help="measure only the networks")
    arguments = parser.parse_args()
    if min(arguments.threads, arguments.turns) < 1:
        parser.error("--threads and --turns must be at least 1")
    convoy = Convoy(arguments.convoy, arguments.threads)

    print(f"{convoy.threads} threads, ONNX Runtime {onnxruntime.__version__}. Median µs, best round in brackets.\n")
    print("| model | Convoy | ONNX Runtime | speed | error |\n| --- | ---: | ---: | ---: | ---: |")
    with tempfile.TemporaryDirectory() as temporary:
        folder = pathlib.Path(temporary)
        for size, channels, stride in [] if arguments.no_layers else LAYERS:
            onnx.save(layer(size, channels, stride), folder / "layer.onnx")
            name = f"3×3, {channels} channels, {size}×{size}, stride {stride}"
            print(measure(name, folder / "layer.onnx", convoy, arguments.turns, folder), flush=True)
        for network in arguments.networks:
            print(measure(str(network), network, convoy, arguments.turns, folder), flush=True)


if __name__ == "__main__":
    main()
