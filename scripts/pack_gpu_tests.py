"""Packs the tests that need a GPU, and the benchmarks, into a folder that needs only Python and the NVIDIA libraries.

Programs are packed as text with the compiler, which is smaller than their kernels and compiles on all cores there.
The compiler travels once, as the Python package's extension module, which carries the command `convoy` too.
"""

import argparse
import itertools
import json
import os
import pathlib
import shutil
import subprocess
import zlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from harness import cases
from harness.common import CORES, ROOT, Failure, Record, append, note, output_of, run_main

# The test binaries that link no LLVM.
GPU_TESTS = ["gpu", "rt"]

# Inputs that are larger than this when compressed are left out, and their programs run on seeded random values.
LARGEST_INPUTS = 1_000_000

EXTENSION = "_native.abi3.so"
LAUNCHER = """#!/usr/bin/env python3
import sys
import _native
sys.exit(_native.command("convoy", sys.argv, [__file__]))
"""

CHECK_CANDIDATES = ["convoy", "tune", "--check-only", "--json"]
SANITIZER = ["compute-sanitizer", "--error-exitcode", "1", "--show-backtrace", "no"]


def build() -> dict[str, pathlib.Path]:
    """Builds the commands and the test binaries, and finds each by its name."""
    tests = [f"--test={name}" for name in [*GPU_TESTS, "compiler"]]
    command = [
        "cargo",
        "build",
        "--workspace",
        "--locked",
        "--lib",
        "--bins",
        *tests,
        "--message-format=json-render-diagnostics",
    ]
    done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
    if done.returncode != 0:
        raise Failure("the build failed")
    built = (message for message in map(json.loads, done.stdout.splitlines()) if message.get("executable"))
    binaries = {message["target"]["name"]: pathlib.Path(message["executable"]) for message in built}
    return binaries | {EXTENSION: binaries["convoy"].with_name("libconvoy_python.so")}


def compressed(binary: pathlib.Path) -> pathlib.Path:
    """A stripped and compressed copy, which is kept since the compiler's takes a minute to make."""
    stripped, packed = binary.with_suffix(".stripped"), binary.with_suffix(".stripped.xz")
    if not packed.exists() or packed.stat().st_mtime < binary.stat().st_mtime:
        output_of("strip", "-o", stripped, binary)
        output_of("xz", "--force", "--threads=0", "--x86", "--lzma2=preset=4,dict=16MiB", stripped)
    return packed


def part(name: str, kind: str, *command: str, **facts: object) -> Record:
    """`kind` says how the command's output is read: see run_gpu_tests.py."""
    return {"name": name, "kind": kind, "command": command, **facts}


def shares(words: Sequence[str], count: int) -> Iterator[tuple[int, Sequence[str]]]:
    return ((number, words[number::count]) for number in range(min(count, len(words))))


def layer_parts(convoy: pathlib.Path, folder: pathlib.Path) -> Iterator[Record]:
    """Real layers, on cuDNN and on generated kernels, which share one reference result."""
    listed = cases.layers(["f16", "int8"], ["forward"], [64, 1])
    chosen = [case for case in listed if case.suite == "resnet50" or case.name.startswith("same_")]

    def write(case: cases.Case) -> str:
        (folder / f"programs/{case.id}.mlir").write_text(output_of(convoy, "gen", *case.flags))
        return f"programs/{case.id}.mlir"

    with ThreadPoolExecutor(CORES) as pool:
        programs = list(pool.map(write, chosen))
    command = [*CHECK_CANDIDATES, "--backend", "auto", "--candidates", "2", "--plans", "2"]
    for batch in ["n64", "n1"]:
        for number, share in shares([name for name in programs if name.endswith(f"-{batch}.mlir")], 6):
            yield part(f"layers-{batch}-{number}", "candidates", *command, *share, count=len(share), both=True)


def sweep_parts(folder: pathlib.Path) -> Iterator[Record]:
    """The programs that the compiler's tests have written, the slowest first."""

    def programs(pattern: str) -> list[str]:
        return sorted(str(path.relative_to(folder)) for path in folder.glob(f"programs/{pattern}.mlir"))

    def count(names: Sequence[str], op: str) -> int:
        return sum((folder / name).read_text().count(op) for name in names)

    for tool, program in itertools.product(["racecheck", "memcheck"], programs("sm_90a-chains-*-0")):
        label = f"{tool}-" + pathlib.Path(program).stem.removeprefix("sm_90a-").removesuffix("-0")
        command = [*SANITIZER, "--tool", tool, *CHECK_CANDIDATES, "--backend", "nvptx", program]
        yield part(label, "candidates", *command, count=count([program], "conv.choice"), target="sm_90a")
    permissions = {"tf32": ["--allow-tf32"], "fastfp8": ["--allow-fast-fp8"]}
    sets = [("huge", 1), ("memcheck", 0), ("sweep", 7), ("tf32", 1), ("statistics", 0), ("views", 0)]
    for name, processes in [*sets, ("fp8", 0), ("fastfp8", 0), ("amax", 0), ("chains", 0), ("skipping", 0)]:
        for target in ["sm_90a", "sm_80"]:
            flags = ["--backend", "nvptx", "--target", target, *permissions.get(name, [])]
            found = programs(f"{target}-{name}-*")
            for number, share in shares(found, processes or len(found)):
                label, needs = f"{target}-{name}-{number}", {"target": target}
                if name == "memcheck":
                    yield part(label, "results", *SANITIZER, "convoy", "run", "--check", *flags, *share, **needs)
                elif name == "views":
                    yield part(label, "results", "convoy", "run", "--check", *flags, *share, **needs)
                else:
                    if name == "amax":
                        yield part(f"{label}-whole", "results", "convoy", "run", "--check", *flags, *share, **needs)
                    total = count(share, "conv.choice")
                    yield part(label, "candidates", *CHECK_CANDIDATES, *flags, *share, count=total, **needs)
    for program in programs("cudnn-*"):
        for suffix, flags in [("", []), ("-symmetric", ["--symmetric-padding"])]:
            label = pathlib.Path(program).stem + suffix
            yield part(label, "results", "convoy", "run", "--check", "--backend", "cudnn", *flags, program)
    for backend in ["nvptx", "cudnn"]:
        yield part(f"fuzz-{backend}", "status", "convoy", "fuzz", "--backend", backend, "--count", "500", "--jobs", "8")
    # The first run's launches are one by one, and the others must give its bits from a graph.
    overlapped = ["--backend", "nvptx", "--candidates", "2", "--overlap", "--repeat", "20", "programs/overlaps.mlir"]
    yield part("overlap", "status", "convoy", "run", *overlapped)
    for inputs in sorted(folder.glob("programs/*.safetensors")):
        flags = ["--backend", "nvptx", "--candidates", "1", f"programs/{inputs.stem}.mlir"]
        if len(zlib.compress(inputs.read_bytes(), 1)) <= LARGEST_INPUTS:
            flags += ["--inputs", f"programs/{inputs.name}"]
        else:
            inputs.unlink()
        yield part(f"ops-{inputs.stem}", "results", "convoy", "run", "--check", *flags)


def rust_parts(name: str, binary: pathlib.Path) -> Iterator[Record]:
    """The ignored tests of a binary. Those of speed get the GPU to themselves."""
    listed = output_of(binary, "--list", "--ignored", "--format=terse").splitlines()
    tests = [line.removesuffix(": test") for line in listed]
    for alone in [False, True]:
        chosen = [test for test in tests if ("::speed::" in test) == alone]
        for number, share in shares(chosen, 4):
            label = f"{'speed' if alone else 'rust'}-{name}-{number}"
            yield part(label, "tests", name, "--ignored", "--exact", *share, count=len(share), alone=alone)


def python_parts(folder: pathlib.Path) -> Iterator[Record]:
    """Copies the package and its tests. The test of the memory in use gets the GPU to itself."""
    unwanted = shutil.ignore_patterns("__pycache__", "src", "Cargo.toml", EXTENSION)
    shutil.copytree(ROOT / "python", folder / "python", ignore=unwanted)
    (folder / "python/convoy" / EXTENSION).symlink_to(f"../../bin/{EXTENSION}")
    for name in ["Arrays", "Backend", "Memory"]:
        command = ["python3", "-m", "unittest", "--verbose", f"test_gpu.{name}"]
        yield part(f"python-{name.lower()}", "unittest", *command, alone=name == "Memory", module="torch")
    for target, name in [("sm_90a", "OnHopper"), ("sm_80", "OnAmpere")]:
        command = ["python3", "-m", "unittest", "--verbose", f"test_fp8.{name}"]
        yield part(f"{target}-conversions", "unittest", *command, target=target, module="torch")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=pathlib.Path)
    parser.add_argument("--in-place", action="store_true", help="link to the binaries, for a run on this machine")
    flags = parser.parse_args()
    folder, binaries = flags.folder.resolve(), build()
    if folder.exists() and any(folder.iterdir()):
        if not (folder / "run_gpu_tests.py").exists() or not (folder / "bin").is_dir():
            raise Failure(f"{folder} holds other files than a pack of tests")
        shutil.rmtree(folder)
    shutil.copytree(ROOT / "benchmarks", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "scripts/run_gpu_tests.py", folder)
    (folder / "bin").mkdir()

    os.environ["CONVOY_SWEEP_DIR"] = str(folder / "programs")
    output_of(binaries["compiler"], "--ignored", "dump")
    parts = [*layer_parts(binaries["convoy"], folder), *sweep_parts(folder), *python_parts(folder)]
    parts += [found for name in GPU_TESTS for found in rust_parts(name, binaries[name])]
    # What takes longest starts first.
    for found in sorted(parts, key=lambda found: ("huge" not in found["name"], "test" not in found["kind"])):
        append(folder / "parts.jsonl", found)

    (folder / "bin/convoy").write_text(LAUNCHER)
    (folder / "bin/convoy").chmod(0o755)
    for name in [EXTENSION, "convoy-rt", *GPU_TESTS]:
        if flags.in_place:
            (folder / "bin" / name).symlink_to(binaries[name])
        else:
            shutil.copy(compressed(binaries[name]), folder / f"bin/{name}.xz")
    if not flags.in_place:
        output_of(
            "tar", "--create", "--xz", "--remove-files", "-f", folder / "programs.tar.xz", "-C", folder, "programs"
        )
    size = sum(path.lstat().st_size for path in folder.rglob("*"))
    note(f"packed {len(parts)} parts in {size / 1e6:.1f} MB; run them with: python3 {flags.folder}/run_gpu_tests.py")


if __name__ == "__main__":
    run_main(main)
