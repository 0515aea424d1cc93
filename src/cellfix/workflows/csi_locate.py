"""From CSI in a file to a table of fixes."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import BinaryIO

import numpy as np

from cellfix.csi.channels import AXES, Csi, Indices, batches, check_finite, check_shape
from cellfix.csi.dataset import CsiSource, Samples, is_dataset, open_dataset
from cellfix.csi.fixes import REJECTED, CsiFixes
from cellfix.csi.locator import Locator
from cellfix.csi.progress import Report, silent
from cellfix.csi.watch import Watch
from cellfix.errors import InputError
from cellfix.formats.csi.arrays import CsiArray
from cellfix.formats.csi.stream import SOURCE, fix_lines, header_line, read_stream
from cellfix.formats.csi.tables import write_csi_fixes
from cellfix.site.stations import Site
from cellfix.storage import PathLike, check_output


def locate_csi(
    csi: PathLike,
    locator: Locator,
    output: PathLike,
    *,
    axes: str | None = None,
    variable: str | None = None,
    samples: Samples | None = None,
    site: Site | None = None,
    watch: Watch | None = None,
    report: Report = silent,
) -> CsiFixes:
    """Write a row for each sample of an array or a data set. The CSI is read a batch at a time.

    `site` describes the CSI: it is checked against the model, and its origin is the first choice. Pass a `watch` to
    ask `locator.findings` about it afterwards.
    """
    check_output(output, csi, locator.model.source)
    source: CsiSource
    origin = locator.site.origin
    if is_dataset(csi):
        if axes or variable:
            raise InputError(f"{csi}: it is a data set, which knows its axes; leave out --axes and --variable")
        source = data = open_dataset(csi)
        locator.model.check_site(data.site, csi)
        samples, origin = samples or data.samples, data.site.origin or origin
    else:
        source = array = CsiArray(csi, axes or ",".join(AXES), variable)
        check_shape(array.shape, locator.site, csi, locator.model.source)
    if site:
        locator.model.check_site(site, "--site")
        origin = site.origin or origin
    samples, parts, watch = samples or Samples(), [], watch or locator.watch()
    samples.check_count(len(source), csi)

    def read(rows: Indices) -> Csi:
        block = source.csi(rows)
        if not isinstance(source, CsiArray):  # which checks its own
            check_finite(block, csi, rows[0])
        return block

    blocks = batches(locator.site, len(source), locator.block)
    for rows, part in zip(blocks, locator.locate_blocks(map(read, blocks), watch), strict=True):
        parts.append(part)
        report((rows[-1] + 1) / len(source), f"{rows[-1] + 1:,} samples")
    write_csi_fixes(fixes := CsiFixes.join(parts), output, samples, origin)
    return fixes


def locate_stream(
    stream: BinaryIO,
    locator: Locator,
    write: Callable[[str], object],
    counts: Counter[tuple[str, str]],
    *,
    samples: Samples | None = None,
    site: Site | None = None,
    warn: Callable[[str], None] = lambda message: None,
) -> None:
    """Write a line for each sample as it comes, timed by the table or else by its arrival, and count it."""
    if site:
        locator.model.check_site(site, "--site")
    origin, table, watch = (site.origin if site else None) or locator.site.origin, samples or Samples(), locator.watch()
    listed = min(map(len, table.columns().values()), default=np.inf)
    locator.warm_up()
    write(header_line(table.device is not None, origin))
    told = (False, False, 0)
    for csi, time_s in read_stream(stream, locator.site, locator.model.source, locator.block):
        rows = slice(counts.total(), counts.total() + len(csi))
        if rows.stop > listed:
            raise InputError(f"{SOURCE}: it has more samples than the {listed:,} rows of the table of samples")
        csi[broken := ~np.isfinite(csi.view(np.float32)).all(axis=(1, 2, 3))] = 0
        fixes = locator.locate(csi, watch)
        fixes = replace(
            fixes,
            status=np.where(broken, REJECTED, fixes.status),
            reason=np.where(broken, "NaN or infinity", fixes.reason),
        )
        time_s, device = (
            time_s if table.time_s is None else table.time_s[rows],
            None if table.device is None else table.device[rows],
        )
        write(fix_lines(fixes, time_s, device, origin))
        watch.review()
        counts.update(zip(fixes.status.tolist(), fixes.reason.tolist(), strict=True))
        if (state := (bool(watch.refused), watch.scatters, round(np.abs(watch.correction_m).sum()))) != told:
            told = state
            for finding in locator.findings(watch):
                warn(finding)
