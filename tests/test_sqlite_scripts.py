"""Each statement given to the sqlite plugin takes effect, or is refused by name."""

import json

import pytest

SHOP = """
    CREATE TABLE parent(id INTEGER PRIMARY KEY, name);
    CREATE TABLE child(parent REFERENCES parent ON DELETE CASCADE);
    INSERT INTO parent VALUES (1, 'a'), (2, 'b');
    INSERT INTO child VALUES (1), (2), (2);
"""
ALTER = """
    CREATE TABLE new(id INTEGER PRIMARY KEY, name TEXT NOT NULL);
    INSERT INTO new SELECT * FROM parent;
    DROP TABLE parent;
    ALTER TABLE new RENAME TO parent;
"""
OFF, ON = "PRAGMA foreign_keys=OFF;", "PRAGMA foreign_keys=ON;"


class Shop:
    def __init__(self, client, database):
        self.client, self.database = client, database

    def execute(self, sql):
        return json.loads(self.client.ok("sqlite_execute", database=self.database, sql=sql))

    def rows(self, sql):
        return json.loads(self.client.ok("sqlite_query", database=self.database, sql=sql))["rows"]

    def state(self):
        return [self.rows(f"SELECT * FROM {name}") for name in ["sqlite_schema", "parent", "child"]]

    def refusal(self, sql):
        before = self.state()
        message = self.client.error("sqlite_execute", database=self.database, sql=sql)
        assert self.state() == before
        return message


@pytest.fixture(scope="module")
def client(make_module_home):
    home = make_module_home()
    home.drop("sqlite")
    client = home.serve()
    client.wait_for_tool("sqlite_query")
    return client


@pytest.fixture
def shop(client, tmp_path):
    shop = Shop(client, f"/data/{tmp_path.name}.db")
    shop.execute(SHOP)
    return shop


@pytest.mark.parametrize(
    "script",
    [
        f"{OFF} BEGIN; {ALTER} PRAGMA foreign_key_check; COMMIT; {ON}",
        f"-- A comment\npragma main.FOREIGN_KEYS('no'); {ALTER}",
        f"BEGIN; {OFF} {ALTER} {ON} COMMIT",
        f"{OFF} {ALTER} {ON} {OFF} {ALTER} {ON}",
        f"PRAGMA defer_foreign_keys=ON; {OFF} {ALTER} {ON} PRAGMA defer_foreign_keys=OFF",
        f"{OFF} PRAGMA legacy_alter_table=ON; {ALTER} PRAGMA legacy_alter_table=OFF",
    ],
)
def test_the_recipe_for_altering_a_table_keeps_child_rows(shop, script):
    shop.execute(script)
    assert shop.rows("SELECT * FROM child") == [[1], [2], [2]]
    assert "NOT NULL" in shop.rows("SELECT sql FROM sqlite_schema WHERE name = 'parent'")[0][0]
    shop.execute("DELETE FROM parent WHERE id = 2")
    assert shop.rows("SELECT * FROM child") == [[1]]


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        (ALTER, "DROP TABLE parent would delete or change the rows of child"),
        ("DROP TABLE parent", "PRAGMA foreign_keys = OFF"),
        (OFF, "PRAGMA foreign_keys lasts only"),
        (f"DELETE FROM child WHERE parent = 1; {OFF} {ALTER}", "PRAGMA foreign_keys cannot"),
        (f"{OFF} {ALTER} {ON} DELETE FROM parent", "PRAGMA foreign_keys cannot"),
        (f"{OFF} DELETE FROM parent; PRAGMA foreign_key_check", "foreign_key_check found"),
        (f"{OFF} BEGIN; {ALTER} COMMIT; {ON} SELECT nothing", "nothing was changed"),
        ("INSERT INTO child VALUES (9); PRAGMA defer_foreign_keys = OFF", "FOREIGN KEY"),
        ("PRAGMA foreign_keys = of; DELETE FROM parent", "is ON or OFF"),
        ("PRAGMA foreign_key = OFF; DELETE FROM parent", "no PRAGMA foreign_key"),
        ("PRAGMA foreign_key_chek", "no PRAGMA foreign_key_chek"),
        ("PRAGMA journal_mode = OFF; DELETE FROM child", "PRAGMA journal_mode cannot"),
        ("PRAGMA page_size = 512; DELETE FROM child", "PRAGMA page_size cannot"),
        ("PRAGMA auto_vacuum = FULL", "PRAGMA auto_vacuum cannot"),
        ("PRAGMA encoding = 'UTF-16'", "PRAGMA encoding cannot"),
        ("PRAGMA recursive_triggers = ON", "PRAGMA recursive_triggers lasts only"),
        ("BEGIN; DELETE FROM child", "BEGIN has no COMMIT"),
        ("COMMIT", "COMMIT has no BEGIN"),
        ("ROLLBACK", "ROLLBACK is not"),
        ("SAVEPOINT s; DELETE FROM child", "SAVEPOINT s has no RELEASE"),
        ("CREATE TEMP TABLE copy AS SELECT * FROM child", "TEMP"),
        ("ATTACH '' AS other; CREATE TABLE other.t(a)", "ATTACH"),
        ("DELETE FROM child\0 WHERE parent = 1", "NUL"),
        ("DELETE FROM child; VACUUM", "VACUUM"),
    ],
)
def test_what_would_be_ignored_or_lose_rows_is_refused(shop, script, cause):
    assert cause in shop.refusal(script)


def test_what_can_take_effect_does(shop):
    shop.execute(
        """PRAGMA encoding = "UTF-8"; PRAGMA foreign_keys = ON; PRAGMA user_version = 7;
        CREATE TEMP TABLE doomed AS SELECT 1 AS id;
        SAVEPOINT s; DELETE FROM child; ROLLBACK TO s; RELEASE s;
        PRAGMA case_sensitive_like = ON;
        DELETE FROM parent WHERE id IN doomed OR name LIKE 'B';"""
    )
    assert shop.rows("PRAGMA user_version") == [[7]]
    assert shop.rows("SELECT * FROM child") == [[2], [2]]
    shop.execute("DROP TABLE parent; DROP TABLE child")
    assert shop.rows("SELECT name FROM sqlite_schema") == []


@pytest.mark.parametrize("sql", [OFF, "BEGIN", "SAVEPOINT s", "PRAGMA nonsense", "ATTACH '' AS a"])
def test_a_query_refuses_what_would_end_with_its_connection(shop, sql):
    assert sql.split()[0] in shop.client.error("sqlite_query", database=shop.database, sql=sql)


def test_returned_rows_that_are_cut_say_so(shop):
    done = shop.execute(
        "WITH RECURSIVE n(i) AS (SELECT 3 UNION ALL SELECT i + 1 FROM n WHERE i < 202)"
        "INSERT INTO parent SELECT i, i FROM n RETURNING id"
    )
    assert (done["changes"], len(done["returned"])) == (200, 100)
    assert "only the first rows" in done["note"]


def test_a_page_is_15_kb_unless_the_caller_asks_for_more(shop):
    shop.execute("".join(f'CREATE TABLE t{n:03}("{"c" * 200}");' for n in range(300)))
    listed = shop.client.ok("sqlite_list_tables", database=shop.database)
    assert len(listed) < 16_000 and "of 302" in json.loads(listed)["note"]
    arguments = {"database": shop.database, "sql": "SELECT sql, sql FROM sqlite_schema"}
    page = shop.client.ok("sqlite_query", **arguments)
    assert 14_000 < len(page) < 16_000
    assert json.loads(page)["next_offset"] == len(json.loads(page)["rows"])
    whole = json.loads(shop.client.ok("sqlite_query", **arguments, limit=302, max_bytes=200_000))
    assert len(whole["rows"]) == 302 and "next_offset" not in whole
