"""Sizes: what is too large is refused before the work, and the default record stays small."""

import itertools

import pytest
import xarray as xr
from toys import PlainQ, random_model

import jaxrl_vp as vp
from jaxrl_vp.engine.running import devices

SMALL, LARGE = random_model(2, 2), random_model(60, 10)
THOUSAND = [k / 1000 for k in range(1000)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": dict.fromkeys(["discount", "a", "b"], THOUSAND)}, "at least 1,000,000,000"),
        ({"grid": {"step_size": range(10**9)}}, "100,000 points"),
        ({"grid": itertools.repeat({})}, "100,000 points"),
        ({"seeds": 10**15}, "ranges of seeds"),
        ({"seeds": range(2**63)}, "seeds"),
        ({"steps": 10**9, "record": range(10**9)}, "1,000,000 steps"),
        ({"steps": 10**9, "record": vp.Record(every=1)}, "Record less"),
        ({"threads": 10**9}, "threads must be at most"),
    ],
)
def test_a_size_past_a_limit_is_refused(options, message):
    with pytest.raises(vp.InputError, match=message):
        vp.sweep(SMALL, PlainQ(), **options)


@pytest.mark.parametrize(
    ("line", "file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_a_jobs_own_memory_limit_counts(tmp_path, monkeypatch, line, file):
    (tmp_path / "own").write_text(f"3:cpu:/\n{line}\n")
    (tmp_path / "memory.max").write_text("max\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("1000000\n")
    monkeypatch.setattr(devices, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(devices, "_CGROUPS", tmp_path)
    with pytest.raises(vp.InputError, match=r"0\.0 GB can be used"):
        vp.sweep(SMALL, PlainQ(), 10_000, 10)


def recorded(model, steps=3500, **options):
    return vp.sweep(model, PlainQ(), 2, steps, **options).trace.step.values.tolist()


def test_only_the_default_record_of_large_tables_is_thinned():
    assert recorded(LARGE) == [0, 1000, 3000, 3500]
    assert recorded(SMALL) == recorded(LARGE, record=vp.Record()) == vp.Record().at(3500).tolist()


def test_a_thinned_record_extends_and_merges(tmp_path):
    vp.sweep(LARGE, PlainQ(), 2, 1200, checkpoint=tmp_path / "c")
    extended = vp.sweep(LARGE, PlainQ(), 2, 3500, checkpoint=tmp_path / "c")
    merged = vp.merge([extended, vp.sweep(LARGE, PlainQ(), range(2, 50), 3500)])
    xr.testing.assert_identical(merged.trace, vp.sweep(LARGE, PlainQ(), 50, 3500).trace)


def test_the_default_does_not_thin_what_a_checkpoint_has_recorded(tmp_path):
    recorded(LARGE, 20, record=vp.Record(), checkpoint=tmp_path / "c")
    assert recorded(LARGE, checkpoint=tmp_path / "c") == vp.Record().at(3500).tolist()
