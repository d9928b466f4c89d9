"""Later pages come from what the fetch plugin holds: for whom, and for how long."""

import itertools
import re

import pytest

from fetch_helpers import archive, pdf, saved, serve, typed
from harness import MockServer, text, wait_for

CSV = "n,name\n" + "".join(f"{number},thé\n" for number in range(150_000))
ITEM = "<item><title>{}</title><description>Some words on tea.</description></item>"
FEED = f"<rss version='2.0'><channel>{''.join(map(ITEM.format, range(300)))}</channel></rss>"


@pytest.fixture(scope="module")
def site():
    with MockServer() as site:
        yield site


@pytest.fixture(scope="module")
def client(make_module_home, site):
    return serve(make_module_home(), site.url)


def changing(site, path):
    """Each download gives the next digit, ten times."""
    versions = itertools.count(1)
    return site.route(path, lambda _: str(next(versions)) * 10)


def character(client, url, index):
    return client.ok("fetch_url", url=url, start_index=index, max_length=1)[0]


def pages(client, url, length):
    arguments, found = {"url": url, "max_length": length}, []
    while True:
        page, *notes = client.call("fetch_url", arguments)["content"]
        found.append(page["text"])
        if not notes:
            return found
        arguments["start_index"] = int(re.search(r"start_index=(\d+)", notes[0]["text"])[1])


@pytest.mark.parametrize(
    ("name", "make", "length"),
    [
        ("rows.csv", lambda: CSV, 200_000),
        ("feed.xml", lambda: FEED, 1000),
        ("a.zip", lambda: archive({"a.csv": CSV[:5000], "b.xml": FEED, "c.txt": "end"}), 1000),
        ("a.pdf", lambda: pdf([[f"Words on page {n}."] * 5 for n in range(40)]), 500),
    ],
)
def test_all_pages_take_one_download_and_add_up(client, site, name, make, length):
    url = site.route(f"/{name}", typed(make(), "application/octet-stream"))
    before = len(site.requests)
    found = pages(client, url, length)
    assert len(found) > 5
    assert len(site.requests) == before + 1
    assert "".join(found) == "".join(pages(client, url, 2_000_000))


def test_a_first_page_is_always_fresh(client, site):
    url, other = changing(site, "/fresh"), changing(site, "/other")
    assert character(client, url, 0) + character(client, other, 0) == "11"
    assert [character(client, url, index) for index in (1, 2, 0, 1)] == list("1122")
    assert client.ok("fetch_url", url=url, start_index=9, format="raw") == "3"


def test_the_longest_unread_document_makes_way(client, site):
    urls = [changing(site, f"/many/{number}") for number in range(17)]
    assert {character(client, url, 0) for url in urls} == {"1"}
    assert character(client, urls[-1], 1) + character(client, urls[0], 1) == "12"


def test_a_changed_or_deleted_file_is_noticed(client):
    arguments = {"uri": saved(client, "notes.txt", b"old"), "max_length": 1}
    assert client.ok("fetch_convert_to_markdown", **arguments)[0] == "o"
    saved(client, "notes.txt", b"newer")
    assert client.ok("fetch_convert_to_markdown", **arguments, start_index=1)[0] == "e"
    (client.docs / "notes.txt").unlink()
    assert "cannot read" in client.error("fetch_convert_to_markdown", **arguments, start_index=2)


def test_a_revoked_grant_leaves_nothing_readable(home, site):
    client, url = serve(home, site.url), changing(site, "/revoked")
    assert character(client, url, 0) + character(client, url, 1) == "11"
    home.run("revoke", "fetch", "--net", site.url)
    later = {"url": url, "start_index": 1, "max_length": 1}
    wait_for(lambda: "toolcrib grant fetch --net" in text(client.call("fetch_url", later)))


def test_callers_do_not_share_documents(home, site):
    home.drop("fetch")
    home.configure({"plugins": {"fetch": {"net": [site.url]}}})
    tokens = [home.token(name) for name in ("one", "other")]
    server = home.serve_http(auth=True)
    one, other = (server.client(token=token) for token in tokens)
    one.wait_for_tool("fetch_url")
    url = changing(site, "/callers")
    assert character(one, url, 0) + character(other, url, 1) + character(one, url, 1) == "121"
