"""From a site file to a ray-traced data set."""

import hashlib
import html
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cellfix.csi import shipped
from cellfix.csi.channels import Csi, Paths, batches
from cellfix.csi.dataset import Samples, open_dataset, write_csi, write_paths
from cellfix.csi.impairments import Impairments
from cellfix.csi.progress import Report, silent
from cellfix.errors import InputError
from cellfix.formats.outputs import NPY_MARK
from cellfix.simulation.raytrace.chunks import Box, Solver, trace_drawn, trace_given
from cellfix.site.stations import Site, read_site
from cellfix.storage import PathLike, check_output, replacing
from cellfix.workflows.executor import run_jobs

MAX_POSITIONS = 100_000_000
_XML_VALUE = r"""\b(?:value|filename)\s*=\s*(["'])(.+?)\1"""
_BYTES_PER_LINK = 250  # ten paths, which is generous for a city


def simulate_csi(
    site: Site | PathLike,
    output: PathLike,
    *,
    count: int | None = None,
    at: Samples | None = None,
    solver: Solver | None = None,
    impairments: Impairments | None = None,
    heard_only: bool = False,
    seed: int = 0,
    cluster: str | None = None,
    workers: int | None = None,
    report: Report = silent,
) -> int:
    """Trace `count` drawn positions, or those of `at`, and return how many of them no station hears.

    An `output` that ends in .npy is plain CSI. Finished chunks wait in the folder OUTPUT.parts, so the same call
    goes on from where a killed one stopped. With `impairments`, a data set holds impaired CSI, as a recording would.
    """
    if isinstance(site, Site):
        check_output(output)
    else:
        check_output(output, site_file := shipped.site_file(site))
        site = read_site(site_file)
    solver, target = solver or Solver(), Path(output)
    given_m = at.position_m if at else None
    if (count is None) == (given_m is None):
        raise InputError("give either a count of positions to draw (-n) or the positions to trace (--at)")
    total = count or 0 if given_m is None else len(given_m)
    _check_size(site, target, total, whole=target.suffix == ".npy" or impairments is not None)
    if seed < 0:
        raise InputError(f"the seed is {seed}, and it cannot be negative")
    box_m, size = _box(site, given_m), solver.chunk_size
    jobs: list[tuple[Any, ...]] = [
        (site, solver, box_m, min(size, total - start), seed, start // size, heard_only)
        if given_m is None
        else (site, solver, box_m, given_m[start : start + size])
        for start in range(0, total, size)
    ]
    folder = target.with_name(f"{target.name}.parts")
    run = _digest(site, solver, f"{total} {seed} {heard_only}".encode() if given_m is None else given_m.tobytes())
    files = [folder / f"{run}-{number}.h5" for number in range(len(jobs))]
    if any(not file.name.startswith(run) for file in folder.glob("[!.]*")):
        raise InputError(
            f"{folder}: it is from an unfinished run with other settings or another scene; "
            "repeat that command to finish it, or delete this folder to start again"
        )
    waiting = [number for number, file in enumerate(files) if not file.exists()]
    work = trace_drawn if given_m is None else trace_given
    results = run_jobs(work, [jobs[number] for number in waiting], cluster=cluster, workers=workers)
    report(1 - len(waiting) / len(jobs), "loading the scene")
    for number, (positions_m, paths) in zip(waiting, results, strict=True):
        folder.mkdir(exist_ok=True)
        write_paths(files[number], site, Samples(positions_m), [paths].__iter__)
        report((number + 1) / len(jobs), f"{min(total, (number + 1) * size):,} positions")
    unheard = _assemble(site, files, at, total, target, impairments, seed)
    shutil.rmtree(folder)
    return unheard


def _check_size(site: Site, target: Path, total: int, whole: bool) -> None:
    if not 1 <= total <= MAX_POSITIONS:
        raise InputError(f"{total:,} positions were asked for, and the limits are 1 and {MAX_POSITIONS:,}")
    per_link = _BYTES_PER_LINK + (8 * site.antennas * site.subcarriers if whole else 0)
    needed, free = total * len(site.stations) * per_link, shutil.disk_usage(target.parent).free
    if needed > free:
        raise InputError(f"{target}: it needs about {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free")


def _box(site: Site, given_m: np.ndarray | None) -> Box:
    """The volume to draw from, or to index."""
    if given_m is not None:
        return tuple(given_m.min(axis=0).tolist()), tuple(given_m.max(axis=0).tolist())
    if site.area_min_m is None or site.area_max_m is None:
        raise InputError("the site file needs area_min_m and area_max_m to draw positions; or give them with --at")
    return site.area_min_m, site.area_max_m


def _digest(site: Site, solver: Solver, positions: bytes) -> str:
    digest = hashlib.sha256((site.model_dump_json() + solver.model_dump_json()).encode() + positions)
    for file in _scene_files(Path(site.scene or "")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


def _scene_files(scene: Path) -> list[Path]:
    """A Mitsuba scene's XML, and the meshes and other XML that it names."""
    files, folders = [scene] if scene.is_file() else [], [scene.parent]
    for file in files:
        if file.suffix.lower() == ".xml":
            values = [html.unescape(value) for _, value in re.findall(_XML_VALUE, file.read_text(errors="replace"))]
            folders += filter(os.path.isdir, dict.fromkeys([file.parent, *(file.parent / each for each in values)]))
            named = dict.fromkeys((folder / value).resolve() for folder in folders for value in values)
            files += [path for path in named if os.path.isfile(path) and path not in files]  # noqa: PTH113 (never raises)
    return files


def _assemble(
    site: Site,
    files: list[Path],
    at: Samples | None,
    total: int,
    target: Path,
    impairments: Impairments | None,
    seed: int,
) -> int:
    def parts() -> Iterator[Paths]:
        return (paths for file in files if isinstance(paths := open_dataset(file).channels, Paths))

    def received() -> Iterator[Csi]:
        rng = np.random.default_rng([seed, MAX_POSITIONS])  # a stream that no chunk has
        for part in map(open_dataset, files):
            for batch in batches(site, len(part)):
                csi = part.csi(batch)
                if impairments:
                    impairments.apply(site, csi, rng)
                yield csi

    if target.suffix == ".npy":
        with replacing(target) as temporary, temporary.open("wb") as stream:
            header = {"descr": "<c8", "fortran_order": False, "shape": (total, *site.csi_shape)}
            text = (repr(header).encode() + b" " + NPY_MARK).ljust(117) + b"\n"  # the data starts at byte 128
            stream.write(np.lib.format.magic(1, 0) + len(text).to_bytes(2, "little") + text)
            for csi in received():
                csi.tofile(stream)
    else:
        samples = at or Samples(np.concatenate([open_dataset(file).position_m.copy() for file in files]))
        if impairments:
            write_csi(target, site, samples, total, received())
        else:
            write_paths(target, site, samples, parts)
    return sum(int((~part.count.any(axis=1)).sum()) for part in parts())
