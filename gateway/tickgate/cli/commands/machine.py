"""Setting this machine up, and checking it."""

from pathlib import Path

import click

from tickgate.cli.arguments import GRAPH, JSON, STATE_DIR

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
def install(dry_run: bool, root: Path, no_i2c: bool) -> None:
    """Install this copy of tickgate as a service, or upgrade it. The graph file and the spool are kept.

    \b
    tickgate service install --dry-run
    sudo tickgate service install
    """
    from tickgate.cli.installing import install_service

    install_service(root, dry_run, not no_i2c)


@service.command()
@_DRY_RUN
@_ROOT
@click.option("--purge", is_flag=True, help="Delete the graph file, the secrets and the spool too.")
def uninstall(dry_run: bool, root: Path, purge: bool) -> None:
    """Stop the service and remove it. The graph file and the spool are kept.

    \b
    sudo tickgate service uninstall
    """
    from tickgate.cli.installing import uninstall_service

    uninstall_service(root, dry_run, purge)


@click.command()
@GRAPH
@click.option("--simulate", is_flag=True, help="Use simulated devices. The uplinks stay real.")
@STATE_DIR
@JSON
def doctor(graph: Path, simulate: bool, state_dir: Path | None, as_json: bool) -> None:
    """Check the machine, each device and each uplink, and print the fix for each fault.

    With sudo, it checks the service's graph as the service's user. It exits with 1 if there is a problem.

    \b
    sudo tickgate doctor
    tickgate doctor shed.toml --simulate
    """
    from tickgate.cli.doctoring import examine

    examine(graph, simulate, state_dir, as_json)


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"], case_sensitive=False))
def completion(shell: str) -> None:
    """Print a script that completes commands, drivers, names and keys. The installer sets bash up.

    \b
    tickgate completion zsh
    """
    from tickgate.cli.completion import completion_script

    click.echo(completion_script(shell))
