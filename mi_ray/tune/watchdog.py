"""Run as a script beside an embedded Ray. When the driver ends, however it ends, this ends Ray too.

Some of Ray's processes outlive a driver that is killed outright, and a worker would go on writing.
"""

import select
import shutil
import sys
from contextlib import suppress

import psutil

MARK = "MI_RAY_SCRATCH"  # in the environment of every process that this Ray starts


def _marked(scratch: str) -> set[psutil.Process]:
    found = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == scratch:
                found |= {process, *process.children(recursive=True)}
    return found


def watch(scratch: str) -> None:
    # Workers overwrite their environment with their title, so they are noted while their parent lives.
    known: set[psutil.Process] = set()
    while not select.select([sys.stdin], [], [], 5)[0]:  # the driver holds the pipe's other end
        known = _marked(scratch) or known
    for _ in range(3):  # one that was starting may have had a child meanwhile
        left = known | _marked(scratch)
        for process in left:
            with suppress(psutil.Error):
                process.kill()
        known = set()
        psutil.wait_procs(list(left), timeout=0.3)
    shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    watch(sys.argv[1])
