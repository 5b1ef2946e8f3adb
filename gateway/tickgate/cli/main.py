"""The command line. A command is imported only when it is used, which keeps `--help` quick and the service small."""

import importlib
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from tickgate.devices.sources.endings import CannotSimulate, ReplayFailed

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

# By heading in the help: each command, which is `commands/NAME`, and the first sentence of its own help.
_COMMANDS = {
    "Run": {
        "demo": "Run a simulated greenhouse; needs no file, broker or hardware.",
        "run": "Run a graph until SIGTERM or Ctrl-C.",
        "check": "Report every error in a graph file.",
        "graph": "Draw a graph, with each edge's policy and capacity.",
        "estimate": "Work out each sink's data a month, days of outage, card writes and memory.",
    },
    "Configure": {
        "init": "Start a graph file, by default graph.toml in this folder.",
        "add": "Add a source, a node, a sink or an output.",
        "set": "Change keys, all at once or not at all.",
        "remove": "Remove a source, node, sink or output, or put one key back to its default.",
        "rename": "Rename a source, node, sink or output, and take all that it has stored along.",
        "apply": "Try a new graph, and go back if what was well is no longer.",
        "show": "Print the graph file, or a part of it, with passwords hidden.",
        "secret": "Keep a password or token out of the graph file.",
    },
    "Devices": {
        "scan": "List serial ports, USB devices and I2C chips, and say what each is.",
        "read": "Take one reading now.",
        "drivers": "List or search the drivers of sources and outputs, or show one driver's options and fields.",
        "decode": "Turn a serial device's raw bytes into records.",
        "record": "Save one source's raw traffic, for its `replay` key.",
        "modbus": "Find Modbus units, and how they hold a value.",
    },
    "Operate": {
        "status": "Show how each source, edge and sink of the running gateway is.",
        "watch": "Show the status live.",
        "fleet": "List or search a hub's gateways, worst first, or forget one.",
        "history": "Show past readings, as a table with a plot, as CSV or as JSON.",
        "output": "Override an output's rule for a while, or give it back with auto.",
        "safe": "Set the outputs that a crashed gateway left to their safe states.",
        "pause": "Stop taking readings from these sources, or from all, until `resume` or a restart.",
        "resume": "Take readings again from these sources, or from all.",
        "reload": "Have the running gateway take up its graph file, and change only what has changed.",
        "rejected": "List, retry or clear the records that a server refused.",
    },
    "This machine": {
        "service": "Install or remove the systemd service.",
        "backup": "Copy the graph, its files and all that the gateway has stored into one archive.",
        "restore": "Put a backup's graph and state on this machine.",
        "doctor": "Check the machine, each device and each uplink, and print the fix for each fault.",
        "completion": "Print a script that completes commands, drivers, names and keys.",
    },
}
_SUMMARIES = {name: summary for commands in _COMMANDS.values() for name, summary in commands.items()}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            return None
        members = vars(importlib.import_module(f"tickgate.cli.commands.{cmd_name}")).values()
        return next(each for each in members if isinstance(each, click.Command) and each.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for heading, commands in _COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl([(f"{name:<10}", summary) for name, summary in commands.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """From the table, since click would import each command to get its summary."""
        from click.shell_completion import CompletionItem

        commands = [
            CompletionItem(name, help=click.Command(name, help=summary).get_short_help_str())
            for name, summary in _SUMMARIES.items()
            if name.startswith(incomplete)
        ]
        return commands + click.Command.shell_complete(self, ctx, incomplete)

    def invoke(self, ctx: click.Context) -> object:
        try:
            with suppress(KeyboardInterrupt):  # Ctrl-C is an ordinary end, also before a run has its signal handlers.
                return super().invoke(ctx)
        except (CannotSimulate, ReplayFailed) as error:
            raise click.ClickException(str(error)) from None
        return None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="tickgate")
def main() -> None:
    """Read sensors over serial, USB, I2C, SPI and GPIO, thin the readings, and deliver them through outages.

    Data goes to stdout and logs to stderr. Exit codes: 0 fine, 1 failure, 2 usage, 78 invalid graph.
    """
