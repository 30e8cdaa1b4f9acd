"""Tests of the scripts: how GPU tests are judged, and what the installer refuses."""

import json
import os
import pathlib
import subprocess
import tempfile
import unittest

from harness.common import ROOT, binary
from run_gpu_tests import Tally, execute, judge


def report(**verdicts: str) -> str:
    entries = [{"name": name, "plan": None, "verdict": verdict, "detail": "why"} for name, verdict in verdicts.items()]
    return json.dumps({"bundle": "a", "choice": 0, "problem": "p", "candidates": entries}) + "\n"


class Judging(unittest.TestCase):
    def test_a_problem_needs_a_right_candidate_and_no_bad_one(self) -> None:
        def failures(both: bool, **verdicts: str) -> int:
            return len(judge({"kind": "candidates", "both": both}, 0, report(**verdicts), "").failures)

        self.assertEqual(failures(True, tile="right", cudnn="right", cudnn2="refused"), 0)
        self.assertEqual(failures(False, tile="right", cudnn="refused"), 0)
        self.assertEqual(failures(True, tile="right", cudnn="refused"), 1)
        for verdict in ["wrong", "failed", "skipped"]:
            self.assertEqual(failures(False, tile="right", other=verdict), 1)

    def test_a_crash_or_silence_is_a_failure(self) -> None:
        crashed = judge({"kind": "candidates", "count": 5}, -9, report(tile="right") + '{"bund', "")
        self.assertEqual(crashed, Tally(1, ["it ended with status -9"], 3))
        for kind in ["candidates", "results", "tests"]:
            self.assertEqual(judge({"kind": kind}, 0, "", "").failures, ["it checked nothing"])

    def test_results_and_tests_are_counted(self) -> None:
        program = str(ROOT / "lit-tests/passes/explain.mlir")
        checked = execute([binary("convoy"), "run", "--check", "--backend", "cpu", program], 120)
        self.assertEqual(judge({"kind": "results"}, *checked), Tally(2))
        printed = "test a::b ... ok\ntest a::c ... FAILED\ntest result: FAILED. 1 passed\n"
        self.assertEqual(judge({"kind": "tests"}, 101, printed, ""), Tally(1, ["a::c"]))

    def test_a_part_that_hangs_is_stopped_with_its_children(self) -> None:
        status, stdout, stderr = execute(["sh", "-c", "echo started; sleep 600; true"], 1)
        self.assertEqual((status, stdout, stderr.strip()), (-9, "started\n", "it was stopped after 1 s"))


class Installing(unittest.TestCase):
    def test_a_named_llvm_must_be_whole_and_of_version_22(self) -> None:
        prefix = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))

        def complaint() -> str:
            script, environment = ROOT / "scripts/install-toolchain.sh", {**os.environ, "LLVM_PREFIX": str(prefix)}
            done = subprocess.run([script], env=environment, capture_output=True, text=True, check=False)
            self.assertEqual(done.returncode, 1 if done.stderr else 0)
            return done.stderr

        self.assertIn(f"there is no {prefix}/bin/llvm-config", complaint())
        for file in ["bin/llvm-config", "bin/mlir-tblgen", "include/mlir-c/IR.h"]:
            (prefix / file).parent.mkdir(parents=True, exist_ok=True)
            (prefix / file).touch(0o755)
        (prefix / "bin/llvm-config").write_text("#!/bin/sh\necho 21.1.0\n")
        self.assertIn("has LLVM 21.1.0", complaint())
        (prefix / "bin/llvm-config").write_text("#!/bin/sh\necho 22.1.0\n")
        self.assertEqual(complaint(), "")
