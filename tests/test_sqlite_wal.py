"""The sqlite plugin reads databases in WAL mode while other programs write to them."""

import contextlib
import hashlib
import json
import mmap
import shutil
import sqlite3
import sys

import pytest

from harness import Process, wait_for

ACCOUNTS = 20_000
COUNT_TO = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
BANK = f"""
    PRAGMA journal_mode = WAL;
    CREATE TABLE accounts(id INTEGER PRIMARY KEY, balance, moves, filler);
    {COUNT_TO.format(ACCOUNTS)} INSERT INTO accounts SELECT i, 0, 0, zeroblob(100) FROM n;
    CREATE TABLE transfers(id INTEGER PRIMARY KEY, filler);
    CREATE TABLE counter AS SELECT 0 AS n;
"""
# Each commit changes four pages far apart. A mix of two commits breaks one of these sums.
AUDIT = """SELECT (SELECT n FROM counter), sum(balance), sum(moves),
                  (SELECT count(*) FROM transfers) FROM accounts"""
WRITER = f"""
import mmap, random, sqlite3, sys, time
path, progress, mode = sys.argv[1:]
progress = memoryview(mmap.mmap((file := open(progress, "r+b")).fileno(), 16)).cast("Q")
while True:
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA synchronous = " + ("FULL" if mode == "close" else "OFF"))
    if mode == "limit":
        db.execute("PRAGMA journal_size_limit = " + str(32 + 900 * (24 + 4096)))
    if mode == "exclusive":
        db.execute("PRAGMA locking_mode = EXCLUSIVE")
    for turn in range(1, 50 if mode == "close" else 10**9):
        db.execute("BEGIN")
        for amount in [turn, -turn]:
            db.execute(
                "UPDATE accounts SET balance = balance + ?, moves = moves + 1 WHERE id = ?",
                [amount, random.randint(1, {ACCOUNTS})],
            )
        db.execute("INSERT INTO transfers(filler) VALUES (zeroblob(20))")
        db.execute("UPDATE counter SET n = n + 1")
        db.execute("COMMIT")
        progress[0] += 1
        if progress[1]:
            time.sleep(progress[1] / 1000)
        if mode.isupper() and turn % 100 == 0:
            db.execute("PRAGMA wal_checkpoint(" + mode + ")")
    db.close()
"""


@pytest.fixture
def client(home):
    home.drop("sqlite")
    home.configure({"plugins": {"sqlite": {"write": [home.user]}}})
    return home.serve()


@pytest.fixture
def path(home):
    return home.user / "live.db"


@pytest.fixture
def database(path):
    """Another program's connection, which checkpoints only when it is told to."""
    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript("PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 0")
        yield connection


def rows(client, path, sql="SELECT a FROM t"):
    return json.loads(client.ok("sqlite_query", database=str(path), sql=sql))["rows"]


def files(folder):
    return {
        file.name: (hashlib.sha256(file.read_bytes()).digest(), file.stat().st_mtime_ns)
        for file in folder.iterdir()
    }


@pytest.mark.parametrize(
    "mode", ["automatic", "PASSIVE", "RESTART", "TRUNCATE", "limit", "exclusive", "close"]
)
def test_reads_beside_a_busy_writer_are_whole_and_current(home, client, path, database, mode):
    database.executescript(BANK)
    database.close()
    assert rows(client, path, AUDIT) == [[0, 0, 0, 0]]
    # The writer's count of commits, and its pause after each in milliseconds.
    counter = home.user / "progress"
    counter.write_bytes(bytes(16))
    with counter.open("r+b") as file:
        progress = memoryview(mmap.mmap(file.fileno(), 16)).cast("Q")
    writer = home.enter_context(Process(sys.executable, "-c", WRITER, path, counter, mode))
    wait_for(lambda: progress[0], "the first commit")
    seen = set()

    def audit():
        committed = progress[0]
        result = client.call("sqlite_query", {"database": str(path), "sql": AUDIT})
        # On an overloaded machine the plugin may get too little time, and must then say so.
        # It gets a slower writer, but never an idle one.
        if result.get("isError"):
            assert "changed too fast" in result["content"][0]["text"]
            progress[1] += 2
            return False
        [[count, balance, moves, transfers]] = result["structuredContent"]["rows"]
        assert (balance, moves, transfers) == (0, 2 * count, count), "torn"
        assert count >= committed, "stale"
        seen.add(count)
        return True

    while len(seen) < 12 or progress[0] < 600:
        wait_for(audit, "a read to succeed")
        assert writer.alive(), writer.stderr
    writer.kill()
    assert audit()
    with contextlib.closing(sqlite3.connect(path)) as recovered:
        assert recovered.execute("SELECT n FROM counter").fetchone() == (max(seen),)


@pytest.mark.parametrize(
    "then",
    [
        "PRAGMA wal_checkpoint(PASSIVE)",
        "PRAGMA wal_checkpoint(RESTART); CREATE TABLE other(a)",
        "PRAGMA wal_checkpoint(TRUNCATE)",
        "DELETE FROM b WHERE rowid > 1; VACUUM; PRAGMA wal_checkpoint(PASSIVE)",
        "PRAGMA journal_mode = DELETE",
    ],
)
def test_a_checkpoint_between_two_reads_of_one_query_does_not_tear_it(client, path, database, then):
    database.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE a AS SELECT 0 AS v; CREATE TABLE b(v, filler);"
        f"{COUNT_TO.format(50)} INSERT INTO b SELECT 0, zeroblob(3000) FROM n;"
        "PRAGMA wal_checkpoint(RESTART); CREATE TABLE only_in_the_log(a)"
    )
    assert rows(client, path, "SELECT v FROM a") == [[0]]
    slow = COUNT_TO.format("500000 + (SELECT v FROM a)")
    sql = f"{slow} SELECT (SELECT max(i) - 500000 FROM n), (SELECT max(v) FROM b)"
    busy = client.process.cpu_seconds() + 0.03
    call = client.start_call("sqlite_query", {"database": str(path), "sql": sql})
    wait_for(lambda: call.done() or client.process.cpu_seconds() > busy, "the query to run")
    with client.process.paused():
        database.executescript(f"BEGIN; UPDATE a SET v = 1; UPDATE b SET v = 1; COMMIT; {then}")
    assert call.result()["structuredContent"]["rows"] in ([[0, 0]], [[1, 1]])


@pytest.mark.parametrize("page_size", [512, 4096, 65536])
def test_commits_are_seen_and_an_open_transaction_is_not(home, client, path, database, page_size):
    link = home.user / "link.db"
    link.symlink_to(path)
    database.executescript(
        f"PRAGMA page_size = {page_size}; PRAGMA journal_mode = WAL; PRAGMA cache_size = 1;"
        "CREATE TABLE t(a); INSERT INTO t VALUES (1)"
    )
    assert rows(client, "~/link.db") == [[1]]
    spill = f"BEGIN; {COUNT_TO.format(100)} INSERT INTO t SELECT zeroblob(9000) FROM n;"
    database.executescript(f"{spill} UPDATE t SET a = a || 'x'")
    assert rows(client, path) == [[1]]
    database.executescript("INSERT INTO t VALUES (2)")  # This commits first.
    assert rows(client, path, "SELECT count(*) FROM t") == [[102]]
    database.executescript(f"DELETE FROM t; {spill} ROLLBACK; INSERT INTO t VALUES (3); VACUUM")
    for checkpoint in ["PASSIVE", "RESTART", "TRUNCATE"]:
        database.execute("UPDATE t SET a = ?", [checkpoint])
        assert rows(client, path) == [[checkpoint]]
        database.execute(f"PRAGMA wal_checkpoint({checkpoint})")
        assert rows(client, path) == [[checkpoint]]
        assert rows(client, path, "PRAGMA integrity_check") == [["ok"]]


def test_a_log_left_by_a_crash_is_read_as_sqlite_would_and_left_alone(home, client, path, database):
    database.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t(a); INSERT INTO t VALUES (1)")
    old_index = path.with_name("live.db-shm").read_bytes()
    database.executescript("INSERT INTO t VALUES (2); INSERT INTO t VALUES (3)")
    log = path.with_name("live.db-wal").read_bytes()
    cases = {
        "whole": (log, [[1], [2], [3]]),
        "cut": (log[:-100], [[1], [2]]),
        "damaged": (log[:-5000] + b"\xff" + log[-4999:], [[1]]),
        "padded": (log + bytes(10_000), [[1], [2], [3]]),
    }
    for name, (content, expected) in cases.items():
        (folder := home.user / name).mkdir()
        copy = shutil.copy(path, folder)
        (folder / "live.db-wal").write_bytes(content)
        (folder / "live.db-shm").write_bytes(old_index)
        before = files(folder)
        assert rows(client, copy) == expected, name
        refusal = client.error("sqlite_execute", database=str(copy), sql="DELETE FROM t")
        assert "cannot take SQLite's file locks" in refusal
        assert files(folder) == before
        with contextlib.closing(sqlite3.connect(copy)) as recovered:
            assert [list(row) for row in recovered.execute("SELECT a FROM t")] == expected
        assert files(folder) != before


def test_a_small_query_needs_little_memory_and_a_large_log_is_read(home, path, database):
    home.drop("sqlite")
    home.configure({"plugins": {"sqlite": {"read": [home.user], "limits": {"memory": "64MiB"}}}})
    client = home.serve()
    database.executescript(
        "PRAGMA journal_mode = WAL; CREATE TABLE t(a, filler);"
        f"{COUNT_TO.format(20_000)} INSERT INTO t SELECT i, zeroblob(3500) FROM n"
    )
    assert path.with_name("live.db-wal").stat().st_size > 80_000_000
    assert rows(client, path, "SELECT sum(a) FROM t") == [[20_000 * 20_001 // 2]]
    database.executescript("PRAGMA wal_checkpoint(RESTART); UPDATE t SET a = 0 WHERE rowid = 7")
    # A hole, which could not be read within the time limit.
    with path.open("r+b") as file:
        file.truncate(1 << 40)
    assert rows(client, path, "SELECT a FROM t WHERE rowid IN (7, 19999)") == [[0], [19999]]
