"""The `jaxrl-vp` command. Tables go to standard output, and all else to standard error."""

import sys

import typer

from jaxrl_vp.cli import listing, reporting, running, solving
from jaxrl_vp.cli.output import tell
from jaxrl_vp.errors import InputError

app = typer.Typer(
    help="Long-run, risk-aware reinforcement learning, held against exact answers.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command("list")(listing.list_names)
app.command()(solving.solve)
app.command()(running.run)
app.command()(reporting.report)
app.command()(reporting.merge)
app.command()(reporting.reproduce)


def main(arguments: list[str] | None = None) -> None:
    try:
        app(arguments, prog_name="jaxrl-vp")
    except (InputError, OSError) as error:
        tell(f"error: {error}")
        sys.exit(2)
