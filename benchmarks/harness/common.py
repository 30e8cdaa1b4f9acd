"""What the benchmarks share: commands, JSON lines and tables."""

import argparse
import importlib.util
import json
import os
import pathlib
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

Record = dict[str, Any]
Word = str | pathlib.Path

BENCHMARKS = pathlib.Path(__file__).resolve().parents[1]
ROOT = BENCHMARKS.parent
CORES = len(os.sched_getaffinity(0))

# Of the JSON lines that the stages hand each other.
VERSION = 1


class Failure(Exception):
    """An error that is the user's to mend, and is shown without a traceback."""


def note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def run_main(main: Callable[[], None]) -> None:
    try:
        main()
    except (Failure, OSError) as error:
        sys.exit(f"error: {error}")


def binary(name: str) -> str:
    """A Convoy command: in `CONVOY_BIN`, else in the pack of GPU tests or the checkout, else on the path."""
    folders = [
        os.environ.get("CONVOY_BIN", ""),
        str(BENCHMARKS / "bin"),
        str(ROOT / "target/debug"),
        os.environ.get("PATH", ""),
    ]
    found = shutil.which(name, path=os.pathsep.join(filter(None, folders)))
    if found is None:
        raise Failure(f"cannot find {name}: run 'make build', or name its folder in CONVOY_BIN")
    return found


def output_of(*command: Word, given: str | None = None) -> str:
    """What a command prints, if it succeeds."""
    done = subprocess.run(command, input=given, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise Failure(f"{' '.join(map(str, command))} failed:\n{done.stderr.strip()}")
    return done.stdout


def share_cudnn() -> None:
    """Points Convoy at the cuDNN and NVRTC wheels that PyTorch and JAX load, unless `CONVOY_CUDNN` is set."""
    wheels = importlib.util.find_spec("nvidia")
    for root in map(pathlib.Path, (wheels and wheels.submodule_search_locations) or []):
        library = root / "cudnn/lib/libcudnn.so.9"
        if library.exists() and "CONVOY_CUDNN" not in os.environ:
            folders = [library.parent, *sorted({file.parent for file in root.glob("*/lib/libnvrtc.so*")})]
            inherited = filter(None, [os.environ.get("LD_LIBRARY_PATH")])
            os.environ["LD_LIBRARY_PATH"] = os.pathsep.join([*map(str, folders), *inherited])
            os.environ["CONVOY_CUDNN"] = str(library)


def append(path: pathlib.Path, record: Record) -> None:
    """Adds a line at once, so that a run that is cut off keeps what it has measured."""
    with path.open("a") as file:
        file.write(json.dumps({"version": VERSION, **record}) + "\n")


def read_records(path: pathlib.Path) -> list[Record]:
    if not path.exists():
        raise Failure(f"there is no {path}: run the stage before this one")
    records = []
    for number, line in enumerate(path.read_text().splitlines(), 1):
        try:
            records.append(json.loads(line))
        except json.JSONDecodeError:
            note(f"note: {path}:{number} is damaged, and is left out")
    if not all(isinstance(record, dict) and record.get("version") == VERSION for record in records):
        raise Failure(f"{path} is not in version {VERSION} of the benchmarks' format")
    return records


def table(header: Sequence[str], rows: Iterable[Sequence[str]], text: Sequence[int] = (0,)) -> str:
    """A Markdown table, whose columns are numbers but for those in `text`."""
    rule = ["---" if column in text else "---:" for column in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, rule, *rows])


def some_of(options: Iterable[str]) -> Callable[[str], list[str]]:
    """Parses a flag that takes some of these, with commas."""
    known = list(options)

    def parse(text: str) -> list[str]:
        words = list(dict.fromkeys(text.split(",")))
        if not set(words) <= set(known):
            raise argparse.ArgumentTypeError(f"choose from {', '.join(known)}")
        return words

    return parse


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("must be a whole number from 1 up")
    return int(text)


def numbers(text: str) -> list[int]:
    return list(dict.fromkeys(map(positive, text.split(","))))
