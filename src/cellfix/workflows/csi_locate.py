"""From CSI in a file to a table of fixes."""

from cellfix.csi.channels import AXES, batches, check_shape
from cellfix.csi.dataset import CsiSource, Samples, is_dataset, open_dataset
from cellfix.csi.fixes import CsiFixes
from cellfix.csi.locator import Locator
from cellfix.csi.progress import Report, silent
from cellfix.errors import InputError
from cellfix.formats.csi.arrays import CsiArray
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
    report: Report = silent,
) -> CsiFixes:
    """Write a row for each sample of an array or a data set. The CSI is read a batch at a time.

    `site` describes the CSI: it is checked against the model, and its origin is the first choice.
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
    samples, parts = samples or Samples(), []
    samples.check_count(len(source), csi)
    for batch in batches(locator.site, len(source)):
        parts.append(locator.locate(source.csi(batch)))
        report((batch[-1] + 1) / len(source), f"{batch[-1] + 1:,} samples")
    write_csi_fixes(fixes := CsiFixes.join(parts), output, samples, origin)
    return fixes
