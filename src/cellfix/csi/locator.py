"""Positions from CSI, with ONNX Runtime alone."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from cellfix.csi.channels import Csi, as_pairs, batches, heard
from cellfix.csi.model import GRAPH_INPUT, GRAPH_OUTPUTS, Model, load_model
from cellfix.errors import InputError
from cellfix.site.frame import Floats
from cellfix.site.stations import Site
from cellfix.storage import PathLike

OK, NO_SIGNAL, REJECTED = "ok", "no_signal", "rejected"
AXES = ("sample", "station", "antenna", "subcarrier")


@dataclass(frozen=True, eq=False)
class CsiFixes:
    """One row per sample, in the site's axes. The numbers are NaN unless the status is `ok`."""

    position_m: Floats  # [sample, 3]
    covariance_m2: Floats  # [sample, 3, 3]
    radius95_m: Floats  # horizontal
    status: NDArray[np.str_]


def check_shape(shape: tuple[int, ...], site: Site, source: object, owner: str) -> None:
    """Refuse CSI whose shape is not that of `site`, which `owner` names."""
    if len(shape) != len(AXES):
        raise InputError(f"{source}: its shape is {shape}, and CSI has the four axes {', '.join(AXES)}")
    sizes = zip(AXES[1:], shape[1:], site.csi_shape, strict=True)
    if wrong := [f"{given} {axis}s where {owner} has {own}" for axis, given, own in sizes if given != own]:
        raise InputError(f"{source}: it has {', and '.join(wrong)}; check the order of its axes")


def check_finite(csi: Csi, source: object, first_sample: int = 0) -> None:
    if not np.isfinite(as_pairs(csi)).all():
        place = np.argwhere(~np.isfinite(csi))[0] + [first_sample, 0, 0, 0]
        where = ", ".join(f"{axis} {index}" for axis, index in zip(AXES, place, strict=True))
        raise InputError(f"{source}: NaN or infinity at {where} (from 0); a missing station must be all zeros")


class Locator:
    """A trained model, ready to locate. `threads` of 0 uses every core."""

    def __init__(self, model: Model, threads: int = 0) -> None:
        self.model, self.site = model, model.description.site
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 4
        try:
            self._session = onnxruntime.InferenceSession(model.graph, options, ["CPUExecutionProvider"])
        except Exception as fault:  # ONNX Runtime's errors have no narrower base
            raise InputError(f"{model.source}: ONNX Runtime cannot load its graph: {fault}") from None

    @classmethod
    def load(cls, path: PathLike, threads: int = 0) -> Self:
        return cls(load_model(path), threads)

    def locate(self, csi: Csi) -> CsiFixes:
        """Locate complex CSI [sample, station, antenna, subcarrier]."""
        check_shape(np.shape(csi), self.site, "the CSI", self.model.source)
        if not np.iscomplexobj(csi):
            raise InputError("the CSI: it holds real numbers, and CSI is complex")
        count = len(csi)
        outputs = np.full((count, 3), np.nan), np.full((count, 3, 3), np.nan), np.full(count, np.nan)
        status = np.full(count, NO_SIGNAL)
        for batch in batches(self.site, count):
            part = csi[batch[0] : batch[-1] + 1]
            check_finite(part, "the CSI", batch[0])
            results = self._session.run(GRAPH_OUTPUTS, {GRAPH_INPUT: as_pairs(part)})
            finite = np.isfinite(np.column_stack([result.reshape(len(batch), -1) for result in results])).all(axis=1)
            audible = heard(part)
            status[batch[audible]] = np.where(finite[audible], OK, REJECTED)
            for output, result in zip(outputs, results, strict=True):
                output[batch[audible & finite]] = result[audible & finite]
        return CsiFixes(*outputs, status)
