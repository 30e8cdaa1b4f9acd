"""Runs a pack of GPU tests on all cores. `make pack-gpu-tests` copies this script into the pack."""

import argparse
import fnmatch
import importlib.util
import json
import lzma
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from harness.common import CORES, Failure, Record, output_of, positive, read_records, run_main, share_cudnn

PACK = pathlib.Path(__file__).resolve().parent


@dataclass
class Tally:
    """What became of a part's checks."""

    passed: int = 0
    failures: list[str] = field(default_factory=list)
    skipped: int = 0


def fault_of(report: Record, both: bool) -> str | None:
    """Why a problem fails: a bad candidate, or none that ran on a route that must have one."""
    for entry in report["candidates"]:
        if entry["verdict"] in ("wrong", "failed") or (entry["verdict"] == "skipped" and not entry["plan"]):
            return f"{entry['name']} is {entry['verdict']}: {entry['detail']}"
    routes = {entry["name"].startswith("cudnn") for entry in report["candidates"] if entry["verdict"] == "right"}
    if len(routes) < (2 if both else 1):
        return "no candidate ran" + (" on one of the routes" if routes else "")
    return None


def judge(part: Record, status: int, stdout: str, stderr: str) -> Tally:
    """Counts problems for `tune`, results for `run --check`, tests for a test binary, and else the exit status."""
    tally = Tally()
    if part["kind"] == "candidates":
        for report in (json.loads(line) for line in stdout.splitlines() if re.fullmatch(r"\{.*\}", line)):
            if fault := fault_of(report, part.get("both", False)):
                tally.failures.append(f"{report['bundle']}, choice {report['choice']}, {report['problem']}: {fault}")
            else:
                tally.passed += 1
    elif part["kind"] == "results":
        checks = re.findall(r"^check of result .*", stderr, re.MULTILINE)
        tally.failures = [check for check in checks if "elements are wrong" in check]
        tally.passed = sum(
            bool(re.search(r"all \d+ elements match|the other \d+ are right", check)) for check in checks
        )
        tally.skipped = len(checks) - tally.passed - len(tally.failures)
    elif part["kind"] == "status":
        tally.passed = int(status == 0)
    elif part["kind"] == "unittest":
        tally.failures = re.findall(r"^(?:FAIL|ERROR): (\S+)", stderr, re.MULTILINE)
        tally.passed = len(re.findall(r"(?:^|\.\.\. )ok$", stderr, re.MULTILINE))
        tally.skipped = len(re.findall(r"\.\.\. skipped ", stderr))
    else:
        tally.failures = re.findall(r"^test (\S+) \.\.\. FAILED", stdout, re.MULTILINE)
        tally.passed = len(re.findall(r"^test \S+ \.\.\. ok", stdout, re.MULTILINE))
    if status != 0 and not tally.failures:
        tally.failures.append(f"it ended with status {status}")
    elif not tally.passed and not tally.failures:
        tally.failures.append("it checked nothing")
    # Equal problems in one program are checked once, so a clean exit may leave fewer than were packed.
    if status != 0:
        tally.skipped = max(part.get("count", 0) - tally.passed - len(tally.failures), 0)
    return tally


def is_sanitized(command: list[str]) -> bool:
    return command[0] == "compute-sanitizer"


def execute(command: list[str], seconds: float) -> tuple[int, str, str]:
    """Runs a command, and ends it and its children when its time is up."""
    pipe = subprocess.PIPE
    # compute-sanitizer attaches to every child process, so it is given no assemblers to follow.
    env = {**os.environ, "CONVOY_PTXAS": ""} if is_sanitized(command) else None
    with subprocess.Popen(
        command, cwd=PACK, env=env, stdout=pipe, stderr=pipe, errors="replace", process_group=0
    ) as process:
        try:
            stdout, stderr = process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            stdout, stderr = process.communicate()
            stderr += f"\nit was stopped after {seconds:.0f} s"
    return process.returncode, stdout, stderr


def run_part(part: Record, is_hopper: bool, seconds: float, logs: pathlib.Path) -> Tally:
    obstacles = {
        "it needs a Hopper GPU": part.get("target") == "sm_90a" and not is_hopper,
        f"there is no {part['command'][0]}": shutil.which(part["command"][0]) is None,
        f"there is no {part.get('module')}": "module" in part and importlib.util.find_spec(part["module"]) is None,
        "the deadline has passed": seconds <= 0,
    }
    if reason := next((reason for reason, holds in obstacles.items() if holds), None):
        print(f"skip {part['name']}: {reason}", flush=True)
        return Tally(skipped=part.get("count", 1))
    start = time.monotonic()
    status, stdout, stderr = execute(part["command"], seconds)
    tally = judge(part, status, stdout, stderr)
    lines = [f"{'FAIL' if tally.failures else 'pass'} {part['name']}: {tally.passed}, {time.monotonic() - start:.0f} s"]
    if tally.failures:
        (logs / f"{part['name']}.log").write_text(f"{' '.join(part['command'])}\n{stderr}\n{stdout}")
        lines += [f"    {line[:300]}" for line in [*tally.failures[:3], *stderr.strip().splitlines()[-1:]]]
    print("\n".join(lines), flush=True)
    return tally


def unpack() -> None:
    def expand(packed: pathlib.Path) -> None:
        partial = packed.with_suffix(".partial")
        partial.write_bytes(lzma.decompress(packed.read_bytes()))
        partial.chmod(0o755)
        partial.rename(packed.with_suffix(""))

    with ThreadPoolExecutor() as pool:
        list(pool.map(expand, (packed for packed in PACK.glob("bin/*.xz") if not packed.with_suffix("").exists())))
    if not (PACK / "programs").exists():
        output_of("tar", "--extract", "--no-same-owner", "-f", PACK / "programs.tar.xz", "-C", PACK)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parts", default="*", help="patterns of names in parts.jsonl, such as 'layers-*,sm_80-*'")
    parser.add_argument("--jobs", type=positive, default=CORES)
    parser.add_argument("--timeout", type=positive, default=180, metavar="SECONDS", help="for each part [180]")
    parser.add_argument("--deadline", type=positive, metavar="SECONDS", help="for the whole; later parts are skipped")
    parser.add_argument("--logs", type=pathlib.Path, default=PACK / "logs", help="for the output of failed parts")
    parser.add_argument("--unpack", action="store_true", help="only unpack bin/, as for the benchmarks")
    flags, start = parser.parse_args(), time.monotonic()
    unpack()
    if flags.unpack:
        return
    parts, patterns = read_records(PACK / "parts.jsonl"), flags.parts.split(",")
    parts = [part for part in parts if any(fnmatch.fnmatchcase(part["name"], pattern) for pattern in patterns)]
    if not parts:
        raise Failure(f"no part is named {flags.parts}")
    if shutil.which("nvidia-smi") is None:
        raise Failure("there is no NVIDIA GPU here: `make pack-gpu-tests` packs the tests for a machine with one")
    gpu = output_of("nvidia-smi", "--query-gpu=name,compute_cap", "--format=csv,noheader").splitlines()[0]
    print(f"{len(parts)} parts on {gpu}", flush=True)

    share_cudnn()
    flags.logs.mkdir(parents=True, exist_ok=True)
    os.environ["PATH"] = os.pathsep.join([str(PACK / "bin"), os.environ["PATH"], "/usr/local/cuda/bin"])
    # Each part gets its share of the cores, and the driver's own compiler would be slower.
    os.environ["RAYON_NUM_THREADS"] = str(2 * CORES // flags.jobs or 1)
    os.environ.setdefault("CONVOY_PTXAS", shutil.which("ptxas") or "")
    # The user's own measurements must not decide what is tested.
    os.environ["CONVOY_DB"] = str(PACK / "no-tuning.jsonl")
    os.environ["CONVOY_CACHE"] = ""
    os.environ["PYTHONPATH"] = os.pathsep.join([str(PACK / "python"), str(PACK / "python/tests")])
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"

    def run(part: Record) -> Tally:
        left = flags.deadline - (time.monotonic() - start) if flags.deadline else flags.timeout
        return run_part(part, gpu.endswith(" 9.0"), min(flags.timeout, left), flags.logs)

    # Of many instances of compute-sanitizer that start at once, some crash.
    with ThreadPoolExecutor(flags.jobs) as pool, ThreadPoolExecutor(1) as sanitizer:
        together = (part for part in parts if not part.get("alone"))
        started = [(sanitizer if is_sanitized(part["command"]) else pool).submit(run, part) for part in together]
    tallies = [future.result() for future in started]
    tallies += [run(part) for part in parts if part.get("alone")]
    failed = sum(len(tally.failures) for tally in tallies)
    print(f"in {time.monotonic() - start:.0f} s" + (f"; the failed parts' output is in {flags.logs}" if failed else ""))
    print(f"{sum(t.passed for t in tallies)} passed, {failed} failed, {sum(t.skipped for t in tallies)} skipped")
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    run_main(main)
