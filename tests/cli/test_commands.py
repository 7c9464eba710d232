import json
import sys
from pathlib import Path

import pytest
import xarray as xr

import jaxrl_vp as vp
from jaxrl_vp.cli import main, values


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder. Return its standard output and standard error."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed

    return run


@pytest.fixture
def no_figures(monkeypatch):
    monkeypatch.setattr("jaxrl_vp.analysis.reports.gallery.gallery", lambda comparison: [])


@pytest.mark.parametrize("name", ["Adaptive", "Polynomial", "Logarithmic"])
def test_a_schedule_can_be_set(name):
    assert values.settings([f"fast={name}(0.5)"]) == {"fast": getattr(vp.schedules, name)(0.5)}


def test_the_main_job(command):
    out, err = command(
        "run gosavi-2 variance-penalized-q --set penalty=0.15 --seeds 16 --steps 20000"
    )
    assert all(exact in out for exact in ("8.625", "31.2844", "3.93234"))
    assert err.count("100% of") == 1
    (folder,) = Path("runs").iterdir()
    assert vp.load_result(folder / "result.nc").points[0].objective == vp.MeanVariance(0.15)
    assert "data:image/png" in (folder / "report.html").read_text()
    assert list(folder.glob("figures/*.pdf"))


def test_a_run_with_no_learner_says_which_it_picked(command, no_figures):
    _, err = command("run load-unload --seeds 2 --steps 100 --record none")
    assert "Using the learner olpomdp, since the state is only partly observed" in err
    assert len(list(Path("runs").glob("*olpomdp*/result.nc"))) == 1


def test_a_horizon_adds_the_distribution_of_the_total(command):
    out, _ = command("solve gosavi-2 --penalty 0.15 --horizon 10 --target 50 --json --out here")
    assert json.loads(out)["totals"]["chance"][1] == 0  # that policy never pays less than 5
    assert {"totals.csv", "totals.png"} <= {path.name for path in Path("here").rglob("*")}
    assert "give --horizon" in command("solve gosavi-2 --target 50", status=2).err


@pytest.mark.usefixtures("no_figures")
def test_no_run_is_written_over(command):
    line = "run gosavi-1 published-a1 --seeds 4 --steps 50"
    command(line)
    command(line)
    assert len(list(Path().glob("runs/*/result.nc"))) == 2

    command(f"{line} --out a")
    before = Path("a/result.nc").read_bytes()
    assert "different experiment" in command(f"{line} --out a --set discount=0.5", 2).err
    command(f"{line}0 --out a")
    assert Path("a/result-50-steps.nc").read_bytes() == before
    assert vp.load_result("a/result.nc").steps == 500
    Path("a/checkpoint.npz").unlink()
    assert "earlier run" in command(f"{line} --out a", 2).err


@pytest.mark.usefixtures("no_figures")
def test_a_job_array_is_merged_and_reported(command):
    for seeds, out in (("0:3", "a"), ("3:5", "b"), ("5", "whole")):
        command(f"run gosavi-1 published-a1 --seeds {seeds} --steps 50 --out {out}")
    command("merge a b/result.nc --out merged.nc")
    whole = vp.load_result("whole/result.nc")
    xr.testing.assert_identical(vp.load_result("merged.nc").trace, whole.trace)
    assert "exists already" in command("merge a b --out merged.nc", 2).err

    page = Path("whole/report.html").read_bytes()
    compared = json.loads(command("report merged.nc whole --json --out whole").out)
    assert (compared["baseline"], len(compared["points"])) == ("merged", 2)
    assert Path("whole/report.html").read_bytes() == page
    assert Path("whole/report-1/report.html").exists()


@pytest.mark.usefixtures("no_figures")
def test_a_refused_checkpoint_is_reported_as_it_stands(command):
    line = "run gosavi-1 published-a1 --seeds 3 --steps 50 --out a"
    finished = json.loads(command(f"{line} --json").out)
    assert not Path("a/checkpoint.npz.previous").exists()
    assert "`jaxrl-vp report` opens it" in command(f"{line} --set discount=0.5", 2).err
    so_far = json.loads(command("report a/checkpoint.npz --json").out)
    assert so_far["points"] == finished["points"]


def test_a_huge_grid_of_problems_is_refused_before_any_is_built(command):
    thousand = ",".join(map(str, range(1, 1001)))
    grids = " ".join(f"--grid env.{name}={thousand}" for name in ("seed", "states", "actions"))
    assert "100,000 points" in command(f"run garnet q-learning {grids}", 2).err


@pytest.mark.usefixtures("no_figures")
def test_grids_reach_the_learner_and_the_problem(command):
    grids = "--grid discount=0.5,0.8 --grid env.seed=1,2 --set env.states=5"
    command(f"run garnet published-a1 {grids} --seeds 2 --steps 9 --record none --out a")
    result = vp.load_result("a/result.nc")
    assert result.final.model.values.tolist() == ["seed=1", "seed=2"]
    assert result.final.q.shape[:4] == (2, 2, 2, 5)


@pytest.mark.usefixtures("no_figures")
def test_a_users_own_environment_and_learner(command):
    line = "run toys:Corridor toys:PlainQ --set env.pay=3 --set discount=0 --seeds 2 --steps 500"
    command(f"{line} --out a")
    assert vp.load_result("a/result.nc").final.q.max() == pytest.approx(1, abs=0.01)


def test_a_file_is_imported_by_its_path_whatever_its_name(command):
    Path("queue.py").write_text("import jaxrl_vp as vp\nmodel = vp.problems.load('gosavi-2')\n")
    assert "11.04" in command("solve queue.py:model").out


def test_solve_gives_the_python_answer(command):
    expected = vp.exact.solve(vp.problems.load("gosavi-2"), penalty=0.15)
    assert json.loads(command("solve gosavi-2 --penalty 0.15 --json").out) == expected.to_dict()
    assert not Path("runs").exists()
    assert "3.932344" in command("solve gosavi-2 --penalty 0.15").out
    assert "8.625" in command("solve gosavi-2 --max-loss 2.5 --deterministic").out
    assert "59.969" in command("solve gosavi-2 --max-loss 2").out
    assert "total var" in command("solve gosavi-2 --frontier --out f").out
    assert Path("f/frontier.png").exists()


def test_solve_writes_a_page_in_which_labels_stay_text(command):
    rows = "<b>$x$,=run,=1+1,1,3", "=1+1,=run,<b>$x$,1,1"
    Path("m.csv").write_text("\n".join(["state,action,next_state,probability,reward", *rows]))
    assert "m-solution-1" in command("solve m.csv").err
    page = Path("runs/m-solution-1/report.html").read_text("utf-8")
    assert "&lt;b&gt;$x$" in page and "<b>" not in page and "data:image/png" in page
    for name in "solution.csv", "tables/policy.csv":
        assert "'=1+1,'=run,0.5" in Path("runs/m-solution-1", name).read_text("utf-8-sig")


def test_solve_still_answers_where_it_cannot_write(command):
    Path("runs").touch()
    out, err = command("solve gosavi-2")
    assert "11.04" in out and "No report was written" in err


def test_solve_gives_an_episodes_total_and_says_if_a_restarted_optimum_never_ends(command):
    Path("errand.csv").write_text(
        "state,action,next_state,probability,cost,terminated,start_probability\n"
        "home,wait,home,1,1,false,1\nhome,walk,road,1,2,false,1\nroad,walk,shop,1,2,true,0\n"
    )
    assert "--discount 1" in command("solve errand.csv").out
    assert "start cost 4" in command("solve errand.csv --discount 1").out
    assert "never finishes an episode" in command("solve errand.csv --restart").out
    assert "unbounded" in command("solve gosavi-2 --discount 1", 2).err


def test_solve_reads_a_file_and_names_options_not_python(command):
    Path("job.csv").write_text("state,action,next_state,probability,reward\nnew,work,done,1,4\n")
    assert "--terminal" in command("solve job.csv", 2).err
    assert "--restart" in command("solve job.csv --terminal done").out
    assert json.loads(command("solve job.csv --terminal done --restart --json").out)["mean"] > 0


@pytest.mark.usefixtures("no_figures")
def test_a_files_other_columns_are_mapped_or_set_aside(command):
    rows = "state,action,next_state,probability,cost,t[h],id\nup,run,up,1,6,4,17\n"
    Path("m.csv").write_text(rows)
    advice = command("solve m.csv", 2).err
    assert "--column 't[h]=NAME'" in advice
    assert "--ignore 't[h]' --ignore 'id'" in advice
    out, err = command("solve m.csv --column t[h]=duration --ignore id")
    assert "1.5" in out
    assert "Left out: column 'id'" in err
    command("run m.csv relaxed-smart --column t[h]=duration --ignore id --seeds 2 --steps 9")

    Path("m.csv").write_text(rows + "up,Run,up,1,1,1,18\n")
    assert "--distinct 'Run'" in command("solve m.csv --ignore t[h] --ignore id", 2).err
    command("solve m.csv --ignore t[h] --ignore id --distinct Run")


def test_a_column_becomes_a_measure(command):
    Path("m.csv").write_text("state,action,next_state,probability,cost,lost\nup,run,up,1,6,4\n")
    assert "--column 'lost=measure'" in command("solve m.csv", 2).err
    answer = json.loads(command("solve m.csv --column lost=measure --json").out)
    assert answer["measures"] == {"lost": 4}


def test_solve_takes_limits(command):
    rows = "state,action,next_state,probability,reward,on-call\nup,a,up,1,6,4\nup,b,up,1,2,0\n"
    Path("m.csv").write_text(rows)
    line = "solve m.csv --column on-call=measure --at-most on-call=1"
    answer = json.loads(command(f"{line} --at-least variance=1 --json").out)
    assert (answer["mean"], answer["prices"]["on-call"]) == pytest.approx((3, 1))
    command(f"{line} --out a")
    assert "up,a,0.25" in Path("a/solution.csv").read_text("utf-8")


def test_list(command):
    assert all(name in command("list").out for name in ("gosavi-smdp", "published-b1"))
    assert "env.successors=" in command("list garnet").out
    assert "trace_decay=0.95" in command("list olpomdp").out
    assert "jaxrl-vp reproduce q-values" in command("list q-values").out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("solve gosavi2", "Did you mean 'gosavi-2'"),
        ("list q-value", "Did you mean 'q-values'"),
        ("solve missing.csv", "no such file"),
        ("solve gosavi-2 --penalty -1", "penalty must be at least 0"),
        ("solve gosavi-2 --discount 1", "below 1"),
        ("solve gosavi-2 --discount 0.5 --frontier", "give one"),
        ("solve gosavi-2 --at-most variance=10", "can be met is variance at most 30.14205"),
        ("solve gosavi-2 --at-most lost=1", "--column 'TITLE=measure'"),
        ("solve gosavi-2 --at-least variance", "--at-least takes NAME=VALUE"),
        ("solve gosavi-2 --at-most variance=1,000", "no separator of thousands"),
        ("solve gosavi-2 --at-most variance=100 --frontier", "give one"),
        ("solve load-unload", "--fully-observed"),
        ("solve gosavi-2 --ignore id", "--ignore is for reading a file"),
        ("solve m.csv --column days", "--column takes TITLE=NAME"),
        ("run gosavi-2 olpomdp --grid penalty=1,000", "no separator of thousands"),
        ("solve puck", "no finite model"),
        ("run gosavi-2 olpomd", "Did you mean 'olpomdp'"),
        ("run gosavi-2 olpomdp --set penalti=1", "Did you mean 'penalty'"),
        ("run gosavi-2 olpomdp --set penalty", "name=value"),
        ("run gosavi-2 olpomdp --set penalty=nan", "penalty must be finite"),
        ("run gosavi-2 olpomdp --set penalty=0,15", "penalty must be a number"),
        ("run gosavi-2 olpomdp --set policy=Softmx()", "Did you mean 'Softmax'"),
        ("run gosavi-2 olpomdp --seeds many", "--seeds takes"),
        ("run gosavi-2 absent:Learner", "cannot import absent"),
        ("run gosavi-2 absent.py:Learner", "cannot import absent.py"),
        ("run gosavi-2 toys:random_model", "without arguments"),
        ("run gosavi-2 rvi-q --set exploration=0.1", "must be like Boltzmann"),
        ("run puck published-a1", "needs discrete"),
        ("report missing.nc", "no file"),
        ("reproduce tabel", "unknown study"),
        ("list nothing", "unknown problem, learner or study"),
    ],
)
def test_a_mistake_is_one_message_and_leaves_nothing(command, line, message):
    out, err = command(line, 2)
    assert message in err
    assert (out, err.count("\n")) == ("", 1)
    assert not list(Path().glob("*/*"))


def test_values_are_parsed_and_never_run():
    assert values.settings(["a-b=1e-3", "c=None", "fast.clock=visits", "d=EpsilonGreedy(0.5)"]) == {
        "a_b": 0.001,
        "c": None,
        "fast.clock": "visits",
        "d": vp.policies.EpsilonGreedy(0.5),
    }
    assert values.grid(["a=-1,none", "b=(8,8),(4,)"]) == {"a": [-1, None], "b": [(8, 8), (4,)]}
    with pytest.raises(vp.InputError, match="unknown schedule, policy or objective"):
        values.settings(["a=print(1)"])


@pytest.mark.parametrize(
    ("options", "score"),
    [
        ("--risk MeanCVaR(tail=0.25,weight=0.5)", 8.02),
        ("--risk mean-cvar", 5),
        ("--risk Downside(6,power=1) --penalty 0", 11.04),
        ("--risk MeanVariance --penalty 0.15", 3.93234375),
    ],
)
def test_solve_takes_a_risk(command, options, score):
    answer = json.loads(command(f"solve gosavi-2 {options} --json").out)
    assert answer["score"] == pytest.approx(score)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("solve gosavi-2 --risk cvar", "Choose from: MeanVariance, MeanCVaR"),
        (
            "solve gosavi-2 --risk Downside(5)",
            "needs a penalty, as in 'Downside(target=1, penalty=1)'",
        ),
        ("solve gosavi-2 --risk MeanCVaR(10)", "tail must be above 0 and at most 1"),
        ("solve gosavi-2 --risk MeanCVaR --penalty 1", "--penalty does not go with"),
        ("solve gosavi-2 --risk MeanCVaR --discount 0.9", "ask for different things"),
        ("run gosavi-2 q-learning --risk MeanCVaR", "Use CertaintyEquivalence or ActorCritic"),
    ],
)
def test_a_bad_risk_is_refused_with_its_cause(command, line, cause):
    assert cause in command(line, status=2).err
