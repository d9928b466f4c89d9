"""The bundled sqlite plugin. tests/interop compares it with the sqlite3 command."""

import contextlib
import itertools
import json
import shlex
import sqlite3

import pytest

from harness import wait_for

OWN = "/data/own.db"
COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"


@pytest.fixture
def client(home):
    home.drop("sqlite")
    home.configure({"plugins": {"sqlite": {"write": [home.user]}}})
    return home.serve(env={"TZ": "Asia/Tokyo"})


@pytest.fixture
def path(home):
    return home.user / "my données? #1.db"


@pytest.fixture
def database(path):
    """Another program's connection, with one row committed."""
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE t(a); INSERT INTO t VALUES (1)"
        )
        yield connection


def query(client, database, sql, **arguments):
    return json.loads(client.ok("sqlite_query", database=str(database), sql=sql, **arguments))


def rows(client, database, sql="SELECT a FROM t", **arguments):
    return query(client, database, sql, **arguments)["rows"]


def refusal(client, database, sql="SELECT a FROM t", **arguments):
    return client.error("sqlite_query", database=str(database), sql=sql, **arguments)


def test_the_example_needs_no_grant_and_other_databases_say_which(home, path, database):
    home.drop("sqlite")
    client = home.serve()
    best = rows(client, "bookshop", "SELECT title, copies FROM bestsellers", limit=1)
    assert best == [["Pride and Prejudice", 8]]
    assert "toolcrib grant sqlite --read" in client.ok("sqlite_list_databases")
    assert "toolcrib grant sqlite --read" in refusal(client, path)


def test_tables_are_listed_and_described(client):
    tables = json.loads(client.ok("sqlite_list_tables", database="bookshop"))["tables"]
    assert tables[0] == {"name": "authors", "kind": "table", "columns": ["id", "name", "born"]}
    assert [table["name"] for table in tables] == ["authors", "bestsellers", "books", "sales"]
    books = json.loads(client.ok("sqlite_describe_table", database="bookshop", table="Books"))
    assert books["columns"][0]["primary_key"] and books["columns"][-1]["default"] == "0"
    assert books["foreign_keys"][0]["references_table"] == "authors"
    assert books["indexes"] == [
        {"name": "books_by_author", "unique": False, "columns": ["author_id"]}
    ]
    assert "no table" in client.error("sqlite_describe_table", database="bookshop", table="x'--")


def test_each_databases_schema_is_a_resource(client, path, database):
    uris = {one["name"]: one["uri"] for one in client.list("resources/list", "resources")}
    assert sorted(uris) == [str(path), "bookshop"]
    read = client.request("resources/read", {"uri": uris[str(path)]})
    assert read["contents"][0]["text"] == "CREATE TABLE t(a);\n"


def test_values_are_bound_and_come_back_whole(client):
    values = ["'; DROP TABLE books; --", 1.5, None, -7, "名"]
    assert rows(client, "bookshop", "SELECT ?, ?, ?, ?, ?", params=values) == [values]
    assert rows(client, "bookshop", "SELECT :a + :a", named_params={"a": 2}) == [[4]]
    special = rows(client, "bookshop", "\ufeffSELECT 9007199254740993, x'00ff', 1e999;\r\n")
    assert special == [["9007199254740993", {"bytes": 2, "hex": "00ff"}, "inf"]]
    assert "has no value" in refusal(client, "bookshop", "SELECT ?, ?", params=[1])
    assert "1 more" in refusal(client, "bookshop", "SELECT ?", params=[1, 2])
    assert "syntax error" in refusal(client, "bookshop", "SELEC 1")


def test_output_is_bounded_and_says_how_to_get_the_rest(client):
    sql, got, offset = f"{COUNT_TO.format(250)} SELECT i FROM n", [], 0
    while offset is not None:
        page = query(client, "bookshop", sql, offset=offset)
        assert len(page["rows"]) <= 100
        got, offset = got + page["rows"], page.get("next_offset")
    assert got == [[number] for number in range(1, 251)]
    wide = query(client, "bookshop", f"{COUNT_TO.format(99)} SELECT hex(zeroblob(1e5)) FROM n")
    assert wide["next_offset"] < 99 and wide["rows"][0][0].endswith("gives the rest]")


def test_local_time_is_the_users_and_calls_share_no_random_numbers(client):
    local = rows(client, "bookshop", "SELECT datetime('2026-01-01 20:00', 'localtime')")
    assert local == [["2026-01-02 05:00:00"]]
    assert len({rows(client, "bookshop", "SELECT random()")[0][0] for _ in range(5)}) == 5


def test_nothing_writes_to_a_users_database_even_under_a_write_grant(home, client, path, database):
    before = path.read_bytes()
    for sql in ["DELETE FROM t", "WITH x AS (SELECT 1) INSERT INTO t SELECT * FROM x"]:
        assert "cannot write" in refusal(client, path, sql)
    assert "more than one" in refusal(client, path, "SELECT 1; DELETE FROM t")
    assert "cannot set a PRAGMA" in refusal(client, path, "PRAGMA query_only = 0; DELETE FROM t")
    for name in [str(path), f"/data/..{path}"]:
        assert "under /data" in client.error("sqlite_execute", database=name, sql="DELETE FROM t")
    for sql in ["ATTACH ? AS other", "VACUUM INTO ?"]:
        refusal(client, path, sql, params=[f"{home.user}/new.db"])
        client.error("sqlite_execute", database=OWN, sql=sql, params=[f"{home.user}/new.db"])
    assert path.read_bytes() == before and list(home.user.iterdir()) == [path]


def test_a_write_under_way_is_refused_but_a_retired_journal_is_not(client, path, database):
    database.executescript(
        "PRAGMA journal_mode = PERSIST; PRAGMA cache_size = 1; BEGIN; UPDATE t SET a = 2;"
        f"{COUNT_TO.format(100)} INSERT INTO t SELECT zeroblob(10000) FROM n"
    )
    assert "has a journal" in refusal(client, path)
    database.execute("ROLLBACK")
    assert rows(client, path) == [[1]]


def test_a_database_granted_without_its_folder_is_refused(home, path, database):
    home.drop("sqlite")
    home.configure({"plugins": {"sqlite": {"read": [path]}}})
    message = refusal(home.serve(), path)
    assert "cannot be ruled out" in message
    home.run(*shlex.split(message.split("hint: toolcrib ")[1]))
    assert rows(home.serve(), path) == [[1]]


def test_a_commit_between_two_reads_of_one_query_does_not_tear_it(client, path, database):
    database.execute("CREATE TABLE later AS SELECT 1 AS a")
    assert rows(client, path) == [[1]]
    slow = COUNT_TO.format("1000000 + (SELECT a FROM t)")
    sql = f"{slow} SELECT (SELECT max(i) - 1000000 FROM n), (SELECT a FROM later)"

    def sees(value):
        busy = client.process.cpu_seconds() + 0.05
        call = client.start_call("sqlite_query", {"database": str(path), "sql": sql})
        wait_for(lambda: call.done() or client.process.cpu_seconds() > busy, "the query to run")
        with client.process.paused():
            database.executescript(
                f"BEGIN; UPDATE t SET a = {value}; UPDATE later SET a = {value}; COMMIT"
            )
        [[first, second]] = call.result()["structuredContent"]["rows"]
        assert first == second
        return first == value

    # On a loaded machine the query may end before the update is made.
    values = itertools.count(2)
    wait_for(lambda: sees(next(values)), "a query to run again after an update")


def test_a_file_that_is_no_database_says_so(home, client):
    (home.user / "notes.txt").write_text("plain text")
    assert "not a SQLite database" in refusal(client, home.user / "notes.txt")
    assert "there is no database" in refusal(client, home.user / "absent.db")
    assert "there is no database" in refusal(client, OWN)
    assert "not an absolute path" in refusal(client, "shop.db")


def test_a_script_takes_effect_whole_or_not_at_all(client):
    script = "BEGIN; CREATE TABLE t(a UNIQUE); INSERT INTO t VALUES (?), (?) RETURNING a; COMMIT;"
    done = json.loads(client.ok("sqlite_execute", database=OWN, sql=script, params=[1, 2]))
    assert done == {"changes": 2, "last_insert_rowid": 2, "returned": [{"a": 1}, {"a": 2}]}
    for ending in ["COMMIT; INSERT INTO t VALUES (1)", "ROLLBACK", "nonsense"]:
        failed = client.error(
            "sqlite_execute", database=OWN, sql=f"INSERT INTO t VALUES (3); {ending}"
        )
        assert "nothing was changed" in failed
    client.ok("sqlite_execute", database=OWN, sql="VACUUM")
    assert rows(client, OWN) == [[1], [2]]


def test_a_write_that_is_cut_short_leaves_the_old_rows(home, client):
    client.ok("sqlite_execute", database=OWN, sql="CREATE TABLE t(a); INSERT INTO t VALUES (1)")
    endless = (
        f"PRAGMA cache_size = 1; UPDATE t SET a = 2; {COUNT_TO.format(1000)} "
        f"INSERT INTO t SELECT zeroblob(1000) FROM n; {COUNT_TO.format(1e18)} SELECT max(i) FROM n"
    )
    call = client.start_call("sqlite_execute", {"database": OWN, "sql": endless})
    [file] = (home.root / "data").rglob("own.db")
    wait_for(lambda: file.stat().st_size > 500_000, "the write to reach the file")
    call.cancel()
    assert rows(client, OWN) == [[1]]
    client.ok("sqlite_execute", database=OWN, sql="INSERT INTO t VALUES (3)")
    assert rows(client, OWN) == [[1], [3]]


def test_a_million_rows_are_aggregated_under_the_default_limits(client, path, database):
    database.executescript(
        f"CREATE TABLE sales AS {COUNT_TO.format(1_000_000)} "
        "SELECT i AS id, 'region ' || (i * 7919 % 1000) AS region, i % 977 AS amount, "
        "printf('%060d', i * 31 % 999983) AS note FROM n"
    )
    for sql in [
        "SELECT region, count(*), sum(amount), max(note) FROM sales GROUP BY 1 ORDER BY 3, 1",
        "SELECT count(DISTINCT note) FROM sales",
    ]:
        expected = [list(row) for row in database.execute(sql)]
        assert rows(client, path, sql, limit=1000, max_bytes=200_000) == expected
