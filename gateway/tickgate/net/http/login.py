"""The headers that log in, and keeping their secrets out of what a server says back."""

import json
import re
from base64 import b64encode
from urllib.parse import quote, unquote

from tickgate.kit.secrets import CredentialError, read_secret
from tickgate.net.http.headers import find_header_fault, parse_headers
from tickgate.net.http.options import WebOptions

MAX_QUOTED_CHARACTERS = 300


class Login:
    """Made for each request, so that a rotated secret needs no restart. Reads files, and raises CredentialError."""

    def __init__(self, options: WebOptions, token_scheme: str) -> None:
        address = options.address
        secret = parse_headers(read_secret("headers", options.headers_file, options.headers_env) or "")
        password = read_secret("password", options.password_file, options.password_env) or address.password or ""
        user = options.username or address.username or ""
        if token := read_secret("token", options.token_file, options.token_env):
            secret["Authorization"] = f"{token_scheme} " + re.sub(r"(?i)^(bearer|token)\s+", "", token.strip())
        elif user or password:
            pair = f"{user}:{password}".encode(errors="surrogateescape")
            secret["Authorization"] = f"Basic {b64encode(pair).decode()}"
        if fault := find_header_fault(secret):
            raise CredentialError(f"the secret token or headers cannot be sent: {fault}.")
        self.headers = {name.title(): value for name, value in (options.headers | secret).items()}

        # What only may be a secret is masked if it is long enough to be one, or "v=1" would hide every 1.
        in_query = [pair.split("=", 1)[-1] for pair in address.query.split("&")]
        self._secrets = {password or address.username or ""}
        self._secrets.update(value.rpartition(" ")[2] for value in secret.values())
        self._secrets.update(secret.values())
        if options.via and (authorization := options.via.authorization()):
            self._secrets.update((options.via.read_password(), authorization.removeprefix("Basic ")))
            if not address.uses_tls:  # In a tunnel, the server would get it.
                self.headers["Proxy-Authorization"] = authorization
        for least, texts in (
            (4, in_query),
            (6, [word for value in options.headers.values() for word in value.split()]),
            (6, [address.path]),
            (12, address.path.split("/")),
        ):
            self._secrets.update(text for text in texts if len(text) >= least)

    def quote(self, text: str) -> str:
        """A server's words as one short, printable line with no secret in it."""
        plain = {form for secret in self._secrets if secret for form in (secret, unquote(secret))}
        in_url = {quote(secret, safe="", errors="surrogateescape") for secret in plain}
        in_json = {json.dumps(secret)[1:-1].replace("/", slash) for secret in plain for slash in ("/", "\\/")}
        for form in sorted(plain | in_url | in_json, key=len, reverse=True):
            text = text.replace(form, "***")
        line = " ".join(text.split())
        shown = "".join(each if each.isprintable() else "?" for each in line[:MAX_QUOTED_CHARACTERS])
        return shown + "..." * (len(line) > MAX_QUOTED_CHARACTERS)
