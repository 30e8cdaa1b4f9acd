"""`convoy quantize` on small ONNX models, against the interpreter's results for the float model."""

import json
import os
import pathlib
import re
import subprocess
import tempfile
import unittest
from typing import Any

import numpy as np
import onnx
import onnx.parser
from numpy.typing import NDArray

ROOT = pathlib.Path(__file__).resolve().parents[1]
CONVOY = pathlib.Path(os.environ.get("CONVOY_BIN", ROOT / "target/debug")) / "convoy"

Array = NDArray[Any]

# For each type: its name in the IR, and a bound on these models' errors. A few layers add a rounding or two each.
TYPES = {"int8": ("i8", 0.025), "fp8": ("f8E4M3FN", 0.08)}

# A weight's name gives its shape, and a suffix tells equal shapes apart.
RESIDUAL = """
  a = Conv<pads = [1, 1, 1, 1]>(x, w16x4x3x3, w16)
  b = Relu(a)
  c = MaxPool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(b)
  d = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(c, w32x16x3x3, w32)
  e = Relu(d)
  f = Conv(e, w32x32x1x1)
  g = Conv<strides = [2, 2]>(c, w32x16x1x1)
  h = Add(f, g)
  i = Relu(h)
  j = Flatten(i)
  y = Gemm<transB = 1>(j, w16x512)
"""
BRANCHES = """
  a = Conv(x, w8x4x1x1, w8)
  b = Relu(a)
  c = AveragePool<kernel_shape = [3, 3], pads = [1, 1, 1, 1]>(b)
  d = Conv<group = 8, dilations = [2, 2], pads = [2, 2, 2, 2]>(b, w8x1x3x3)
  e = Sigmoid(d)
  f = Concat<axis = 1>(c, e)
  y = Conv<group = 2>(f, w8x8x3x3)
"""
DECODER = """
  a = Conv<strides = [2, 2]>(x, w8x4x2x2, w8)
  b = LeakyRelu(a)
  c = ConvTranspose<strides = [2, 2], pads = [1, 1, 1, 1], group = 2>(b, w8x2x4x4)
  d = Add(c, x)
  pads = Constant<value_ints = [0, 0, 1, 2, 0, 0, 3, 0]>()
  e = Pad(d, pads)
  y = Conv(e, w4x4x3x3)
"""
LAYER = "y = Conv(x, w4x4x1x1)"


def model(nodes: str, arguments: str = "float[N, 4, 8, 8] x") -> Any:
    text = f'<ir_version: 9, opset_import: ["" : 19]> net ({arguments}) => (y) {{ {nodes} }}'
    proto = onnx.parser.parse_model(text)
    random = np.random.default_rng(0)
    for name in dict.fromkeys(re.findall(r"\bw\d\w*", nodes)):
        shape = [int(size) for size in name[1:].split("_")[0].split("x")]
        weights = random.standard_normal(shape) / np.sqrt(np.prod(shape[1:]) if shape[1:] else 16)
        proto.graph.initializer.append(onnx.numpy_helper.from_array(weights.astype(np.float32), name))
    for node in proto.graph.node:
        node.name = node.output[0]
    return proto


def images(count: int, seed: int = 1) -> Array:
    return np.random.default_rng(seed).uniform(-1, 2, (count, 4, 8, 8)).astype(np.float32)


class Quantize(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        np.save(self.folder / "samples.npy", images(16))

    def convoy(self, line: str, status: int = 0) -> str:
        """What the command prints: its results if it succeeds, and else its errors."""
        variables = os.environ | {"CUDA_VISIBLE_DEVICES": "", "CONVOY_CACHE": "", "CONVOY_PTXAS": ""}
        done = subprocess.run([CONVOY, *line.split()], cwd=self.folder, env=variables, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status else done.stdout

    def quantize(self, proto: Any, flags: str = "", to: str = "int8", inputs: str = "samples.npy") -> Any:
        return json.loads(self.attempt(proto, f"--to {to} --inputs {inputs} --json {flags}", 0))

    def attempt(self, proto: Any, flags: str, status: int) -> str:
        onnx.save(proto, self.folder / "net.onnx")
        (self.folder / "out.mlir").unlink(missing_ok=True)
        printed = self.convoy(f"quantize net.onnx --dim N=2 --backend interp -o out.mlir {flags}", status)
        self.assertEqual((self.folder / "out.mlir").exists(), status == 0)
        return printed

    def error(self, backend: str = "interp") -> float:
        """That of the last model, on other inputs than the samples."""
        self.saved("x.npy", images(2, seed=2))
        self.convoy(f"run out.mlir --backend {backend} --inputs x.npy --outputs y.npy")
        self.convoy("run net.onnx --backend interp --inputs x.npy --outputs expected.npy")
        expected = np.load(self.folder / "expected.npy")
        found = np.load(self.folder / "y.npy")
        self.assertEqual((found.shape, found.dtype), (expected.shape, expected.dtype))
        return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))

    def test_networks_keep_their_results_on_other_inputs(self) -> None:
        for to, (element, bound) in TYPES.items():
            # In FP8, the depthwise layer and the average pool stay in f16.
            for nodes, count in [(RESIDUAL, 5), (BRANCHES, 4 if to == "int8" else 2), (DECODER, 3)]:
                with self.subTest(to=to, nodes=nodes):
                    report = self.quantize(model(nodes), "--keep 0", to)
                    self.assertEqual([layer["type"] for layer in report["layers"]], [element] * count)
                    error = self.error("cpu")
                    self.assertLess(error, bound)
                    self.assertAlmostEqual(report["results"][0]["error"] / error, 1, delta=0.5)

    def test_a_residual_network_takes_a_kernel_for_each_layer(self) -> None:
        for to, (element, _) in TYPES.items():
            self.quantize(model(RESIDUAL), to=to)
            steps = self.convoy("inspect out.mlir --backend nvptx --candidates 1 --no-chains")
            # Besides the layers there are the argument's conversion, the pool and the flattening.
            written = re.findall(r"writes tensor<(?:\d+x)+(\w+)>", steps)
            # FP8 leaves the argument and the shortcut in f16.
            wide = "f16" if to == "fp8" else element
            self.assertCountEqual(written, [element] * 5 + [wide, wide, "f32"], steps)
            self.convoy("run out.mlir --backend sim --check --inputs " + self.saved("x.npy", images(2)))

    def saved(self, name: str, array: Array) -> str:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(self.folder / name, "wb") as file:
            np.save(file, array)
        return name

    def test_zero_points_gain_accuracy_and_can_be_left_out(self) -> None:
        for to in TYPES:
            reports = [self.quantize(model(RESIDUAL), flags, to) for flags in ["", "--symmetric"]]
            errors = [report["results"][0]["error"] for report in reports]
            self.assertTrue(errors[0] < errors[1] < 3 * errors[0], errors)

    def test_the_worst_layer_is_found_and_can_be_kept(self) -> None:
        # The second layer reads small differences on a large offset, which the third does not see.
        nodes = """
          a = Conv(x, w4x4x1x1)
          offset = Constant<value_float = 60.0>()
          b = Add(a, offset)
          c = Conv(b, w4x4x1x1_second)
          d = ReduceMean<keepdims = 1>(c, axes)
          e = Sub(c, d)
          y = Conv(e, w4x4x1x1_third)
        """
        proto = model("axes = Constant<value_ints = [2, 3]>()" + nodes)
        plain = self.quantize(proto)
        self.assertEqual(max(plain["layers"], key=lambda layer: layer["error"])["name"], "c")
        for flags in ["--keep 1", "--keep-layer c", "--keep-layer 1"]:
            kept = self.quantize(proto, flags)
            self.assertEqual([layer["type"] for layer in kept["layers"]], ["i8", "f16", "i8"])
            self.assertLess(self.error(), plain["results"][0]["error"] / 2)
        self.assertEqual({layer["type"] for layer in self.quantize(proto, "--keep 9")["layers"]}, {"f16"})
        self.assertIn('no layer "3"', self.attempt(proto, "--to int8 --inputs samples.npy --keep-layer 3", 2))

    def test_fp8_spares_a_first_layer_with_few_channels(self) -> None:
        narrow = "f8E4M3FN"
        wide = "shape = Constant<value_ints = [2, 16, 4, 4]>() a = Reshape(x, shape) b = Conv(a, w4x16x1x1)"
        for nodes, expected in [
            (DECODER, ["f16", narrow, narrow]),
            (wide + " c = Relu(b) y = Conv(c, w4x4x1x1)", [narrow, narrow]),
            (LAYER, [narrow]),
        ]:
            self.assertEqual([layer["type"] for layer in self.quantize(model(nodes), to="fp8")["layers"]], expected)
            self.assertLess(self.error(), TYPES["fp8"][1])

    def test_samples_give_the_same_program_however_they_are_saved(self) -> None:
        samples = images(16)
        expected = self.quantize(model(LAYER))
        np.savez(self.folder / "labelled.npz", images=samples, labels=np.arange(16))
        for number, sample in enumerate(samples):
            self.saved(f"each/{number // 8}/{number:02}.NPY", sample)
        (self.folder / "each/._00.npy").write_text("a note of another program")
        for inputs in [
            "labelled.npz",
            "each",
            self.saved("batches.npy", samples.reshape(8, 2, 4, 8, 8)),
            self.saved("fortran.npy", np.asfortranarray(samples)),
            self.saved("first.npy", samples[:5]) + " " + self.saved("rest.npy", samples[5:]),
        ]:
            self.assertEqual(self.quantize(model(LAYER), to="INT8", inputs=inputs), expected, inputs)

    def test_samples_of_zeros_and_a_partial_batch_are_taken(self) -> None:
        for to in TYPES:
            report = self.quantize(model(LAYER), to=to, inputs=self.saved("zeros.npy", 0 * images(3)))
            self.assertEqual((report["batches"], report["results"][0]["error"]), (2, 0))

    def test_a_layer_whose_filter_is_an_argument_is_left_out(self) -> None:
        arguments = "float[N, 4, 8, 8] x, float[4, 4, 1, 1] v"
        np.savez(self.folder / "both.npz", x=images(4), v=np.ones((4, 4, 1, 1), np.float32))
        report = self.quantize(model("a = Conv(x, v) y = Conv(a, w4x4x1x1)", arguments), inputs="both.npz")
        self.assertEqual((len(report["layers"]), report["left_out"]), (1, ["a: its filter is not a constant"]))
        said = self.attempt(model("y = Conv(x, v)", arguments), "--to int8 --inputs both.npz", 1)
        self.assertIn("no convolution or matrix product can be quantized", said)

    def test_bad_input_is_explained(self) -> None:
        spoiled = images(4)
        spoiled[3, 1, 0, 2] = np.nan
        (self.folder / "empty").mkdir()
        for nodes, inputs, said in [
            (LAYER, self.saved("nan.npy", spoiled), "NaN at [3, 1, 0, 2]"),
            (LAYER, self.saved("last.npy", images(4).transpose(0, 2, 3, 1)), "must have shape [any, 4, 8, 8]"),
            (LAYER, self.saved("none.npy", images(0)), "no samples"),
            (LAYER, self.saved("huge.npy", 1e6 * images(4)), "--precision bf16"),
            (LAYER, "empty", "has no .npy"),
            ("y = Relu(x)", "samples.npy", "no convolution or matrix product to quantize"),
        ]:
            self.assertIn(said, self.attempt(model(nodes), f"--to int8 --inputs {inputs}", 1))
        self.assertLess(self.quantize(model(LAYER), "--precision bf16", inputs="huge.npy")["results"][0]["error"], 0.02)
        self.convoy("quantize net.onnx --to int8 --inputs samples.npy -o samples.npy", 2)
        self.assertIn(
            "quantized already", self.convoy("quantize out.mlir --to int8 --inputs huge.npy -o again.mlir", 1)
        )
