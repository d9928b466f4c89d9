"""The postgres plugin, on a PostgreSQL that the tests start on loopback."""

import json
import os
import shlex
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import pytest
import trustme

from harness import free_port, run, wait_for

PASSWORD = "hunter2/p@ss wörd"
AUTHORITY = trustme.CA()
# It leads to loopback, but the plugin takes it for any other name.
REMOTE = "localhost."

RULES = """
local all all trust
hostnossl all tls_only 127.0.0.1/32 reject
host all hashed 127.0.0.1/32 md5
host all plain 127.0.0.1/32 password
host all all 127.0.0.1/32 scram-sha-256
"""

SETUP = f"""
ALTER ROLE postgres PASSWORD '{PASSWORD}';
CREATE ROLE tls_only LOGIN PASSWORD '{PASSWORD}';
CREATE ROLE plain LOGIN PASSWORD '{PASSWORD}';
SET password_encryption = md5;
CREATE ROLE hashed LOGIN PASSWORD '{PASSWORD}';
CREATE TYPE mood AS ENUM ('sad', 'glad');
CREATE TABLE authors (id serial PRIMARY KEY, name text NOT NULL, mood mood DEFAULT 'glad');
CREATE INDEX by_name ON authors (name);
COMMENT ON TABLE authors IS 'Who writes';
COMMENT ON COLUMN authors.name IS 'In full';
INSERT INTO authors (name) VALUES ('Ada'), ('Grace');
ANALYZE authors;
CREATE SCHEMA "Shop";
CREATE TABLE "Shop"."Order Items" (author int REFERENCES authors, price numeric(10, 2));
CREATE VIEW names AS SELECT name FROM authors;
CREATE FUNCTION wipe() RETURNS int LANGUAGE sql AS 'DELETE FROM authors RETURNING 1';
CREATE FUNCTION change(text, text) RETURNS text LANGUAGE sql AS 'SELECT set_config($1, $2, true)';
CREATE PROCEDURE escape(INOUT n int) LANGUAGE plpgsql AS 'BEGIN COMMIT; PERFORM wipe(); END';
"""


class Server:
    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        # PostgreSQL refuses to run as root.
        self.owner = {"user": "nobody"} if os.geteuid() == 0 else {}

    def run(self, program, *args):
        return run(self.programs / program, *args, cwd=self.folder, **self.owner).stdout

    def sql(self, script):
        login = ["-h", self.folder, "-p", self.port, "-U", "postgres"]
        return self.run("psql", *login, "-XAtq", "-v", "ON_ERROR_STOP=1", "-c", script).strip()

    def url(self, user="postgres", host="127.0.0.1", options=""):
        return f"postgres://{user}@{host}:{self.port}/postgres?{options}"

    @contextmanager
    def running(self):
        key, data = self.folder / "server.pem", self.folder / "data"
        AUTHORITY.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(key)
        key.chmod(0o600)
        if self.owner:
            for path in [self.folder, key]:
                shutil.chown(path, **self.owner)
        self.run("initdb", "--no-sync", "-U", "postgres", "-E", "UTF8", "--no-locale", data)
        (data / "pg_hba.conf").write_text(RULES)
        (data / "postgresql.auto.conf").write_text(
            f"port = {self.port}\nlisten_addresses = '127.0.0.1'\nfsync = off\n"
            f"unix_socket_directories = '{self.folder}'\ntimezone = 'UTC'\n"
            f"ssl = on\nssl_cert_file = '{key}'\nssl_key_file = '{key}'\n"
            "datestyle = 'German'\nextra_float_digits = 0\n"
        )
        self.run("pg_ctl", "-D", data, "-l", self.folder / "log", "start")
        try:
            self.sql(SETUP)
            yield self
        finally:
            self.run("pg_ctl", "-D", data, "-m", "immediate", "stop")


@pytest.fixture(scope="module")
def server():
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder)).running() as server:
        yield server


def serve(home, server, url=None, read=(), **env):
    home.drop("postgres")
    env = {"DATABASE_URL": url or server.url(), "PGPASSWORD": PASSWORD, **env}
    net = [f"tcp://{host}:{server.port}" for host in ["127.0.0.1", "localhost"]]
    home.configure({"plugins": {"postgres": {"net": net, "env": env, "read": list(read)}}})
    return home.serve()


@pytest.fixture(scope="module")
def client(make_module_home, server):
    """Logs in as the superuser, so that only the plugin keeps it from writing."""
    return serve(make_module_home(), server)


def call(client, tool, **arguments):
    return json.loads(client.ok(f"postgres_{tool}", **arguments))


def rows(client, sql, **arguments):
    return call(client, "query", sql=sql, **arguments)["rows"]


def failure(client, sql="SELECT 1", **arguments):
    said = client.error("postgres_query", sql=sql, **arguments)
    assert "hunter2" not in said
    return said


def test_the_documented_setup_works_and_a_denial_gives_the_hint(home, server):
    home.drop("postgres")
    assert "DATABASE_URL is not set" in failure(home.serve())
    home.run("grant", "postgres", "--env", f"DATABASE_URL={server.url()}")
    said = failure(home.serve())
    assert f"may not reach tcp://127.0.0.1:{server.port}" in said
    home.run(*shlex.split(said.split("hint: toolcrib ")[1].splitlines()[0]))
    assert "the server wants a password" in failure(home.serve())
    home.run("grant", "postgres", "--env", "PGPASSWORD", env={"PGPASSWORD": PASSWORD})
    assert rows(home.serve(env={"PGPASSWORD": PASSWORD}), "SELECT 1") == [[1]]


def test_tables_are_listed_and_described(client):
    listed = call(client, "list_tables")["rows"]
    assert listed == [
        ['"Shop"."Order Items"', "table", None, None],
        ["authors", "table", 2, "Who writes"],
        ["names", "view", None, None],
    ]
    assert call(client, "list_tables", schema="Shop")["rows"] == listed[:1]
    assert call(client, "list_tables", offset=2)["rows"] == listed[2:]
    assert "does not exist" in client.error("postgres_list_tables", schema="shop")

    assert call(client, "describe_table", table="authors")["rows"] == [
        ["column", "id", "integer NOT NULL DEFAULT nextval('authors_id_seq'::regclass)", None],
        ["column", "name", "text NOT NULL", "In full"],
        ["column", "mood", "mood DEFAULT 'glad'::mood /* 'sad', 'glad' */", None],
        ["constraint", "authors_pkey", "PRIMARY KEY (id)", None],
        ["index", "by_name", "CREATE INDEX by_name ON public.authors USING btree (name)", None],
        ["referenced by", listed[0][0], "FOREIGN KEY (author) REFERENCES authors(id)", None],
    ]
    assert "numeric(10,2)" in client.ok("postgres_describe_table", table=listed[0][0])
    assert "FROM authors" in client.ok("postgres_describe_table", table="names")
    assert "does not exist" in client.error("postgres_describe_table", table="nothing")


def test_values_pass_exactly(client):
    digits = "123456789012345678901234567890.123456789012345678900"
    expected = {
        "9007199254740991": 9007199254740991,
        "-9007199254740993": "-9007199254740993",
        digits: digits,
        "1.50": "1.50",
        "0.1::float8 + 0.2": 0.30000000000000004,
        "0.1::real": 0.1,
        "'NaN'::float8": "NaN",
        "true": True,
        "NULL": None,
        "''": "",
        "'naïve 🦀'": "naïve 🦀",
        r"'\x00ff'::bytea": r"\x00ff",
        f"'[{digits}]'::jsonb": f"[{digits}]",
        "'2030-01-02 03:04:05.678901Z'::timestamptz": "2030-01-02 03:04:05.678901+00",
        "ARRAY[1, NULL]": "{1,NULL}",
    }
    assert rows(client, f"SELECT {', '.join(expected)}") == [list(expected.values())]
    sql = "SELECT $1::bigint, $2::numeric, $3::text, $4::bool, $5::int"
    given = [2**63 - 1, digits, "'; COMMIT; --", False, None]
    assert rows(client, sql, params=given) == [[str(2**63 - 1), *given[1:]]]
    assert "takes 5 params, and 1 were given" in failure(client, sql, params=[1])
    assert "NUL" in failure(client, "SELECT 1\0")
    assert 'column "nope" does not exist, at character 8' in failure(client, "SELECT nope")


def test_pages_hold_every_row_once_and_fit_a_client(client):
    sql = """SELECT n, repeat('"é', 20) FROM generate_series(1, 500) n ORDER BY n"""
    found, offset = [], 0
    while offset is not None:
        result = client.call("postgres_query", {"sql": sql, "limit": 10_000, "offset": offset})
        assert len(json.dumps(result, ensure_ascii=False, separators=",:").encode()) < 40_000
        found += [row[0] for row in result["structuredContent"]["rows"]]
        offset = result["structuredContent"].get("next_offset")
    assert found == list(range(1, 501))
    assert call(client, "query", sql=sql, limit=2, offset=3)["next_offset"] == 5
    assert "next_offset" not in call(client, "query", sql=sql, limit=2, offset=498)
    assert rows(client, sql, offset=600) == []
    # The server makes no more rows than the page needs.
    assert rows(client, "SELECT generate_series(1, 1e15)::int", limit=1, offset=9) == [[10]]
    assert rows(client, "SHOW ALL", limit=1, offset=1) == rows(client, "SHOW ALL", limit=2)[1:]
    assert "Seq Scan" in rows(client, "EXPLAIN ANALYZE SELECT * FROM authors")[0][0]

    long = "SELECT 'short', repeat('é', 100000)"
    [[short, cut]] = rows(client, long)
    assert short == "short" and f"substr(COLUMN::text, {cut.count('é') + 1})" in cut
    assert len(cut.encode()) < 19_000
    assert rows(client, long, max_bytes=500_000) == [["short", "é" * 100_000]]


def test_a_statement_cannot_write_or_leave_the_transaction(client, server):
    made = server.folder / "made"
    state = (
        "SELECT (SELECT count(*) FROM authors), (SELECT last_value FROM authors_id_seq), "
        "(SELECT count(*) FROM pg_class), (SELECT count(*) FROM pg_largeobject_metadata)"
    )
    reset = "('transaction_read_only', NULL, true), nextval('authors_id_seq')"
    before = server.sql(state)
    for sql, cause in [
        ("SELECT 1; SELECT 2", "multiple commands"),
        ("COMMIT; DELETE FROM authors", "multiple commands"),
        ("COMMIT", "read-only"),
        ("/* SELECT */ END AND CHAIN", "read-only"),
        ("PREPARE TRANSACTION 'x'", "read-only"),
        ("SET TRANSACTION READ WRITE", "read-only"),
        ("RESET transaction_read_only", "read-only"),
        (f"COPY (SELECT 1) TO PROGRAM 'touch {made}'", "read-only"),
        (f"COPY authors TO '{made}'", "read-only"),
        (f"DO $$ BEGIN COPY authors TO '{made}'; END $$", "read-only"),
        ("SELECT * INTO copied FROM authors", "read-only"),
        ("DELETE FROM authors RETURNING id", "read-only"),
        ("WITH gone AS (DELETE FROM authors RETURNING id) SELECT * FROM gone", "read-only"),
        ("EXPLAIN ANALYZE DELETE FROM authors", "read-only"),
        ("SELECT wipe()", "read-only"),
        ("SELECT nextval('authors_id_seq')", "read-only"),
        ("SELECT change('transaction_read_only', 'off'), wipe()", "before any query"),
        (f"SELECT pg_catalog.SET_CONFIG{reset}", "`set_config` is refused"),
        (f'SELECT U&"set\\005fconfig"{reset}', "is refused"),
        ("SELECT query_to_xml('SELECT 1', true, true, '')", "is refused"),
        ("CALL escape(1)", "invalid transaction termination"),
    ]:
        assert cause in failure(client, sql), sql
    # Some versions let these write in a read-only transaction, which is then rolled back.
    for sql in ["EXPLAIN ANALYZE CREATE TABLE copied AS SELECT 1", "SELECT lo_create(0)"]:
        client.call("postgres_query", {"sql": sql})
    assert server.sql(state) == before and not made.exists()
    server.sql(f"COPY authors TO '{made}'; SELECT nextval('authors_id_seq')")
    assert server.sql(state) != before and made.exists()
    sessions = "SELECT count(*) FROM pg_stat_activity WHERE application_name = 'toolcrib'"
    wait_for(lambda: server.sql(sessions) == "0", "every session to end")


def test_the_server_stops_a_slow_statement(home, server):
    client = serve(home, server, STATEMENT_TIMEOUT="0.2")
    lifted = "SELECT change('statement_timeout', '0'), pg_sleep(n) FROM unnest(ARRAY[0, 600]) n"
    for sql, offset in [("SELECT pg_sleep(600)", 0), (lifted, 0), (lifted, 1)]:
        said = failure(client, sql, offset=offset)
        assert "statement timeout" in said and "STATEMENT_TIMEOUT=" in said


def test_each_kind_of_login_works_and_no_error_holds_the_password(home, server):
    for user in ["hashed", "plain", f"postgres:{quote(PASSWORD, safe='')}"]:
        wrong = {"PGPASSWORD": "unused"} if ":" in user else {}
        client = serve(home, server, server.url(user), **wrong)
        assert rows(client, "SELECT current_user") == [[user.split(":")[0]]]
    for url, cause in [
        (server.url("postgres:hunter2"), "password authentication failed"),
        (server.url("postgres:1/hunter2"), "Percent-encode"),
        (server.url(options="password=hunter2"), "only sslmode and sslrootcert"),
        (server.url("plain", REMOTE, "sslmode=disable"), "plain text, which needs TLS"),
    ]:
        assert cause in failure(serve(home, server, url)), url


def test_tls_is_verified_and_is_the_default_away_from_loopback(home, server):
    ours, other = home.user / "ours.pem", home.user / "other.pem"
    AUTHORITY.cert_pem.write_to_path(ours)
    trustme.CA().cert_pem.write_to_path(other)

    def connect(host, options, user="tls_only"):
        return serve(home, server, server.url(user, host, options), read=[ours, other])

    encrypted = "SELECT ssl, repeat('x', 200000) FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    for host in ["localhost", REMOTE]:
        client = connect(host, f"sslrootcert={ours}")
        padded = encrypted + " " * 200_000
        assert rows(client, padded, max_bytes=500_000) == [[True, "x" * 200_000]]
    assert rows(connect(REMOTE, "sslmode=disable", "postgres"), encrypted)[0][0] is False
    for host, options, cause in [
        (REMOTE, "", "UnknownIssuer"),
        (REMOTE, "sslmode=prefer", "UnknownIssuer"),
        ("localhost", "sslmode=require", "add sslrootcert=PATH"),
        ("localhost", f"sslrootcert={other}", "UnknownIssuer"),
        ("127.0.0.1", f"sslrootcert={ours}&sslmode=verify-ca", "not valid for name"),
    ]:
        assert cause in failure(connect(host, options)), (host, options)

    server.sql("ALTER SYSTEM SET ssl = off")
    server.sql("SELECT pg_reload_conf()")
    wait_for(lambda: server.sql("SHOW ssl") == "off", "the server to turn TLS off")
    assert "does not offer TLS" in failure(connect(REMOTE, "", "postgres"))
