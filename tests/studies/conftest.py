import pytest


@pytest.fixture
def draws_its_plots():
    def check(conclusion):
        assert conclusion.plots
        for name in conclusion.plots:
            ax = conclusion.plot(name)
            assert ax.lines and ax.get_xlabel()

    return check
