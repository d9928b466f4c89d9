"""The sqlite plugin queries a CSV file as a table."""

import json

import pytest

SALES = (
    "zip,id,city,amount,units\n"
    '00501,12345678901234567890,"Köln; ""Nord""\nOst",1200.5,9\n'
    "10001,2,Bern,-0.25,10\n"
    "90210,3,,,100\n"
)
ROWS = [
    ["00501", "12345678901234567890", 'Köln; "Nord"\nOst', 1200.5, 9],
    ["10001", "2", "Bern", -0.25, 10],
    ["90210", "3", None, None, 100],
]
GERMAN = SALES.replace(",", ";").replace("1200.5", "1.200,50").replace("0.25", "0,25")


@pytest.fixture(scope="module")
def served(make_module_home):
    home = make_module_home()
    home.drop("sqlite")
    home.configure({"plugins": {"sqlite": {"write": [home.user]}}})
    return home.serve(), home.user / "my sales.CSV"


def ask(served, content, sql="SELECT * FROM csv", how="ok", **arguments):
    client, path = served
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    answer = getattr(client, how)("sqlite_query", database=str(path), sql=sql, **arguments)
    return json.loads(answer) if how == "ok" else answer


@pytest.mark.parametrize(
    "content",
    [
        SALES,
        SALES.rstrip(),
        SALES.encode("utf-8-sig"),
        SALES.replace(",", "\t").encode("utf-16"),
        SALES.replace("\n", "\r\n").replace("\r\nOst", "\nOst"),
        SALES.replace("\n", "\r").replace("\rOst", "\nOst"),
        SALES.replace(",", "|"),
        SALES.replace("1200.5", '"1,200.50"').replace("-0.25", "(0.25)").replace(",,,", ",,N/A,"),
        "\n" + SALES.replace("10\n", "10,,\n\n,,,,\n"),
        GERMAN,
        "\ufeffsep=;\r\n" + GERMAN,
    ],
    ids=range(11),
)
def test_a_table_is_the_same_however_it_was_saved(served, content):
    assert ask(served, content) == {"columns": SALES.split("\n")[0].split(","), "rows": ROWS}


def test_numbers_compare_as_numbers_and_codes_as_text(served):
    sql = """SELECT sum(amount), max(units), sum(units > 9), sum(zip = '00501'), sum(zip = 10001),
                    sum(id = '12345678901234567891') FROM csv"""
    assert ask(served, SALES, sql)["rows"] == [[1200.25, 100, 2, 1, 1, 0]]
    client, path = served
    table = json.loads(client.ok("sqlite_describe_table", database=str(path), table="csv"))
    assert [it["type"] for it in table["columns"]] == ["TEXT", "TEXT", "TEXT", "REAL", "INTEGER"]
    assert "no such column" in ask(served, SALES, 'SELECT "amuont" FROM csv', "error")
    assert "cannot write" in ask(served, SALES, "DELETE FROM csv", "error")
    assert "only be queried" in client.error("sqlite_execute", database=str(path), sql="VACUUM")


@pytest.mark.parametrize(
    ("written", "read", "note"),
    [
        (["$1,200.50", "-$3", "$5"], [1200.5, -3, 5], "is in $"),
        (["7,5 %", "10 %"], [7.5, 10], "is in %"),
        (["1\u202f234,5", "\u22122", "1e3", "4-"], [1234.5, -2, 1000, -4], None),
        (["1'234.5", "12,34,567", " .5 "], [1234.5, 1234567, 0.5], None),
        (["1.234", "0.500"], [1.234, 0.5], None),
        (["1", "2", "soon"], [1, 2, "soon"], '"soon" near line 4'),
        (["1.234", "5"], None, "decimal mark or a thousands separator"),
        (["1.5", "2,5"], None, "mixes decimal points and commas"),
        (["$1", "€2"], None, "another unit"),
        (["+4915112345678", "5"], None, None),
        (["9007199254740993", "5"], None, None),
        (["12E999", "5"], None, None),
        (["0.1", "-2.675", "0.30000000000000004"], [0.1, -2.675, 0.30000000000000004], None),
        (["192.168.100.200", "192.168.100.201"], None, None),
        (["NA", "DE", "7"], [None, "DE", 7], '"DE" near line 3'),
        (["NA", "DE", "FR"], None, None),
        (["01.02.2024", "2024-02-01", "10.0.0.1", "--5"], None, "do not sort"),
        (["2024-02-01", "1.2.3"], None, None),
    ],
)
def test_a_column_is_numbers_or_stays_as_written(served, written, read, note):
    result = ask(served, "key;value\n" + "".join(f"k;{value}\n" for value in written))
    assert [value for _, value in result["rows"]] == (read or written)
    assert note in result["note"] if note else "note" not in result


def test_every_cell_gets_a_column_whatever_the_header(served):
    result = ask(served, 'a,A,,a_2," b\n""c"" "\n1,2,3,4,5,6\n7\n')
    assert result["columns"] == ["a", "A_3", "column_3", "a_2", 'b "c"', "column_6"]
    assert result["rows"] == [[1, 2, 3, 4, 5, 6], [7, None, None, None, None, None]]
    assert "more cells than the header" in result["note"]
    assert ask(served, "amount\n1,5\n2,25\n")["rows"] == [[1.5], [2.25]]
    assert ask(served, "a, b\n1, tea\n")["rows"] == [[1, "tea"]]
    assert ask(served, "a,b\n") == {"columns": ["a", "b"], "rows": []}


def test_titles_totals_and_a_missing_header_are_pointed_out(served):
    result = ask(served, "Sales 2026\n\nitem,amount\ntea,1\njam,2\nTotal,3\n")
    assert result["columns"] == ["item", "amount"]
    assert '"Sales 2026"' in result["note"] and "rowid < 3" in result["note"]
    assert "csv_header=false" in ask(served, "tea,1\njam,2\n")["note"]
    assert ask(served, "tea,1\njam,2\n", csv_header=False) == {
        "columns": ["column_1", "column_2"],
        "rows": [["tea", 1], ["jam", 2]],
    }


def test_a_file_that_cannot_be_read_says_why(served):
    for content, reason in [
        ("\n,,\n", "it is empty"),
        ('a,b\n1,"two\n3,4\n', "line 2 opens a quote that never closes"),
        ("a,b\n1,Köln\n".encode("cp1252"), "line 2 is not UTF-8"),
        (b"PK\x03\x04\x00\x00", "is not UTF-8"),
        ("a," * 2001, "over 2000 columns"),
        ("a," * 1999 + "\n" + "1,1\n" * 7000, "10000000 cells"),
        ("a\n" + "1\n" * 2_000_001, "2000000 rows"),
        (bytes(100_000_001), "over 100 MB"),
    ]:
        assert reason in ask(served, content, how="error")


def test_a_large_file_is_aggregated_under_the_default_limits(served):
    count = 200_000
    lines = (f"{n:07},region {n % 7},{n % 1000}.25,{'x' * 60}\n" for n in range(count))
    sql = "SELECT sum(amount), max(id) FROM csv GROUP BY region ORDER BY region LIMIT 1"
    total = sum(n % 1000 + 0.25 for n in range(0, count, 7))
    result = ask(served, "id,region,amount,note\n" + "".join(lines), sql)
    assert result["rows"] == [[total, "0199997"]]
