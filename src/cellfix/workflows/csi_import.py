"""From measured CSI to a data set."""

from cellfix.csi.channels import batches, check_shape
from cellfix.csi.dataset import Samples, write_csi
from cellfix.formats.csi.arrays import CsiArray
from cellfix.site.stations import Site
from cellfix.storage import PathLike, check_output


def import_csi(
    array: PathLike, axes: str, samples: Samples, site: Site, output: PathLike, *, variable: str | None = None
) -> int:
    """Store the array with its samples' positions, times and devices. Returns the number of samples."""
    check_output(output, array)
    source = CsiArray(array, axes, variable)
    check_shape(source.shape, site, array, "the site file")
    samples.check_count(len(source), array)
    write_csi(output, site, samples, source, batches(site, len(source)))
    return len(source)
