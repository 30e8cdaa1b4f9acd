"""A peer in a process of its own, which compiles at once and is timed when it is told to."""

import multiprocessing
import os
from collections.abc import Iterator
from multiprocessing.connection import Connection

from .common import Failure, Record
from .network_cases import Case


class Peer:
    """XLA on some cases, or PyTorch on one."""

    def __init__(self, side: str, cases: list[Case], device: str, runs: int) -> None:
        context = multiprocessing.get_context("spawn")
        self.side, self.cases = side, cases
        self.pipe, other_end = context.Pipe()
        self.process = context.Process(target=serve, args=(side, cases, device, runs, other_end))
        self.process.start()
        other_end.close()

    def wait_until_compiled(self) -> None:
        self.pipe.poll(None)

    def measure(self) -> Iterator[tuple[Case, Record]]:
        """Gives the peer its turn, and waits until it has left the GPU."""
        left = list(self.cases)
        try:
            self.pipe.recv()
            self.pipe.send("go")
            while left:
                found = self.pipe.recv()
                yield left.pop(0), found
        except (EOFError, ConnectionError):
            yield from ((case, {"error": "its process failed, as it said above"}) for case in left)
        self.process.join()


def serve(side: str, cases: list[Case], device: str, runs: int, pipe: Connection) -> None:
    def wait_for_turn() -> None:
        pipe.send("compiled")
        pipe.recv()

    try:
        if side == "torch":
            from . import network_torch

            pipe.send(network_torch.measure(cases[0], device, runs, wait_for_turn))
        else:
            os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
            from . import network_xla

            prepared = [network_xla.prepare(case, device, runs) for case in cases]
            wait_for_turn()
            for measure in prepared:
                pipe.send(measure())
    except Failure as error:
        pipe.send({"error": str(error)})
