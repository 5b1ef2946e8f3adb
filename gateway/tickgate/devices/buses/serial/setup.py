"""Setting a machine up for serial ports."""

from collections.abc import Iterator, Sequence

from tickgate.devices.buses.serial.address import SerialAddress, SerialUser, line_settings
from tickgate.devices.buses.serial.identity import list_adapters
from tickgate.devices.buses.serial.scan import scan_ports
from tickgate.devices.buses.setup import (
    REINSTALL,
    Examination,
    Finding,
    Found,
    Installation,
    Search,
    Setup,
    check_access,
)
from tickgate.devices.buses.usb_identity import matching, spell
from tickgate.devices.host import Host

_CONFIG = "/boot/firmware/config.txt"

# Not every tty: the gateway's own uplink may be a modem.
_BRIDGES_AND_BOARDS = {
    "0403:*": "FTDI",
    "067b:*": "Prolific",
    "10c4:ea*": "Silicon Labs CP210x",
    "1a86:*": "WCH CH340 and its kin",
    "1546:01a*": "u-blox receivers",
    "16c0:0483": "Teensy",
    "2341:*": "Arduino",
    "2a03:*": "Arduino",
    "239a:*": "Adafruit",
    "2e8a:*": "Raspberry Pi Pico",
    "303a:*": "Espressif",
}


class SerialSetup(Setup):
    group = "dialout"
    device_classes = ("ttyUSB", "ttyACM", "ttyAMA", "ttyS", "ttySC", "ttyCH*USB", "ttyXRUSB", "rfcomm")
    kernel_modules = ("usbserial", "cdc_acm", "rfcomm", "ch343", "xr_usb_serial_common")
    udev_subsystems = ("tty",)
    scan_rank = 10
    rules_rank = 30

    def check(self, users: Sequence[SerialUser], examination: Examination) -> Iterator[Finding]:
        host = examination.host
        ports = {port: user for user in users if (port := _port_of(host, user.address))}
        for port, user in ports.items():
            faults = list(_check_port(host, port, user, examination.gateway_pid))
            yield from faults or [Finding("ok", port, "the port is ours to use")]
        if ports and host.has("/usr/sbin/ModemManager") and "ID_MM_DEVICE_IGNORE" not in examination.rules:
            yield Finding("warning", "udev", "ModemManager sends AT commands to each new serial port", REINSTALL)

    async def scan(self, users: Sequence[SerialUser], search: Search) -> list[Found]:
        return await scan_ports(users, search)

    def udev_rules(self, users: Sequence[SerialUser], installation: Installation) -> list[str]:
        named = {spell(ids): "named in the graph file" for user in users for ids in user.address.adapter.ids()}
        lines = ["# ModemManager would send AT commands to these ports."]
        for pattern, maker in (_BRIDGES_AND_BOARDS | named).items():
            lines += [f"# {maker}", f'SUBSYSTEMS=="usb", {matching(pattern, "ATTRS")}, ENV{{ID_MM_DEVICE_IGNORE}}="1"']
        return lines


def _port_of(host: Host, address: SerialAddress) -> str | None:
    if address.is_on_network:  # Only a reading can tell, and `doctor` takes one.
        return None
    adapters = list_adapters(host.path("/sys/class/tty"))
    return address.port or next((adapter.path for adapter in adapters if adapter.answers_to(address)), None)


def _check_port(host: Host, port: str, user: SerialUser, gateway_pid: int | None) -> Iterator[Finding]:
    name = host.device_name(port)
    if not host.has(port):
        on_board = name.startswith(("serial", "ttyAMA", "ttyS"))
        fix = "sudo raspi-config nonint do_serial_hw 0, and reboot" if on_board else "plug it in; see: tickgate scan"
        yield Finding("problem", port, "there is no such port", fix)
        return
    if host.is_console(port):
        yield Finding(
            "problem", port, "a login console is on it", "sudo raspi-config nonint do_serial_cons 1, and reboot"
        )
    elif others := [holder for holder in host.holders.get(name, []) if holder.pid != gateway_pid]:
        fix = f"stop it; `systemctl status {others[0].pid}` names its service"
        yield Finding("problem", port, f"{others[0].name} (process {others[0].pid}) has it open, and takes bytes", fix)
    elif denied := check_access(host, port, "dialout"):
        yield denied
    if host.is_pi and name == "ttyS0" and line_settings(user).parity != "none":
        fix = f"add dtoverlay=disable-bt to {_CONFIG} and reboot, or use a USB adapter"
        yield Finding("problem", port, "it is the mini UART, which has no parity", fix)
    if host.is_pi and name == "ttyAMA10":
        fix = f"add dtparam=uart0=on to {_CONFIG} and reboot; then: tickgate set {user.name}.port=/dev/ttyAMA0"
        yield Finding("warning", port, "on a Pi 5 this is the debug socket, not the header's pins 8 and 10", fix)
