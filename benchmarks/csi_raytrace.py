"""The fast solver against stock Sionna: speed, agreement, and what the difference is made of.

python benchmarks/csi_raytrace.py SITE.json
"""

import argparse
import time
from dataclasses import replace

import numpy as np

from cellfix.csi.channels import Paths, synthesise
from cellfix.simulation.raytrace.chunks import Solver, trace_drawn, tracer_for
from cellfix.site.stations import Site, read_site


def nmse(site: Site, paths: Paths, reference: Paths) -> str:
    csi, truth = synthesise(site, paths), synthesise(site, reference)
    ratio = (np.abs(csi - truth) ** 2).sum((1, 2, 3)) / ((np.abs(truth) ** 2).sum((1, 2, 3)) + 1e-30)
    median_db, p90_db = 10 * np.log10(np.percentile(ratio, [50, 90]))
    return f"{median_db:.1f} | {p90_db:.1f}"


def partners(paths: Paths, others: Paths) -> np.ndarray:
    """For each path, the one of `others` on the same link with its delay and direction, or −1."""
    found = np.full(len(paths.gain), -1)
    ends = (np.cumsum(part.count.ravel(), dtype=int)[:-1] for part in (paths, others))
    links = (np.split(np.arange(len(part.gain)), end) for part, end in zip((paths, others), ends, strict=True))
    for own, theirs in zip(*links, strict=True):
        if len(theirs):
            gap = np.abs(paths.delay_s[own, None] - others.delay_s[theirs]) / 2e-10
            gap += np.linalg.norm(paths.direction[own, None] - others.direction[theirs], axis=2) / 2e-3
            found[own] = np.where(gap.min(axis=1) < 1, theirs[gap.argmin(axis=1)], -1)
    return found


def explain(site: Site, fast: Paths, stock: Paths) -> None:
    def scaled(paths: Paths, factor: np.ndarray) -> Paths:
        gains = {name: each for name, each in paths.columns().items() if name.endswith("gain")}
        return replace(paths, **{name: (each * factor).astype(np.complex64) for name, each in gains.items()})

    partner, returned = partners(fast, stock), partners(stock, fast) >= 0
    shared = partner >= 0
    shared_stock, shared_fast = scaled(stock, returned), scaled(fast, shared)
    turn = np.angle(stock.gain[partner] * fast.gain.conj())
    print(f"\n{shared.sum()} paths are shared, {(~shared).sum()} only fast, and {(~returned).sum()} only stock.")
    shift_mm = np.abs(turn[shared]) / (2 * np.pi) * site.wavelength_m * 1e3
    print(f"Their phases differ by the equal of {np.median(shift_mm):.2f} mm of length, at the median.\n")
    print("| Compared | Median NMSE, dB | 90th percentile, dB |\n|---|---|---|")
    print(f"| all paths | {nmse(site, fast, stock)} |")
    print(f"| shared paths | {nmse(site, shared_fast, shared_stock)} |")
    turned = scaled(shared_fast, np.exp(1j * turn))
    print(f"| shared paths, given the stock phases | {nmse(site, turned, shared_stock)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("site")
    parser.add_argument("--fast-positions", type=int, default=200_000)
    parser.add_argument("--stock-positions", type=int, default=300)
    parser.add_argument("--stock-rays", type=int, default=100_000)
    parser.add_argument("--careful-positions", type=int, default=30)
    arguments = parser.parse_args()
    site, fast = read_site(arguments.site), Solver()
    box_m = (site.area_min_m, site.area_max_m)

    began_s = time.perf_counter()
    fast_tracer = tracer_for(site, fast, box_m)
    index_s = time.perf_counter() - began_s
    positions_m, _ = trace_drawn(site, fast, box_m, arguments.fast_positions, seed=0, chunk=0, heard_only=True)
    began_s = time.perf_counter()
    for start in range(0, len(positions_m), fast.chunk_size):
        fast_tracer.trace(positions_m[start : start + fast.chunk_size])
    fast_rate = len(positions_m) / (time.perf_counter() - began_s)

    positions_m = positions_m[: arguments.stock_positions]
    stock_tracer = tracer_for(site, Solver(name="stock", rays=arguments.stock_rays), box_m)
    stock_tracer.trace(positions_m[:50])  # compiles its kernels
    began_s = time.perf_counter()
    stock_paths = stock_tracer.trace(positions_m)
    stock_rate = len(positions_m) / (time.perf_counter() - began_s)

    print(f"Scene and index: {index_s:.1f} s. Fast: {fast_rate:,.0f} positions/s. Stock: {stock_rate:.1f} positions/s.")
    print(f"The fast solver is {fast_rate / stock_rate:,.0f} times as quick.")
    explain(site, fast_tracer.trace(positions_m), stock_paths)

    few = np.arange(len(positions_m)) < arguments.careful_positions
    careful_tracer = tracer_for(site, Solver(name="stock", rays=10 * arguments.stock_rays), box_m)
    careful = Paths.join([careful_tracer.trace(position_m[None]) for position_m in positions_m[few]])
    print(f"\nAgainst stock Sionna with ten times the rays and one position a call ({len(careful.gain)} paths):\n")
    print("| Solver | Paths missed | Paths extra | Median NMSE, dB | 90th percentile, dB |\n|---|---|---|---|---|")
    for name, paths in {"fast": fast_tracer.trace(positions_m[few]), "stock": stock_paths.select(few)}.items():
        missed, extra = (partners(careful, paths) < 0).sum(), (partners(paths, careful) < 0).sum()
        print(f"| {name} | {missed} | {extra} | {nmse(site, paths, careful)} |")


if __name__ == "__main__":
    main()
