"""Positions from CSI, with no PyTorch."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Self

import joblib
import numpy as np

from cellfix.csi.causes import cause_of_rejection, changed_delays
from cellfix.csi.channels import Csi, batch_size, check_finite, check_shape, heard
from cellfix.csi.fixes import NO_SIGNAL, OK, REJECTED, CsiFixes, Estimates
from cellfix.csi.methods import load_estimator
from cellfix.csi.model import Model, Usual, load_model
from cellfix.csi.prints import holds_a_path
from cellfix.csi.timing import can_time, first_paths
from cellfix.csi.watch import FEWEST_SAMPLES, RETIMINGS, Watch
from cellfix.errors import InputError
from cellfix.site.frame import Floats
from cellfix.storage import PathLike

_BLOCK_SAMPLES, _BLOCK_BATCHES = 300, 8  # the most that are judged together
_SHARE = 8  # the fewest samples worth a thread
_CACHED_SAMPLES = 32  # of a method that is no network, whose arrays then stay in the processor's cache
_OUTCOMES = np.array(
    [
        (OK, ""),
        (OK, "radius widened: delays are not as in training"),
        (NO_SIGNAL, "every link is zero"),
        (REJECTED, "only noise"),
        (REJECTED, "fits no place on this site"),
        (REJECTED, "most samples around it fit no place"),
    ]
)
_FIXED, _WIDENED, _SILENT, _NOISE, _MISFIT, _DISTRUSTED = range(len(_OUTCOMES))


class _Begun(NamedTuple):
    """A block whose estimates are under way."""

    csi: Csi
    correction_m: Floats  # of the stations' delays, when it began
    corrected: Csi
    parts: Iterator[Estimates]


class Locator:
    """A trained model, ready to locate. `threads` of 0 uses every core."""

    def __init__(self, model: Model, threads: int = 0) -> None:
        self.model, self.site = model, model.description.site
        self._batch, self._method = batch_size(self.site), load_estimator(model, 1)
        self._threads = threads or joblib.cpu_count()  # each takes whole batches, whose layers are too small to share
        self.block = min(_BLOCK_SAMPLES, _BLOCK_BATCHES * self._batch)
        self._pool = ThreadPoolExecutor(self._threads)
        plain = (0.0,) * len(self.site.stations)
        # Unless it was measured, a coarser network's own bias would pass for a changed cable.
        unbiased = model.description.traced and model.description.network == "geometric"
        usual = model.description.usual or (Usual(late_m=plain, level_db=plain) if unbiased else None)
        self._usual = usual if can_time(self.site) else None

    @classmethod
    def load(cls, path: PathLike, threads: int = 0) -> Self:
        return cls(load_model(path), threads)

    def warm_up(self) -> None:
        """Load or compile the code now, so that the first samples of a stream need not wait for it."""
        self._estimate(silence := np.zeros((1, *self.site.csi_shape), np.complex64))
        if self._usual is not None:
            first_paths(self.site, silence, np.zeros((1, 3)))

    def watch(self) -> Watch:
        """The state to pass to each call, when one recording is located in several."""
        return Watch(self.site, self._usual, wary=bool(self.model.graph))

    def locate(self, csi: Csi, watch: Watch | None = None) -> CsiFixes:
        """Locate complex CSI [sample, station, antenna, subcarrier]."""
        check_shape(np.shape(csi), self.site, "the CSI", self.model.source)
        if not np.iscomplexobj(csi):
            raise InputError("the CSI: it holds real numbers, and CSI is complex")
        watch = watch or (self.watch() if len(csi) >= FEWEST_SAMPLES else Watch(self.site, None))

        def blocks() -> Iterator[Csi]:
            for start in range(0, len(csi), self.block):
                block = np.ascontiguousarray(csi[start : start + self.block], np.complex64)
                check_finite(block, "the CSI", start)
                yield block

        parts = list(self.locate_blocks(blocks(), watch))
        return CsiFixes.join(parts or [_fixes(Estimates(np.empty((0, 3)), np.empty((0, 3, 3))), np.empty(0, int))])

    def locate_blocks(self, blocks: Iterable[Csi], watch: Watch) -> Iterator[CsiFixes]:
        """The fixes of each block of checked CSI. The next is estimated while one is read or judged."""
        waiting = None
        for csi in blocks:
            begun = self._begin(csi, watch)
            if waiting:
                yield self._finish(waiting, watch)
            waiting = begun
        if waiting:
            yield self._finish(waiting, watch)

    def findings(self, watch: Watch) -> list[str]:
        """What seems to be wrong with the CSI that the watch has seen."""
        found = changed_delays(watch)
        if watch.refused:
            cause = cause_of_rejection(
                np.array(watch.refused), self._estimate, self.model.description.scaling.amplitude
            )
            found.append(f"a run of samples was rejected, most likely because {cause}")
        return found

    def _estimates(self, csi: Csi) -> Iterator[Estimates]:
        most = self._batch if self.model.graph else min(self._batch, _CACHED_SAMPLES)
        size = min(most, max(-(-len(csi) // self._threads), _SHARE))
        parts = [csi[start : start + size] for start in range(0, len(csi), size)]
        return (self._pool.map if self._threads > 1 and len(parts) > 1 else map)(self._method, parts)

    def _estimate(self, csi: Csi) -> Estimates:
        return Estimates.join(list(self._estimates(csi)))

    def _begin(self, csi: Csi, watch: Watch) -> _Begun:
        corrected = watch.corrected(csi)
        return _Begun(csi, watch.correction_m.copy(), corrected, self._estimates(corrected))

    def _finish(self, begun: _Begun, watch: Watch) -> CsiFixes:
        csi, audible = begun.csi, heard(begun.csi)
        watch.review()
        for attempt in range(RETIMINGS + 1):
            if attempt or (begun.correction_m != watch.correction_m).any():
                begun = self._begin(csi, watch)
            found = Estimates.join(list(begun.parts))
            if 2 * found.fixed.sum() >= audible.sum():
                watch.note(begun.corrected, found)
            # A few samples are answered at once. What they show is for the next.
            if len(csi) < FEWEST_SAMPLES or not watch.review():
                break
        outcome = np.where(audible, np.where(found.fixed, _WIDENED if watch.doubt_m else _FIXED, _MISFIT), _SILENT)
        if len(misfits := np.flatnonzero(outcome == _MISFIT)):
            outcome[misfits[~holds_a_path(csi[misfits])]] = _NOISE
        # A device that has gone quiet says nothing against the others' samples.
        if watch.distrusts(found.fixed[audible & (outcome != _NOISE)]):
            outcome[outcome <= _WIDENED] = _DISTRUSTED
        if (outcome == _DISTRUSTED).any() or len(misfits) >= max(FEWEST_SAMPLES, len(csi) / 2):
            watch.refused.extend(csi[np.flatnonzero(outcome >= _NOISE)[: watch.refused.maxlen]])
        return _fixes(found._replace(covariance_m2=found.covariance_m2 + watch.doubt_m**2 * np.eye(3)), outcome)


def _fixes(found: Estimates, outcome: np.ndarray) -> CsiFixes:
    for values in found:
        values[outcome > _WIDENED] = np.nan
    return CsiFixes(*found, found.radius95_m, *_OUTCOMES[outcome].T)
