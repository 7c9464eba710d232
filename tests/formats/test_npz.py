import io
import zipfile

import numpy as np
import pytest
from model_views import assert_same

import jaxrl_vp as vp

ARRAYS = {"transitions": np.full((2, 3, 2), 0.5), "rewards": np.arange(6).reshape(2, 3)}


def saved(**arrays):
    np.savez(file := io.BytesIO(), **arrays)
    return file.getvalue()


def test_plain_arrays_are_those_of_from_arrays(read):
    arrays = ARRAYS | {
        "durations": np.full((2, 3), 2.0),
        "allowed": [[True, False, True]] * 2,
        "start": [0.25, 0.75],
        "state_labels": ["low", "high"],
    }
    assert_same(read("m.npz", saved(**arrays)), vp.Model.from_arrays(**arrays))


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"transitions": ARRAYS["transitions"]}, "lacks 'rewards'"),
        (ARRAYS | {"duration": np.ones((2, 3))}, "Did you mean 'durations'"),
        (ARRAYS | {"rewards": np.array([None])}, "'rewards' holds Python objects"),
        (ARRAYS | {"rewards": np.ones((2, 3), complex)}, "real numbers"),
        (ARRAYS | {"rewards": np.ones(5)}, "rewards must have shape"),
        ({"jaxrl_vp_model": 2}, "has format 2"),
        ({"jaxrl_vp_model": 1}, "lacks 'probability'"),
    ],
)
def test_faults_are_named(read, arrays, message):
    with pytest.raises(vp.ModelError, match=message):
        read("m.npz", saved(**arrays))


def test_no_array_is_passed_over(read):
    stored = {"jaxrl_vp_model": 1, **vp.problems.load("tijms").to_columns()}
    with pytest.raises(vp.ModelError, match="'durations' is no part of a saved model"):
        read("m.npz", saved(**stored, durations=[2.0]))
    with pytest.raises(vp.ModelError, match="observation_labels were given, but no observations"):
        read("m.npz", saved(**ARRAYS, observation_labels=["dark"]))
    with zipfile.ZipFile(file := io.BytesIO(saved(**ARRAYS)), "a") as archive:
        archive.writestr("rewards", archive.read("rewards.npy"))
    with pytest.raises(vp.ModelError, match="holds 'rewards' twice"):
        read("m.npz", file.getvalue())


def test_a_header_that_declares_a_huge_array_is_refused(read):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        header = {"descr": "|b1", "fortran_order": False, "shape": (10**9, 2, 10**9)}
        with archive.open("transitions.npy", "w") as member:
            np.lib.format.write_array_header_1_0(member, header)
    with pytest.raises(vp.ModelError, match="bytes are over the limit"):
        read("m.npz", file.getvalue())


def test_a_damaged_file_is_refused_or_reads_the_same(read, tmp_path):
    model = vp.problems.load("tijms")
    vp.write_model(model, tmp_path / "whole.npz")
    content = (tmp_path / "whole.npz").read_bytes()
    for k in range(0, len(content), 23):
        with pytest.raises(vp.ModelError):
            read("m.npz", content[:k])
        try:
            back = read("m.npz", content[:k] + bytes([content[k] ^ 0xFF]) + content[k + 1 :])
        except vp.ModelError:
            continue
        assert_same(back, model)
