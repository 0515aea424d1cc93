import h5py
import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st

from cellfix.errors import InputError
from cellfix.formats.csi.arrays import CsiArray

NAMES = ["sample", "station", "antenna", "subcarrier"]
AXES = ",".join(NAMES)
CSI = np.random.default_rng(0).normal(size=(6, 2, 3, 10)).astype(np.float32).view(np.complex64)


def save(path, array):
    if path.suffix == ".npy":
        np.save(path, array)
    elif path.suffix == ".npz":
        np.savez_compressed(path, H=array, other=np.zeros(2))
    elif path.suffix == ".mat":
        scipy.io.savemat(path, {"H": array, "other": np.zeros(2)})
    else:
        with h5py.File(path, "w") as file:
            file["H"], file["group/other"] = array, np.zeros(2)
    return path


@given(st.permutations(range(6)), st.sampled_from([".npy", ".npz", ".mat", ".h5"]))
def test_any_order_of_axes_in_any_container(tmp_path_factory, order, suffix):
    stored = np.stack([CSI.real, CSI.imag], axis=-1)[..., None].transpose(order)
    axes = ", ".join([*NAMES, "complex", "1"][axis] for axis in order)
    array = CsiArray(save(tmp_path_factory.mktemp("csi") / f"csi{suffix}", stored), axes, "H")
    assert array.shape == CSI.shape
    np.testing.assert_array_equal(array.csi(np.arange(2, 5)), CSI[2:5])


def test_mat_7_3_is_declared_in_matlabs_order(tmp_path):
    with h5py.File(tmp_path / "csi.mat", "w", userblock_size=512) as file:
        file["H"] = np.rec.fromarrays([CSI.real.T, CSI.imag.T], names="real,imag")
        file["H"].attrs["MATLAB_class"] = np.bytes_("single")
    np.testing.assert_array_equal(CsiArray(tmp_path / "csi.mat", AXES).csi(np.arange(6)), CSI)


def test_fft_order_and_axes_left_out(tmp_path):
    array = CsiArray(save(tmp_path / "csi.npy", CSI[:, 0][..., [2, 3, 4, 0, 1]]), "sample,antenna,fft_subcarrier")
    np.testing.assert_array_equal(array.csi(np.arange(6)), CSI[:, :1])


@pytest.mark.parametrize(
    ("array", "axes", "cause"),
    [
        (CSI, "sample,station,antenna", "--axes names 3"),
        (CSI, "sample,station,antenna,tone", "'tone' is not one of"),
        (CSI, "sample,station,subcarrier,fft_subcarrier", "named twice"),
        (CSI, "sample,1,antenna,subcarrier", "'1' has length 2"),
        (CSI, "sample,complex,antenna,subcarrier", "complex already"),
        (CSI[:0], AXES, "'sample' has length 0"),
        (CSI.real, AXES, "values are real"),
        (CSI.astype(str), AXES, "not signed or complex numbers"),
        (CSI.astype(object), AXES, "cannot read"),  # a pickle, which is never loaded
        (CSI.astype(complex) * 1e300, AXES, "infinity at sample 0"),
    ],
)
def test_bad_arrays_name_the_cause(tmp_path, array, axes, cause):
    with pytest.raises(InputError, match=cause):
        CsiArray(save(tmp_path / "csi.npy", array), axes).csi(np.arange(1))


@pytest.mark.parametrize("suffix", [".npy", ".npz", ".mat", ".h5"])
def test_cut_files_and_unnamed_arrays_are_refused(tmp_path, suffix):
    whole = (path := save(tmp_path / f"csi{suffix}", CSI)).read_bytes()
    if suffix != ".npy":
        with pytest.raises(InputError, match=r"--variable: H, .*other"):
            CsiArray(path, AXES)
    for length in (0, 5, 60, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=path.name):
            CsiArray(path, AXES, "H").csi(np.arange(6))
