"""Fuzzes the readers with cargo-fuzz, from seeds that it makes of the tests and the examples."""

import argparse
import hashlib
import io
import json
import os
import re
import struct
import subprocess
import sys
import zipfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FUZZ = ROOT / "fuzz"
VERSION1 = ROOT / "tools/tests/commands/version1"
TARGETS = ["stablehlo", "onnx", "driver", "bundle", "tensors", "database"]
LIMITS = ["-timeout=20", "-rss_limit_mb=2048", "-max_len=32768"]


def texts(*patterns: str) -> Iterator[str]:
    for pattern in patterns:
        yield from (path.read_text() for path in sorted(ROOT.glob(pattern)))


def stablehlo_seeds() -> Iterator[bytes]:
    for text in texts("lit-tests/import/**/*.mlir", "examples/*.mlir"):
        for part in re.split(r"^// ?---.*$", text, flags=re.MULTILINE):
            if "stablehlo." in part:
                yield re.sub(r"^\s*//.*\n", "", part, flags=re.MULTILINE).strip().encode()


def driver_seeds() -> Iterator[bytes]:
    for text in texts("lit-tests/**/*.test", "docs/*.md"):
        for line in re.findall(r"convoy gen ([^|>`\n]+)", text.replace("\\\n", " ").replace("RUN:", "")):
            yield line.removesuffix(" 2").encode()


def bundle_seeds() -> Iterator[bytes]:
    for path in sorted(VERSION1.glob("*.convoy")):
        yield path.read_bytes()
        manifest = json.loads(zipfile.ZipFile(path).read("manifest.json"))
        yield json.dumps(manifest, separators=(",", ":")).encode()


def tensor_seeds() -> Iterator[bytes]:
    for code, name in [("<f4", "F32"), (">i2", "I16"), ("|b1", "BOOL"), ("<V2", "BF16")]:
        data = bytes(range(6 * int(code[2])))
        header = repr({"descr": code, "fortran_order": code[0] == ">", "shape": (2, 3)}).encode()
        array = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header + data
        yield array
        for method in [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]:
            packed = io.BytesIO()
            with zipfile.ZipFile(packed, "w") as archive:
                archive.writestr(zipfile.ZipInfo("x.npy"), array, method)
            yield packed.getvalue()
        header = json.dumps({"x": {"dtype": name, "shape": [2, 3], "data_offsets": [0, len(data)]}}).encode()
        yield struct.pack("<Q", len(header)) + header + data


def seed(target: str) -> None:
    corpus = FUZZ / "corpus" / target
    corpus.mkdir(parents=True, exist_ok=True)
    if target == "onnx":
        tests = ["cargo", "test", "--workspace", "--test", "import", "--", "onnx::", "--skip", "panic"]
        subprocess.run(tests, cwd=ROOT, env=os.environ | {"CONVOY_ONNX_SEEDS": str(corpus)}, check=True)
        return
    seeds = {
        "stablehlo": stablehlo_seeds(),
        "driver": driver_seeds(),
        "bundle": bundle_seeds(),
        "tensors": tensor_seeds(),
        "database": (path.read_bytes() for path in VERSION1.glob("*.jsonl")),
    }
    for contents in seeds[target]:
        (corpus / hashlib.sha1(contents).hexdigest()).write_bytes(contents)


def fuzz(target: str, seconds: int) -> bool:
    """Runs one target, and says whether it found no fault."""
    log = FUZZ / "artifacts" / f"{target}.log"
    log.parent.mkdir(exist_ok=True)
    command = ["nice", "cargo", "fuzz", "run", "--dev", "--sanitizer=none", target, "--", *LIMITS]
    with log.open("w") as output:
        done = subprocess.run([*command, f"-max_total_time={seconds}"], cwd=ROOT, stdout=output, stderr=output)
    clean = done.returncode == 0
    print(f"{target}: {log.read_text(errors='replace').splitlines()[-1] if clean else f'failed, see {log}'}")
    return clean


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=TARGETS, help=f"some of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600, help="the time for each target")
    parser.add_argument("--jobs", type=int, default=3, help="how many targets run at once")
    arguments = parser.parse_args()
    for target in arguments.targets:
        if target not in TARGETS:
            parser.error(f"there is no target {target}")
    for target in arguments.targets:
        seed(target)
    # The readers are fuzzed with the versions of their dependencies that the tools are built with.
    if not (FUZZ / "Cargo.lock").exists():
        (FUZZ / "Cargo.lock").write_bytes((ROOT / "Cargo.lock").read_bytes())
    with ThreadPoolExecutor(arguments.jobs) as pool:
        outcomes = list(pool.map(lambda target: fuzz(target, arguments.seconds), arguments.targets))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
