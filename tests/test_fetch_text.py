"""How fetch reads addresses, pages text and reads CSV.

These are not unit tests, which would build its converters a second time, natively.
"""

import pytest

from harness import Reply


@pytest.fixture
def client(home, mock):
    home.drop("fetch")
    home.configure({"plugins": {"fetch": {"net": [mock.url]}}})
    return home.serve()


def csv_at(mock, text):
    return mock.route("/table.csv", Reply(text, headers={"content-type": "text/csv"}))


def test_an_address_without_a_scheme_may_hold_another(client):
    assert "--net https://a.test" in client.error("fetch_url", url="a.test/copy/http://b.test")


def test_pages_count_characters_and_say_how_to_go_on(client, mock):
    url = mock.route("/text", Reply("añb🙂c", headers={"content-type": "text/plain"}))
    page = {"url": url, "max_length": 2}
    cut = "b🙂\n[Cut at character 4 of 5: call again with start_index=4 for more.]"
    assert client.ok("fetch_url", start_index=2, **page) == cut
    assert client.ok("fetch_url", start_index=4, **page) == "c"
    assert "has 5 characters" in client.error("fetch_url", start_index=5, **page)


def test_stopping_early_changes_nothing_before_the_stop(client, mock):
    url = csv_at(mock, "Title\na,b\n" + "one,two\n" * 20 + "1,2,3,,\n")
    whole = client.ok("fetch_url", url=url)
    for length in range(1, 100):
        assert client.ok("fetch_url", url=url, max_length=length).startswith(whole[:length])


def test_the_delimiter_is_the_one_that_makes_a_table(client, mock):
    for csv in [
        'name,price\n"Tea, green","1,5"\n',
        "name;price\r\nTea, green;1,5\r\n;\r\n",
        "name\tprice\t\n\nTea, green\t1,5\t",
        "sep=|\nname|price\nTea, green|1,5",
    ]:
        table = client.ok("fetch_url", url=csv_at(mock, csv))
        assert table == "| name | price |\n| --- | --- |\n| Tea, green | 1,5 |", csv


def test_a_title_stays_above_the_table_and_text_in_its_cell(client, mock):
    table = client.ok("fetch_url", url=csv_at(mock, 'Prices,\n,\na,b\n"x|y\nz",2,extra\n'))
    assert table == "Prices\n\n| a | b |  |\n| --- | --- | --- |\n| x\\|y<br>z | 2 | extra |"


def test_an_open_quote_is_named(client, mock):
    assert "line 2" in client.error("fetch_url", url=csv_at(mock, 'a,b\n1,"two\n3,4\n'))
