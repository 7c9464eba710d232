"""The `jaxrl-vp` command. Tables go to standard output, and all else to standard error."""

import sys

import typer

from jaxrl_vp.cli import listing, reporting, running, solving
from jaxrl_vp.cli.output import tell
from jaxrl_vp.cli.sources import with_source
from jaxrl_vp.errors import InputError

app = typer.Typer(
    help="Long-run, risk-aware reinforcement learning, checked against exact answers.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("list")(listing.list_names)
app.command()(with_source(solving.solve))
app.command()(with_source(running.run))
app.command()(reporting.report)
app.command()(reporting.merge)
app.command()(reporting.reproduce)


def main(arguments: list[str] | None = None) -> None:
    """Run a command. A user's mistake is one message and exit status 2."""
    try:
        app(arguments, prog_name="jaxrl-vp")
    except (InputError, OSError) as error:
        tell(f"error: {error}")
        sys.exit(2)
