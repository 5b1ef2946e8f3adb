"""The keys of a `thingsboard` sink."""

from dataclasses import dataclass
from pathlib import Path

from tickgate.kit.options import OptionError, option
from tickgate.kit.secrets import check_secret_options
from tickgate.net.mqtt.options import PublisherOptions
from tickgate.net.mqtt.topics import Template
from tickgate.uplinks.flat_values import STATS_HELP, USUAL_TERMS, Term

_MAX_NAME_CHARACTERS = 255


@dataclass
class ThingsBoardOptions(PublisherOptions):
    token_file: Path | None = option(None, help="a file, or a systemd credential, that holds the access token")
    token_env: str | None = option(None, help="an environment variable that holds the access token", secret=True)
    device_name: str = option("{gateway}/{source}", help="each source's name in ThingsBoard")
    device_profile: str = option("default", help="the profile that a new device gets")
    stats: list[Term] = option(USUAL_TERMS, help=STATS_HELP)
    max_rate: float | None = option(None, help="the most messages a second, if under what the server says", min=0.1)
    max_value_rate: float | None = option(None, help="the same for values, which it calls data points", min=0.1)

    _template_keys = ("device_name",)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_secret_options("token", self.token_file, self.token_env)
        if (self.token_file or self.token_env) and (self.username or self.address.username):
            key = "username" if self.username else "url"
            raise OptionError(key, "names a user, but the access token is sent as the user; keep one of them")
        self._names = Template("device_name", self.device_name, ["gateway", "source"])
        if "source" not in self._names.names:
            raise OptionError("device_name", "must have {source} in it, or the sources' values would be mixed")
        if not (0 < len(self.device_profile.strip()) <= _MAX_NAME_CHARACTERS and self.device_profile.isprintable()):
            raise OptionError("device_profile", f"must be 1 to {_MAX_NAME_CHARACTERS} printable characters")

    def warnings(self) -> dict[str, str]:
        warnings = super().warnings()
        if not (self.token_file or self.token_env or self.username or self.cert_file or self.client_id) and self.url:
            fault = "holds an access token that all who read this file can see" if self.address.username else None
            fix = "keep it with `tickgate secret NAME.token`, or set token_file or token_env"
            warnings.setdefault("url", f"{fault or 'ThingsBoard will want an access token'}; {fix}")
        return warnings

    def about_broker(self, reason: str) -> str:
        return f"ThingsBoard at {self.address}: {reason}"
