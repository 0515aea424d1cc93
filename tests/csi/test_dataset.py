from dataclasses import replace

import h5py
import numpy as np
import pytest

from cellfix.csi.channels import batches
from cellfix.csi.dataset import Samples, open_dataset, write_csi, write_paths
from cellfix.csi.splits import split
from cellfix.errors import InputError

ALL = np.arange(100)


@pytest.fixture
def stored(tmp_path, free_space):
    data = free_space(100)
    halves = [data.channels.select(ALL < 30), data.channels.select(ALL >= 30)]
    write_paths(tmp_path / "data", data.site, data.samples, lambda: halves)
    return tmp_path / "data"


def test_paths_and_measured_csi_come_back_as_written(stored, free_space):
    data = free_space(100)
    samples = Samples(data.position_m, 1.7e9 + ALL / 8, np.array(["é", "=b"] * 50, object))
    write_csi(stored.with_name("measured"), data.site, samples, 100, map(data.csi, batches(data.site, 100)))
    traced, measured = open_dataset(stored), open_dataset(stored.with_name("measured"))
    assert (traced.traced, measured.traced, traced.site) == (True, False, data.site)
    for back in (traced, measured):
        np.testing.assert_array_equal(back.csi(ALL[::-3]), data.csi(ALL[::-3]))
    np.testing.assert_equal(vars(measured.samples), vars(samples))


def test_a_newer_inconsistent_or_cut_file_is_refused(stored):
    with h5py.File(stored, "r+") as file:
        file["paths/count"][5] = 9
    with pytest.raises(InputError, match=r"damaged.*paths/gain"):
        open_dataset(stored)
    with h5py.File(stored, "r+") as file:
        file.attrs["version"] = 4
    with pytest.raises(InputError, match="version 4; upgrade"):
        open_dataset(stored)
    stored.write_bytes(stored.read_bytes()[:-100])
    with pytest.raises(InputError, match="cut short"):
        open_dataset(stored)


def test_damage_anywhere_is_refused_or_changes_nothing(stored):
    clean, expected, refused = stored.read_bytes(), open_dataset(stored).csi(ALL), 0
    for start in range(0, len(clean), len(clean) // 20):
        (damaged := stored.with_name(f"damaged-{start}")).write_bytes(clean[:start] + bytes(64) + clean[start + 64 :])
        try:
            np.testing.assert_array_equal(open_dataset(damaged).csi(ALL), expected)
        except InputError:
            refused += 1
    assert refused >= 12


@pytest.mark.parametrize("how", ["auto", "random", "time", "route"])
def test_splits_divide_the_samples_without_a_leak(free_space, how):
    data, rng = free_space(300), np.random.default_rng(0)
    samples = Samples(data.position_m, rng.permutation(300) * 1.0, route=rng.choice(list("abcdefghij"), 300))
    training, validation = split(replace(data, samples=samples), how, seed=1)
    assert sorted([*training, *validation]) == list(range(300))
    assert 45 <= len(validation) < 90
    assert (samples.time_s[training].max() < samples.time_s[validation].min()) == (how == "time")
    if how == "auto":
        assert np.histogram(samples.time_s[validation], 10, (0, 300))[0].min() >= 4
    assert set(samples.route[training]).isdisjoint(samples.route[validation]) == (how == "route")


def test_a_recording_without_times_is_split_by_its_order(free_space):
    data = free_space(100)
    assert sorted(split(replace(data, channels=data.csi(ALL)), "time", 0)[1]) == list(range(80, 100))
    assert sorted(split(replace(data, channels=data.csi(ALL)), "auto", 0)[1]) == list(range(2, 100, 5))
    with pytest.raises(InputError, match="route or device column"):
        split(data, "route", 0)
    with pytest.raises(InputError, match="needs 40"):
        split(free_space(39), "auto", 0)
