"""The ports that nodes have in common."""

from tickgate.core import Port, PortDirection, PortSpec
from tickgate.readings import Record


def records_in(name: str) -> Port:
    return Port(name, PortDirection.INPUT, PortSpec(name, Record))


def records_out(name: str) -> Port:
    return Port(name, PortDirection.OUTPUT, PortSpec(name, Record))


RECORDS_IN = records_in("in")
RECORDS_OUT = records_out("out")
ANY_IN = Port("in", PortDirection.INPUT)
ANY_OUT = Port("out", PortDirection.OUTPUT)
ERROR_OUT = Port("error", PortDirection.OUTPUT)
