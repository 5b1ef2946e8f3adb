"""`tickgate service`."""

from pathlib import Path

import click

from tickgate.cli.arguments import exiting_if_invalid
from tickgate.cli.completion import completion_script
from tickgate.service.process.installed import GRAPH_FILE, STATE_FOLDER

_DRY_RUN = click.option("--dry-run", is_flag=True, help="Only show what it would change.")
_ROOT = click.option(
    "--root",
    type=click.Path(file_okay=False, path_type=Path),
    default=Path("/"),
    metavar="DIR",
    help="Work on the image under this folder, and start nothing.",
)


@click.group()
def service() -> None:
    """Install or remove the systemd service."""


@service.command()
@_DRY_RUN
@_ROOT
@click.option("--no-i2c", is_flag=True, help="On a Pi, do not turn I2C on.")
@click.option(
    "--graph",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Make this the service's graph, with the files that it includes.",
)
def install(dry_run: bool, root: Path, no_i2c: bool, graph: Path | None) -> None:
    """Install this copy of tickgate as a service, or upgrade it. The graph file and the spool are kept.

    \b
    tickgate service install --dry-run
    sudo tickgate service install
    """
    from tickgate.cli.setup.drivers import name_broken_drivers
    from tickgate.cli.setup.installer import Installer
    from tickgate.cli.steps import carry_out

    name_broken_drivers()
    installer = Installer(root)
    with exiting_if_invalid():
        staged = installer.stage(graph) if graph else None
    for warning in staged.warnings if staged else ():
        click.echo(warning, err=True)
    steps = installer.install(completion_script("bash"), [] if no_i2c else ["i2c"], staged)
    if carry_out(steps, installer.obstacle(True), dry_run):
        click.echo(f"Installed. Next: sudo tickgate {'doctor' if graph else 'scan --i2c --add'}")


@service.command()
@_DRY_RUN
@_ROOT
@click.option("--purge", is_flag=True, help="Delete the graph file, the secrets and the spool too.")
def uninstall(dry_run: bool, root: Path, purge: bool) -> None:
    """Stop the service and remove it. The graph file and the spool are kept.

    \b
    sudo tickgate service uninstall
    """
    from tickgate.cli.setup.installer import Installer
    from tickgate.cli.steps import carry_out

    installer = Installer(root)
    if carry_out(installer.uninstall(purge), installer.obstacle(False), dry_run):
        kept = "" if purge else f" {GRAPH_FILE.parent} and {STATE_FOLDER} are kept; --purge deletes them."
        click.echo(f"Removed.{kept}")
