"""Running a child process for its time and peak memory."""

import os
import subprocess
import sys
import time

CELLFIX = [sys.executable, "-m", "cellfix"]


def measure(words, **options):
    """Wall seconds, and the peak resident megabytes of the largest process."""
    # A child's peak starts at its parent's size, so a small process in between does the starting.
    between = [sys.executable, "-S", __file__, *map(str, words)]
    return tuple(map(float, subprocess.run(between, stdout=subprocess.PIPE, check=True, **options).stdout.split()))


if __name__ == "__main__":
    start_s = time.perf_counter()
    child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    messages = child.stderr.read()
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(messages)
    print(time.perf_counter() - start_s, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3))
