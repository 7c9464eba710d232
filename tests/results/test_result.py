import dataclasses
import json

import h5py
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr
from toys import Corridor, PlainQ

import jaxrl_vp as vp
from jaxrl_vp.results import Described, descriptions, is_whole
from jaxrl_vp.results.names import class_named, name_of
from jaxrl_vp.results.storage.seals import seal

A1 = vp.learners.published.A1


def run(seeds=6, steps=40, learner=None):
    models = {name: vp.problems.load(name) for name in ("gosavi-smdp", "tijms")}
    return vp.sweep(models, learner or A1(), seeds, steps, grid={"discount": [0.5, 0.8]})


@pytest.fixture
def path(tmp_path):
    run().save(tmp_path / "run.nc")
    return tmp_path / "run.nc"


def test_a_result_reads_back_whole(path):
    result, loaded = run(), vp.load_result(path)
    xr.testing.assert_identical(loaded.final, result.final)
    xr.testing.assert_identical(loaded.trace, result.trace)
    for old, new in zip(result.cases(), loaded.cases(), strict=True):
        assert (new.coords, new.learner, new.objective) == (old.coords, old.learner, old.objective)
        np.testing.assert_equal(new.model.to_columns(), old.model.to_columns())
        assert tuple(new.final.action.values) == old.model.labels.actions


def test_plain_xarray_opens_it(path):
    with xr.open_dataset(path) as final, xr.open_dataset(path, group="trace") as trace:
        assert final.attrs["jaxrl_vp_format_version"] == 2
        assert {"root_seed", "device", "versions", "steps"} <= final.attrs.keys()
        assert json.loads(final.attrs["settings"])["points"][0]["coords"]["discount"] == 0.5
        xr.testing.assert_equal(trace.q.isel(step=-1, drop=True), final.q)


def test_a_users_classes_are_described_and_never_imported(tmp_path):
    vp.sweep(Corridor(), PlainQ(0.7), 2, 5).save(tmp_path / "run.nc")
    (case,) = vp.load_result(tmp_path / "run.nc").cases()
    assert (case.learner_name, case.objective, case.model) == ("PlainQ", vp.Discounted(0.7), None)
    assert not is_whole(case.learner)
    for name in (
        "subprocess:Popen",
        "jaxrl_vp:files.Path",
        "jaxrl_vp:learners.Gone",
        "jaxrl_vp:sweep",
    ):
        assert isinstance(descriptions.rebuild({"type": name, "fields": {}}), Described)


def test_ranges_of_seeds_merge_into_the_whole(path):
    merged = vp.merge([run(range(6, 9)), vp.load_result(path)])
    xr.testing.assert_identical(merged.trace, run(9).trace)
    xr.testing.assert_identical(merged.final, run(9).final)


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"seeds": range(5, 9)}, "seed 5 is in more than one"),
        ({"seeds": range(6, 9), "steps": 41}, r"steps \(40 against 41\)"),
        ({"seeds": range(6, 9), "learner": A1(fast=vp.schedules.Logarithmic(2.0))}, "fast scale"),
    ],
)
def test_other_experiments_and_repeated_seeds_do_not_merge(other, message):
    with pytest.raises(vp.InputError, match=message):
        vp.merge([run(), run(**other)])


def test_files_that_cannot_be_read_say_why(path, tmp_path):
    (tmp_path / "cut.nc").write_bytes(path.read_bytes()[:5000])
    xr.Dataset({"x": ("y", [1])}).to_netcdf(tmp_path / "foreign.nc", engine="h5netcdf")
    with h5py.File(path, "r+") as file:
        file.attrs["jaxrl_vp_format_version"] = 99
    with path.open("r+b") as file:
        seal(file)
    reasons = {"cut": "damaged", "foreign": "did not write", "run": "upgrade", "none": "no file"}
    for name, reason in reasons.items():
        with pytest.raises(vp.InputError, match=reason):
            vp.load_result(tmp_path / f"{name}.nc")


def test_functions_are_told_apart_by_their_wording():
    rules = [lambda n: 1 / (n + 1), lambda n: 1 / np.sqrt(n + 1), lambda n: 1 / (n - 1)]
    digests = [descriptions.describe(rule)["digest"] for rule in rules]
    assert len(set(digests)) == 3
    assert descriptions.describe(lambda k: 1 / (k + 1))["digest"] == digests[0]


def flips(data, count):
    """Yield the data with one byte changed: at both ends, and at random places between."""
    rng = np.random.default_rng(0)
    for place in [*range(8), *range(-90, 0, 4), *rng.integers(len(data), size=count)]:
        flipped = bytearray(data)
        flipped[place] ^= int(rng.integers(1, 256))
        yield flipped


@pytest.mark.parametrize("name", ["run.nc", "run.npz"])
def test_a_file_is_refused_whichever_byte_is_flipped(tmp_path, name):
    result = vp.sweep(vp.problems.load("tijms"), A1(), 2, 40, checkpoint=tmp_path / "run.npz")
    result.save(tmp_path / "run.nc")
    for flipped in flips((tmp_path / name).read_bytes(), 1000):
        (tmp_path / "flipped").write_bytes(flipped)
        with pytest.raises(vp.InputError, match="damaged"):
            vp.load_result(tmp_path / "flipped")


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float8_e4m3fn", "complex64"])
def test_unusual_types_resume_save_and_load(tmp_path, dtype):
    unit = 1j if dtype == "complex64" else 1

    @vp.pytree
    class Counting(PlainQ):
        def init(self, key, spec):
            return jnp.zeros(2, dtype)

        def update(self, count, transition):
            return count + unit

        def estimates(self, count, allowed):
            return {"count": count}

    for steps in 5, 10:
        result = vp.sweep(Corridor(), Counting(), 2, steps, checkpoint=tmp_path / "run.npz")
    result.save(tmp_path / "run.nc")
    for each in result, *map(vp.load_result, (tmp_path / "run.nc", tmp_path / "run.npz")):
        assert (each.final["count"] == 10 * unit).all()
        assert (each.trace["count"] == each.trace.step * unit).all()


@pytest.mark.parametrize("make", [jax.random.key, complex, jnp.bfloat16])
def test_keys_and_unusual_numbers_are_told_apart(make):
    one, same, other = (
        json.dumps(descriptions.describe(PlainQ(step_size=make(k)))) for k in (1, 1, 2)
    )
    assert one == same != other


def test_our_classes_are_stored_as_users_name_them():
    assert descriptions.describe(A1())["type"] == "jaxrl_vp:learners.published.A1"
    assert descriptions.describe(vp.Discounted(0.5))["type"] == "jaxrl_vp:Discounted"
    for home in vp.learners, vp.learners.published, vp.policies, vp.envs:
        for name in home.__all__:
            if dataclasses.is_dataclass(cls := getattr(home, name)):
                assert name_of(cls) == f"{home.__name__}.{name}".replace(".", ":", 1)
                assert class_named(name_of(cls)) is cls
