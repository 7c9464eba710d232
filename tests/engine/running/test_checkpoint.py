import random
import signal
import subprocess
import sys
import time

import numpy as np
import optax
import pytest
import xarray as xr
from toys import PlainQ, random_model

import jaxrl_vp as vp
from jaxrl_vp.engine.running import blocks
from jaxrl_vp.results.storage import archive
from jaxrl_vp.results.storage.seals import seal

A1 = vp.learners.published.A1
MODELS = {"vectorised": random_model(2, 2), "serial": random_model(40, 3)}
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


def assert_same(result, expected):
    xr.testing.assert_identical(result.final, expected.final)
    xr.testing.assert_identical(result.trace, expected.trace)


def steps_done(path):
    with np.load(path) as stored:
        return stored["done"].clip(0).sum()


@pytest.mark.parametrize("layout", ["cpu", "gpu"])
def test_ctrl_c_keeps_what_was_done_and_more_steps_extend_it(tmp_path, monkeypatch, layout):
    monkeypatch.setattr(blocks, "_CHUNK_SECONDS", 1e-9)
    path, reports = tmp_path / "run.npz", []
    problem = MODELS if layout == "cpu" else MODELS["vectorised"]
    options = {"seeds": 70, "grid": {"discount": [0.5, 0.8]}, "layout": layout}

    def interrupt(made, total):
        if made:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        vp.sweep(problem, A1(), steps=10**9, checkpoint=path, progress=interrupt, **options)
    saved = steps_done(path)
    with np.load(path) as stored:
        steps = int(stored["done"].max()) + 77
    vp.sweep(
        problem,
        A1(),
        steps=steps,
        checkpoint=path,
        progress=lambda *x: reports.append(x),
        **options,
    )
    assert reports[0][0] >= saved > 0
    extended = vp.sweep(problem, A1(), steps=steps + 999, checkpoint=path, **options)
    expected = vp.sweep(problem, A1(), steps=steps + 999, **options)
    if layout == "cpu":
        assert_same(extended, expected)
    else:  # its unrolled steps may round otherwise than its single ones
        xr.testing.assert_allclose(extended.trace.q, expected.trace.q, rtol=1e-4)


def test_a_finished_checkpoint_returns_its_result(tmp_path):
    first, again = (vp.sweep(MODELS, A1(), 5, 123, checkpoint=tmp_path / "c") for _ in range(2))
    assert_same(again, first)


SCRIPT = """
import sys
import jaxrl_vp as vp
from jaxrl_vp.engine.running import blocks, checkpoint
checkpoint.SAVE_SECONDS, blocks._CHUNK_SECONDS = float(sys.argv[2]), 1e-9
vp.sweep(vp.problems.load("gosavi-2"), vp.learners.published.A1(), 200, 10**9,
         checkpoint=sys.argv[1], progress=lambda made, total: print(made, flush=True))
"""


def run_until_signalled(path, save_seconds, number, delay):
    command = [sys.executable, "-c", SCRIPT, path, str(save_seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            reports = [int(process.stdout.readline()) for _ in range(3)]
            time.sleep(delay)
            process.send_signal(number)
            assert process.wait(60) == -number
        finally:
            process.kill()
    return reports[-1]


@posix_only
def test_a_sweep_killed_at_random_moments_equals_the_unbroken_one(tmp_path):
    path, rng, progress = tmp_path / "run.npz", random.Random(0), [0]
    for _ in range(2):
        run_until_signalled(path, 0, signal.SIGKILL, rng.uniform(0.1, 0.4))
        progress.append(steps_done(path))
    reported = run_until_signalled(path, 1e6, signal.SIGTERM, 0)  # only the signal makes it save
    assert 0 < progress[1] <= progress[2] < reported <= steps_done(path)

    with np.load(path) as stored:
        arguments = vp.problems.load("gosavi-2"), A1(), 200, int(stored["done"].max()) + 100
    assert_same(vp.sweep(*arguments, checkpoint=path), vp.sweep(*arguments))
    assert not list(tmp_path.glob(".*partial*"))


@pytest.fixture
def saved(tmp_path):
    arguments = {"problem": MODELS["vectorised"], "learner": A1(), "seeds": 500, "steps": 100}
    arguments["checkpoint"] = tmp_path / "run.npz"
    vp.sweep(**arguments | {"steps": 50})
    vp.sweep(**arguments)
    return arguments


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"learner": A1(discount=0.9)}, r"learner discount \(0.8 against 0.9\)"),
        ({"problem": random_model(2, 2, seed=1)}, r"grid problem \(its contents differ\)"),
        ({"seeds": 501}, "different experiment: seeds"),
        ({"root_seed": 1}, "different experiment: root seed"),
        ({"record": None}, "different experiment: record"),
        ({"record": [4]}, "did not record step 4"),
        ({"record": [0, 100]}, "recorded step 1, which this sweep would drop"),
        ({"steps": 99}, "has reached step 100"),
    ],
)
def test_another_experiment_is_refused_and_the_file_kept(saved, change, message):
    before = saved["checkpoint"].read_bytes()
    with pytest.raises(vp.CheckpointError, match=message):
        vp.sweep(**saved | change)
    assert saved["checkpoint"].read_bytes() == before


def test_an_optax_schedule_is_told_from_one_that_differs_only_late(tmp_path):
    def run(boundary):
        schedule = optax.piecewise_constant_schedule(0.1, {boundary: 0.5})
        vp.sweep(MODELS["vectorised"], PlainQ(step_size=schedule), 2, 9, checkpoint=tmp_path / "c")

    run(5000)
    run(5000)
    with pytest.raises(vp.CheckpointError, match="learner step_size"):
        run(6000)


def test_a_sweep_can_end_at_the_step_where_it_was_stopped(tmp_path):
    def interrupt(made, total):
        if made:
            raise KeyboardInterrupt

    arguments = {"problem": MODELS["vectorised"], "learner": A1(), "seeds": 1, "record": None}
    with pytest.raises(KeyboardInterrupt):
        vp.sweep(**arguments, steps=10**9, checkpoint=tmp_path / "c", progress=interrupt)
    arguments["steps"] = steps_done(tmp_path / "c")
    resumed = vp.sweep(**arguments, checkpoint=tmp_path / "c")
    xr.testing.assert_identical(resumed.final, vp.sweep(**arguments).final)


def test_another_reduction_is_refused(tmp_path):
    def run(reduce):
        record = vp.Record(reduce=reduce)
        vp.sweep(MODELS["vectorised"], A1(), 2, 9, record=record, checkpoint=tmp_path / "c")

    run(lambda estimates: {"x": estimates["q"]})
    with pytest.raises(vp.CheckpointError, match="different experiment"):
        run(lambda estimates: {"x": -estimates["q"]})


def test_edited_code_is_refused(tmp_path):
    def run(factor):
        @vp.pytree
        class Edited(PlainQ):
            def update(self, q, transition):
                return factor * PlainQ.update(self, q, transition)

        vp.sweep(MODELS["vectorised"], Edited(), 2, 9, checkpoint=tmp_path / "c")

    run(1.0)
    with pytest.raises(vp.CheckpointError, match="code of the learner"):
        run(0.99)


@pytest.mark.parametrize(
    "damage", [lambda x: x[:-999], lambda x: x[:9999] + b"??" + x[10001:], lambda x: b""]
)
def test_a_damaged_checkpoint_points_to_the_save_before_it(saved, damage):
    path = saved["checkpoint"]
    path.write_bytes(damaged := damage(path.read_bytes()))
    with pytest.raises(vp.CheckpointError, match=r"damaged.*run\.npz\.previous"):
        vp.sweep(**saved)
    assert path.read_bytes() == damaged
    path.with_name("run.npz.previous").replace(path)
    assert steps_done(path) == 500 * 50
    assert_same(vp.sweep(**saved), vp.sweep(**saved | {"checkpoint": None}))


@posix_only
def test_a_full_disk_leaves_the_last_good_state(saved, tmp_path):
    import resource

    before, limits = saved["checkpoint"].read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, limits[1]))
    try:
        with pytest.raises(vp.CheckpointError, match=r"cannot write.*too large.*intact"):
            vp.sweep(**saved | {"steps": 200})
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert saved["checkpoint"].read_bytes() == before
    assert sorted(each.name for each in tmp_path.iterdir()) == ["run.npz", "run.npz.previous"]


def test_a_second_sweep_on_a_checkpoint_is_refused(saved, tmp_path):
    refused = []

    def start_another(made, total):
        with pytest.raises(vp.CheckpointError, match="another sweep is running"):
            vp.sweep(**saved)
        refused.append(made)

    vp.sweep(**saved, progress=start_another)
    assert refused
    assert vp.sweep(**saved).steps == 100
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("grid", [{"discount": [0.5, 0.8]}, [{"discount": 0.5}, {}], None])
def test_a_checkpoint_opens_as_its_result(tmp_path, grid):
    result = vp.sweep(MODELS, A1(), range(3, 9, 2), 20, grid=grid, checkpoint=tmp_path / "c")
    loaded = vp.load_result(tmp_path / "c")
    assert_same(loaded, result)
    assert (loaded.shapes, loaded.code) == (result.shapes, result.code)
    assert [x.description() for x in loaded.points] == [x.description() for x in result.points]


@pytest.mark.parametrize(
    ("done", "cases", "seeds"),
    [
        ([[20, 20, 7], [20, 20, -1], [3, -1, -1], [-1, -1, -1]], [0, 1], [0, 1]),
        ([[20, 20, 20], [20, 20, 20], [20, 20, 20], [20, -1, -1]], [0, 1, 2], [0, 1, 2]),
    ],
)
def test_an_unfinished_checkpoint_opens_as_the_part_at_one_step(tmp_path, done, cases, seeds):
    path = tmp_path / "c"
    whole = vp.sweep(MODELS, A1(), 3, 20, grid={"discount": [0.5, 0.8]}, checkpoint=path)
    stored = archive.read(path)
    stored.arrays["done"][...] = done
    with path.open("w+b") as file:
        archive.write(file, stored)
        seal(file)
    for case, part in zip(cases, vp.load_result(path).cases(), strict=True):
        expected = whole.cases()[case]
        assert part.coords.items() >= expected.coords.items()
        np.testing.assert_array_equal(part.trace.q, expected.trace.q.sel(seed=seeds))
