"""The `postgres` sink, against a real PostgreSQL."""

import asyncio
import json
import os
import re
import signal
import sys
import threading
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pytest

from support.mosquitto import Link, connected, refusal, scripted_broker
from support.postgres import PASSWORD, Schema
from support.records import record
from support.servers import free_port, wait_until
from tickgate.config.graph import parse_graph
from tickgate.config.toml.problems import InvalidGraph
from tickgate.kit.uplinks import Accepted, Rejected, TryAgain
from tickgate.readings import Stats
from tickgate.uplinks.postgres.uplink import Postgres

RECORDS = [record(1, temperature=21.5), record(2, temperature=22.5)]
KEYS = {"uplink_type": Postgres, "password_env": "TICKGATE_TEST_PASSWORD"}
GRAPH = '[source.air]\ndriver = "sht3x"\n[sink.db]\ntype = "postgres"\n'
PAGE = Path(__file__).parents[2] / "docs/reference/sinks/postgres.md"
CHART_SQL, TABLE_SQL = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("TICKGATE_TEST_PASSWORD", PASSWORD)


@pytest.fixture
def schema():
    return Schema()


@pytest.fixture
def link(schema):
    with connected(schema.url, **KEYS) as link:
        yield link


def kept(outcome):
    assert isinstance(outcome, TryAgain)
    assert not outcome.suspect
    return outcome.reason


def backends(schema):
    return [pid for (pid,) in schema.run(f"SELECT pid FROM pg_stat_activity WHERE usename = '{schema.name}'")]


def test_each_field_is_a_row_and_a_resend_changes_nothing(schema, link):
    plain = record(1.000001, kinds={"pulses": "counter"}, heat=0.1 + 0.2, door=False, mode="eco", pulses=2**60 + 1)
    stats = {"heat": Stats(2, 3.0, 4.0, 1.0, 3.0, 10.0, extras=("stddev",)), "mode": Stats(2, "eco")}
    window = replace(record(60, heat=2.0, mode="eco"), stream="minute", start_ns=0, stats=stats, simulated=True)
    window = replace(window, tags={"room": "loft"}, time_uncertain=True)
    assert [link.send([plain, window, plain]), link.send([window, plain])] == [Accepted()] * 2
    both = {"gateway": "shed", "source": "air", "kind": "gauge"}
    one = both | {"time": "1970-01-01T00:00:01.000001+00:00", "id": plain.id, "stream": "", "tags": {}}
    one |= {"time_uncertain": False, "simulated": False}
    two = both | {"time": "1970-01-01T00:01:00+00:00", "start": "1970-01-01T00:00:00+00:00", "id": window.id}
    two |= {"stream": "minute", "tags": {"room": "loft"}, "time_uncertain": True, "simulated": True, "count": 2}
    stddev = stats["heat"].to_dict()["stddev"]
    assert schema.rows() == [
        one | {"field": "heat", "value": 0.1 + 0.2},
        one | {"field": "door", "value": 0, "flag": False},
        one | {"field": "mode", "text": "eco"},
        one | {"field": "pulses", "kind": "counter", "value": 1152921504606847000, "text": str(2**60 + 1)},
        two
        | {"field": "heat", "value": 2, "sum": 4, "min": 1, "max": 3}
        | {"stats": {"last": 3, "sum_squares": 10, "stddev": stddev}},
        two | {"field": "mode", "text": "eco", "stats": {"last": "eco"}},
    ]


def test_records_that_share_a_time_or_an_id_are_all_kept(schema, link):
    first = RECORDS[0]
    others = [replace(first, **{key: "other"}) for key in ("id", "gateway", "source", "stream")]
    assert link.send([first, *others]) == Accepted()
    assert len(schema.rows()) == 5


def test_names_and_text_stay_text(schema, link):
    text = '\'); DROP TABLE readings; -- "$1" :records \\u0000 \\ %s \r\n温🌡'
    sent, stored = f"{text}\0\ud800", f"{text}␀\ufffd"
    odd = replace(record(1, sent, **{sent: sent}), gateway=sent, stream=sent, id=sent, tags={sent: sent})
    assert link.send([replace(odd, stats={sent: Stats(1, sent)})]) == Accepted()
    (row,) = schema.rows()
    assert {row[name] for name in ("gateway", "source", "stream", "id", "field", "text")} == {stored}
    assert (row["tags"], row["stats"]) == ({stored: stored}, {"last": stored})
    assert isinstance(link.send([record(2, **{"a\0": 1, "a␀": 2})]), Rejected)


def test_the_manuals_table_is_the_sinks_and_serves_a_role_that_may_only_insert(schema, link):
    limited = Schema(owns=False)
    assert "table readings does not exist, and role" in refusal(limited.url, **KEYS)
    limited.run(TABLE_SQL.replace("TO shed", f"TO {limited.name}"))
    with connected(limited.url, **KEYS) as second:
        merged = replace(record(3, temperature=10.0), stats={"temperature": Stats(2, 10.0, 20.0, 10.0, 10.0)})
        assert [second.send(RECORDS), second.send([*RECORDS, merged])] == [Accepted()] * 2
    chart = re.sub(r"\$__timeGroupAlias\(.*?\)", "time::date::text", CHART_SQL).replace("$__timeFilter(time)", "true")
    assert [row[1:] for row in limited.run(chart)] == [["shed", 16.0]]
    shape = (
        "SELECT attname, atttypid, attnotnull FROM pg_attribute WHERE attrelid = 'readings'::regclass ORDER BY attnum"
    )
    assert limited.run(shape) == schema.run(shape)
    limited.run(f"REVOKE INSERT ON readings FROM {limited.name}")
    assert f"GRANT INSERT ON readings TO {limited.name}" in refusal(limited.url, **KEYS)


def test_a_probe_leaves_no_table(schema):
    with Link(schema.url, **KEYS) as link:
        assert link.run(link.uplink.probe(link.context)) == Accepted()
    assert not schema.has_table()


def test_with_timescaledb_listed_it_asks_for_a_hypertable(schema):
    """The extension is a stand-in, with the first two parameters of the real function."""
    schema.run(
        "CREATE FUNCTION create_hypertable(relation regclass, time_column_name name) RETURNS void LANGUAGE plpgsql "
        "AS $$ BEGIN EXECUTE format('COMMENT ON TABLE %s IS %L', relation, time_column_name); END $$; "
        f"INSERT INTO pg_extension VALUES (99999, 'timescaledb', 10, '{schema.name}'::regnamespace, false, '2')"
    )
    try:
        with connected(schema.url, table=f"{schema.name}.Order", **KEYS) as link:
            assert link.send(RECORDS) == Accepted()
    finally:
        schema.run("DELETE FROM pg_extension WHERE extname = 'timescaledb'")
    assert schema.run("""SELECT obj_description('"order"'::regclass)""") == [["time"]]


def test_a_refused_row_rejects_its_batch_whole_and_keeps_the_connection(schema, link):
    schema.run("ALTER TABLE readings ADD CONSTRAINT mild CHECK (value < 22)")
    before, outcome = backends(schema), link.send(RECORDS)
    assert isinstance(outcome, Rejected)
    assert 'violates check constraint "mild"' in outcome.reason
    assert schema.rows() == []
    assert link.send(RECORDS[:1]) == Accepted()
    assert (len(schema.rows()), backends(schema)) == (1, before)


FULL_DISK = (
    "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE disk_full; END $$; "
    "CREATE TRIGGER fail BEFORE INSERT ON readings FOR EACH ROW EXECUTE FUNCTION fail()"
)


@pytest.mark.parametrize(
    ("harm", "advice", "cure"),
    [
        ("DROP TABLE readings", "The table has gone", "SELECT"),
        ("REVOKE INSERT ON readings FROM {}", "GRANT INSERT", "GRANT INSERT ON readings TO {}"),
        ("ALTER TABLE readings DROP flag", "columns are not", "ALTER TABLE readings ADD flag boolean"),
        (FULL_DISK, "Make room", "DROP TRIGGER fail ON readings"),
        ("ALTER ROLE {} SET default_transaction_read_only = on", "standby", "ALTER ROLE {} RESET ALL"),
    ],
    ids=["dropped", "denied", "altered", "full", "read-only"],
)
def test_a_fault_of_the_server_keeps_everything(schema, link, harm, advice, cure):
    schema.run(harm.format(schema.name))
    schema.run(f"SELECT pg_terminate_backend({backends(schema)[0]})")  # As a restart does. That alone is no failure.
    wait_until(lambda: not backends(schema))
    assert advice in kept(link.send(RECORDS))
    schema.run(cure.format(schema.name))
    assert [link.connect(), link.send(RECORDS)] == [Accepted()] * 2
    assert len(schema.rows()) == 2


def test_a_table_that_would_double_or_drop_readings_is_refused(schema, link):
    schema.run("ALTER TABLE readings ADD number bigint GENERATED ALWAYS AS IDENTITY UNIQUE")
    assert link.connect() == Accepted()
    for change in (
        "CREATE UNIQUE INDEX narrow ON readings (time)",
        "DROP INDEX narrow; ALTER TABLE readings DROP CONSTRAINT readings_pkey",
    ):
        schema.run(change)
        assert "cannot tell a resend" in kept(link.connect())


def test_a_locked_table_leaves_no_process_waiting_on_the_server(schema, link):
    with schema.server.connect() as other, Link(schema.url, timeout=0.5, **KEYS) as hasty:
        other.run(f"BEGIN; LOCK {schema.name}.readings")
        wait_until(lambda: "what locks the table" in kept(hasty.connect()))
        wait_until(lambda: len(backends(schema)) == 1)


@contextmanager
def frozen(schema):
    (pid,) = backends(schema)
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_hung_server_holds_up_neither_the_loop_nor_a_stop_nor_the_next_connection(schema):
    async def stop_while_sending():
        sending = asyncio.create_task(link.uplink.send(RECORDS))
        while not link.uplink._session._in_use.locked():
            await asyncio.sleep(0.001)
        sending.cancel()
        await link.uplink.disconnect()

    with connected(schema.url, timeout=600, ca_file=schema.server.ca_file, **KEYS) as link, frozen(schema):
        link.run(stop_while_sending())
        assert [link.connect(), link.send(RECORDS)] == [Accepted()] * 2
    assert len(schema.rows()) == 2


def test_a_job_that_starts_only_after_the_disconnect_leaves_no_connection(schema):
    with Link(schema.url, **KEYS) as link:
        job = link.uplink._session.connect_job(keeps_table=True)
        link.run(link.uplink.disconnect())
        assert isinstance(job(), TryAgain)
        assert backends(schema) == []


@pytest.mark.parametrize(
    ("reply", "query", "cause"),
    [
        (None, "", "no answer in time"),
        (None, "?sslmode=require", "no answer in time"),
        (b"", "", "hung up"),
        (b"HTTP/1.1 400 Bad Request\r\n\r\n", "", "does not answer as PostgreSQL"),
        (b"N", "?sslmode=require", "offers no TLS"),
        (b"R\0\0\0\x08\0\0\0\x07", "", "kind of login"),
    ],
)
def test_what_is_no_usable_server_says_so(reply, query, cause):
    def script(peer, _):
        peer.recv(1000)
        ended.wait() if reply is None else peer.sendall(reply)

    ended = threading.Event()
    with scripted_broker(script) as url:
        url = url.replace("mqtt://", "postgres://shed@") + query
        assert cause in refusal(url, timeout=60 if reply is not None else 0.1, **KEYS)
        ended.set()


def test_a_failed_login_says_why(schema, monkeypatch):
    assert "Create the database" in refusal(f"{schema.url}x", **KEYS)
    assert "connection refused" in refusal(f"postgres://shed@127.0.0.1:{free_port()}", **KEYS)
    assert "password in password_file" in refusal(schema.url, uplink_type=Postgres)
    monkeypatch.setenv("TICKGATE_TEST_PASSWORD", "wrong")
    assert "password in password_file" in refusal(schema.url, **KEYS)
    monkeypatch.setenv("TICKGATE_TEST_URL", schema.url.replace("@", f":{PASSWORD}@"))
    with connected("", uplink_type=Postgres, url_env="TICKGATE_TEST_URL") as link:
        assert link.send(RECORDS) == Accepted()


def test_tls_is_verified_and_a_certificate_can_log_in(schema, tmp_path):
    server = schema.server
    assert "does not verify" in refusal(f"{schema.url}?sslmode=require", **KEYS)
    assert "another name" in refusal(schema.url.replace("127.0.0.1", "localhost"), ca_file=server.ca_file, **KEYS)
    schema.run(f"CREATE ROLE certified LOGIN IN ROLE {schema.name}")
    pem = server.ca.issue_cert("certified", common_name="certified").private_key_and_cert_chain_pem
    pem.write_to_path(file := tmp_path / "client.pem")
    url, keys = schema.url.replace(schema.name, "certified"), {"table": f"{schema.name}.readings"}
    assert "sslmode=verify-full" in refusal(url, uplink_type=Postgres, **keys)
    with connected(url, uplink_type=Postgres, ca_file=server.ca_file, cert_file=file, **keys) as link:
        assert link.send(RECORDS) == Accepted()
    assert len(schema.rows()) == 2


def test_what_wire_shows_is_a_statement_that_stores_the_records(schema, link):
    (shown,) = link.uplink.wire(RECORDS, link.context)
    assert PASSWORD not in json.dumps(shown, default=str)
    schema.run(f"PREPARE shown AS {shown['sql']}; EXECUTE shown('{shown['parameters'][0].decode()}')")
    assert [row["value"] for row in schema.rows()] == [21.5, 22.5]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ('url = "host=127.0.0.1 password=s3cret"', "must look like"),
        ('url = "postgres://shed:s3cret@%2Frun%2Fpostgresql/db"', "must look like"),
        ('url = "postgres://127.0.0.1/db"', "names no role"),
        ('url = "postgres://shed%00x@127.0.0.1/db"', "printable"),
        ('url = "postgres://shed@127.0.0.1/db?password=s3cret"', "only sslmode"),
        ('url = "postgres://shed@127.0.0.1/db?sslmode=prefer"', "verify-full for TLS"),
        ('url = "postgres://shed@127.0.0.1/db?sslmode=disable"\nca_file = "ca.pem"', "turns TLS off"),
        ('url = "postgres://shed@127.0.0.1/db"\ntable = "a; DROP TABLE b"', "letters, digits"),
    ],
)
def test_check_explains_a_bad_key(keys, cause):
    with pytest.raises(InvalidGraph, match=cause) as caught:
        parse_graph(GRAPH + keys)
    assert "s3cret" not in str(caught.value)


def test_check_names_a_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pg8000", None)
    with pytest.raises(InvalidGraph, match=r":4: .*pip install '\.\[postgres\]'"):
        parse_graph(GRAPH + 'url = "postgres://shed@127.0.0.1/db"')
