"""The parts of a model file, made ready to run."""

from collections.abc import Callable

import numpy as np

from cellfix.csi.channels import Csi, as_pairs
from cellfix.csi.fixes import Estimates
from cellfix.csi.model import GRAPH_INPUT, GRAPH_OUTPUTS, Model
from cellfix.csi.networks import FINGERPRINTS, GUARD, MULTIPATH
from cellfix.errors import InputError

Estimator = Callable[[Csi], Estimates]


def load_estimator(model: Model, threads: int) -> Estimator:
    """The model's method; checked by its guard, or helped by its fingerprints, if it has those."""
    try:
        estimate = _method(model, model.description.network, threads)
        if GUARD in model.arrays:
            return _guarded(estimate, model)
        if FINGERPRINTS in model.arrays and model.description.network != FINGERPRINTS:
            backup = _method(model, FINGERPRINTS, threads)
            return lambda csi: estimate(csi).or_else(backup(csi))
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, IndexError) as fault:
        raise InputError(f"{model.source}: it is not a CSI model, or it is damaged: {fault}") from None
    return estimate


def _method(model: Model, name: str, threads: int) -> Estimator:
    if name == MULTIPATH:
        from cellfix.csi.multipath.estimator import Multipath

        return Multipath.from_arrays(model.description.site, model.arrays[name]).estimate
    if name == FINGERPRINTS:
        from cellfix.csi.fingerprints import Fingerprints

        return Fingerprints(**model.arrays[name]).estimate
    return _graph(model, threads)


def _graph(model: Model, threads: int) -> Estimator:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    try:
        session = onnxruntime.InferenceSession(model.graph, options, ["CPUExecutionProvider"])
    except Exception as fault:  # ONNX Runtime's errors have no narrower base
        raise InputError(f"{model.source}: ONNX Runtime cannot load its graph: {fault}") from None
    return lambda csi: Estimates(
        *(each.astype(float) for each in session.run(GRAPH_OUTPUTS[:2], {GRAPH_INPUT: as_pairs(csi)}))
    )


def _guarded(estimate: Estimator, model: Model) -> Estimator:
    from cellfix.csi.fingerprints import Fingerprints
    from cellfix.csi.prints import take_prints

    guard = Fingerprints(**model.arrays[GUARD])

    def checked(csi: Csi) -> Estimates:
        found = estimate(csi)
        found.position_m[guard.strangeness(take_prints(csi), found.position_m) > guard.farthest] = np.nan
        return found

    return checked
