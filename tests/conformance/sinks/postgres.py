from support.postgres import Schema
from support.relay import Relay
from tickgate.uplinks.postgres.uplink import Postgres


def rig(folder, secret_file):
    def values():
        query = "SELECT field, value, text FROM readings ORDER BY ctid"
        rows = schema.run(query) if schema.has_table() else []
        return [{field: value if text is None else text} for field, value, text in rows]

    schema = Schema()
    with Relay(schema.url) as relay:
        yield {
            "make": lambda: Postgres(f"{relay.url}/postgres", username=schema.name, password_file=secret_file),
            "server": relay.open,
            "received": values,
        }
