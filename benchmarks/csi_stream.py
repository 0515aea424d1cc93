"""`cellfix csi locate -` through real pipes: its rate when flooded, and the wait for each fix when it is not.

python benchmarks/csi_stream.py WORK/test.npy WORK/poses.model    # after csi_hall.py
"""

import subprocess
import sys
import threading
import time

import numpy as np
import psutil

samples = [each.tobytes() for each in np.load(sys.argv[1])]
words = [sys.executable, "-m", "cellfix", "csi", "locate", "-", "--model", sys.argv[2]]
with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

    def send(*some):
        process.stdin.writelines(some)
        process.stdin.flush()

    def cpu_s():
        return sum(psutil.Process(process.pid).cpu_times()[:2])

    process.stdout.readline()
    waits_ms, began_cpu_s = [], cpu_s()
    for sample in samples:
        time.sleep(0.004)
        began_s = time.perf_counter()
        send(sample)
        process.stdout.readline()
        waits_ms.append(1e3 * (time.perf_counter() - began_s))
    each_ms = 1e3 * (cpu_s() - began_cpu_s) / len(samples)
    print(
        "One at a time: {:.2f} / {:.2f} ms (median / 99th percentile); {:.2f} ms of CPU each".format(
            *np.percentile(waits_ms, [50, 99]), each_ms
        )
    )
    flood, began_s, began_cpu_s = samples * 3, time.perf_counter(), cpu_s()
    threading.Thread(target=send, args=flood).start()
    for _ in flood:
        process.stdout.readline()
    rate, each_ms = len(flood) / (time.perf_counter() - began_s), 1e3 * (cpu_s() - began_cpu_s) / len(flood)
    print(f"Flooded: {rate:,.0f} samples a second; {each_ms:.2f} ms of CPU each")
