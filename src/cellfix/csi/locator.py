"""Positions from CSI, with ONNX Runtime alone."""

from typing import Self

import numpy as np
import onnxruntime

from cellfix.csi.channels import Csi, as_pairs, batches, check_finite, check_shape, heard
from cellfix.csi.fixes import NO_SIGNAL, OK, REJECTED, CsiFixes
from cellfix.csi.model import GRAPH_INPUT, GRAPH_OUTPUTS, Model, load_model
from cellfix.errors import InputError
from cellfix.storage import PathLike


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
