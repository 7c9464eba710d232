import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import jaxrl_vp as vp
from jaxrl_vp import studies
from jaxrl_vp.studies.value_learning.neural_networks import judge


def test_the_catalogue_imports_no_study():
    code = (
        "import sys, jaxrl_vp as vp; assert vp.studies.catalogue();"
        "assert not {'jax', 'pandas', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_every_study_is_a_public_function_and_only_the_slow_ones_wait_to_be_named():
    entries = studies.catalogue()
    assert all(callable(getattr(studies, each.function)) for each in entries)
    slow = [each.name for each in entries if not each.by_default]
    assert slow == ["neural-networks", "counting-costs"]


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("q-value", {}, "Did you mean 'q-values'"),
        ("q-values", {"model": "gosavi-1"}, "needs a finite Model"),
        ("q-values", {"steps": 50}, "stated_steps must be at most 50"),
        ("q-paths", {"model": vp.problems.load("tijms")}, "has durations"),
        ("risk-learners", {"model": vp.problems.load("load-unload")}, "fully_observed"),
        ("policy-scores", {"printed": {"mean": [1, 2]}}, "one number for each of 4 policies"),
        ("bias-variance", {"trace_decays": [0.5, 0.5]}, "two or more different"),
        ("wrong-direction", {"trace_decays": [0.5, 1]}, "below 1"),
        ("parameter-paths", {"weight_decay": 0}, "weight_decay must be above 0"),
    ],
)
def test_bad_arguments_are_named(name, arguments, message):
    with pytest.raises(vp.InputError, match=message):
        studies.run(name, **arguments)


def test_the_page_opens_with_the_verdicts_and_keeps_labels_as_text(tmp_path):
    model = vp.Model.from_arrays(
        np.ones((1, 2, 1)), [[0, 1]], action_labels=["a", "<b>\x1b"], name="<i>mine"
    )
    conclusions = [studies.false_solutions(model, 0.0), judge(summary(wobble=1, error=0))]
    page = studies.write_conclusions(conclusions, tmp_path).read_text()
    verdicts = pd.read_csv(tmp_path / "tables" / "verdicts.csv")
    assert verdicts["verdict"].tolist() == ["held", "did not hold"]
    assert page.index("Verdicts</h2>") < page.index("It held that")
    assert page.count('src="data:image/png') == 3
    assert "&lt;i&gt;mine" in page and "<i>" not in page and "<b>" not in page

    text = str(conclusions[0])
    assert text.startswith(conclusions[0].title) and "\x1b" not in text
    assert " ".join(text.split()).endswith(conclusions[0].sentence)


def summary(wobble, error, overflowed=0):
    """What `neural_experiment.summary` gives, with these gaps from a baseline of 2."""
    rows = [
        ("mine", learner, 0.01, measure, 2 + gap, gap, gap - margin, gap + margin, lost)
        for learner, gaps, margin, lost in [
            ("model-free", (0, 0), 0, 0),
            ("model-building", (wobble, error), 0.5, overflowed),
        ]
        for measure, gap in zip(("wobble", "error"), gaps, strict=True)
    ]
    names = "problem learner step_size measure mean gap low high overflowed"
    return pd.DataFrame(rows, columns=names.split())


@pytest.mark.parametrize(
    ("gaps", "held"),
    [((-1, 0), True), ((1, -1), False), ((-1, 1), False), ((-1, 0, 1), False), ((-0.1, 0), None)],
)
def test_a_steadier_network_wobbles_less_and_errs_no_more(gaps, held):
    conclusion = judge(summary(*gaps))
    assert conclusion.held is held
    assert f"{1 + gaps[0] / 2:.2f} and {1 + gaps[1] / 2:.2f} on mine" in conclusion.sentence
