"""Positions from CSI, with ONNX Runtime alone."""

from typing import Self

import numpy as np
import onnxruntime

from cellfix.csi.channels import Csi, as_pairs, batch_size, check_finite, check_shape, heard
from cellfix.csi.fixes import NO_SIGNAL, OK, REJECTED, CsiFixes
from cellfix.csi.model import GRAPH_INPUT, GRAPH_OUTPUTS, Model, load_model
from cellfix.errors import InputError
from cellfix.storage import PathLike

_STATUSES = np.array([NO_SIGNAL, REJECTED, OK])


class Locator:
    """A trained model, ready to locate. `threads` of 0 uses every core."""

    def __init__(self, model: Model, threads: int = 0) -> None:
        self.model, self.site = model, model.description.site
        self._batch = batch_size(self.site)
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
        values, audible = np.empty((len(csi), 13)), np.empty(len(csi), bool)
        for start in range(0, len(csi), self._batch):
            part, rows = csi[start : start + self._batch], slice(start, start + self._batch)
            check_finite(part, "the CSI", start)
            position_m, covariance_m2, radius_m = self._session.run(GRAPH_OUTPUTS, {GRAPH_INPUT: as_pairs(part)})
            values[rows, :3], values[rows, 3:12], values[rows, 12] = position_m, covariance_m2.reshape(-1, 9), radius_m
            audible[rows] = heard(part)
        fixed = audible & np.isfinite(values).all(axis=1)
        values[~fixed] = np.nan
        status = _STATUSES[audible.astype(int) + fixed]
        return CsiFixes(values[:, :3], values[:, 3:12].reshape(-1, 3, 3), values[:, 12], status)
