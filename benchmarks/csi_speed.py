"""`Locator.locate` from raw CSI on one core: the shipped model beside a CMANet of the same site.

python benchmarks/csi_speed.py CMANET.model
"""

import argparse
import time

import numpy as np
from csi_study import header, received, row

from cellfix.csi import shipped
from cellfix.csi.dataset import open_dataset
from cellfix.csi.impairments import Impairments
from cellfix.csi.locator import Locator


def seconds(locator, csi):
    start_s = time.process_time()
    locator.locate(csi)
    return time.process_time() - start_s


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cmanet")
    models = {"Default": "etoile", "CMANet": parser.parse_args().cmanet}
    csi = np.concatenate([received(open_dataset(shipped.SAMPLES), Impairments(), seed) for seed in range(40)])
    header("Network", "One fix: median / 99th percentile, ms", "Fixes a second, in batches")
    rates = []
    for name, model in models.items():
        locator = Locator.load(model, threads=1)
        rates.append(len(csi) / min(seconds(locator, csi) for _ in range(2)))
        single_ms = 1e3 * np.percentile([seconds(locator, sample[None]) for sample in csi[:400]], [50, 99])
        row(name, "{:.2f} / {:.2f}".format(*single_ms), f"{rates[-1]:,.0f}")
    print(f"\nRatio: {rates[0] / rates[1]:.1f}")


if __name__ == "__main__":
    main()
