"""The fetch plugin, on a local server and on documents that common libraries write."""

import base64
import datetime
import re

import docx
import openpyxl
import pytest
from reportlab.lib.pdfencrypt import StandardEncryption
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.pdfmetrics import registerFont
from reportlab.pdfbase.ttfonts import TTFont

from fetch_helpers import bytes_of, convert, pdf, refusal, serve, typed
from harness import MockServer, Reply

PROSE = "Tea is made by steeping cured leaves in hot water, and it is drunk everywhere. " * 8
PAGE = f"""<!doctype html><title>Tea</title><style>p {{ color: red }}</style>
<nav><a href="../home">Home</a></nav>
<article><h1>On tea</h1><p>{PROSE}</p><p>{PROSE}</p><script>track()</script>
<table><tr><td>green</td><td>80</td></tr><tr><td>black</td><td>95</td></tr></table></article>"""


@pytest.fixture(scope="module")
def site():
    with MockServer() as site:
        yield site


@pytest.fixture(scope="module")
def client(make_module_home, site):
    return serve(make_module_home(), site.url)


def test_a_page_as_markdown_text_and_source(client, site):
    url = site.route("/drinks/tea/", typed(PAGE))
    markdown = client.ok("fetch_url", url=url)
    assert markdown.startswith(f"[Home]({site.url}/drinks/home)\n\n# On tea\n\nTea is made")
    assert "| green | 80 |\n" in markdown
    article = client.ok("fetch_url", url=url, format="text")
    assert PROSE.strip() in article
    assert not re.search("Home|track|color", article)
    assert client.ok("fetch_url", url=url, format="raw") == PAGE


def test_no_cell_of_a_table_is_lost_or_shifted(client):
    table = """<table><thead><tr><th rowspan=2>tea<th colspan=2>brew<tr><th>°C<th>min</thead>
        <tr><th>green<td>80<td>2
        <tr><th><a href="https://a.test/">black</a><td colspan=2>any</table>"""
    assert re.sub(" +", " ", convert(client, "table.html", table.encode())).splitlines() == [
        "| tea | brew | |",
        "| - | - | - |",
        "| | °C | min |",
        "| green | 80 | 2 |",
        "| [black](https://a.test/) | any | |",
    ]
    layout = f"<table><tr><th>menu<td><h1>Teas</h1>{table}</table>"
    assert convert(client, "layout.html", layout.encode()).startswith("menu\n\n# Teas\n\n| tea |")


def test_pages_add_up_to_the_whole(client, site):
    whole = "строка 🙂\n" * 5000
    arguments, found = {"url": site.route("/long", whole)}, []
    while True:
        page, *notes = client.call("fetch_url", arguments)["content"]
        found.append(page["text"])
        if not notes:
            break
        arguments["start_index"] = int(re.search(r"start_index=(\d+)", notes[0]["text"])[1])
    assert (len(found), "".join(found)) == (3, whole)


def test_redirects_are_followed_within_the_grant_only(client, site, mock):
    site.route("/new", "arrived")
    old = site.route("/old", Reply("", 301, {"Location": "new"}))
    assert client.ok("fetch_url", url=old) == f"arrived\n[Redirected to {site.url}/new]"
    away = site.route("/away", Reply("", 302, {"Location": mock.route("/", "not granted")}))
    assert f"toolcrib grant fetch --net {mock.url}" in client.error("fetch_url", url=away)
    assert not mock.requests
    loop = site.route("/loop", Reply("", 307, {"Location": "/loop"}))
    assert "10 redirects" in client.error("fetch_url", url=loop)


def test_failures_name_their_cause(client, site):
    assert "404" in client.error("fetch_url", url=f"{site.url}/missing")
    image = site.route("/dot", typed(b"\x89PNG\r\n\x1a\n\0", "image/png"))
    assert "image/png" in client.error("fetch_url", url=image)
    deep = site.route("/deep", typed("<div>" * 600 + "x"))
    assert "512 deep" in client.error("fetch_url", url=deep)
    deep = site.route("/deep-formula", typed("<math>" + "<mrow>" * 20_000 + "x"))
    assert "512 deep" in client.error("fetch_url", url=deep)
    assert "not an http" in client.error("fetch_url", url=client.docs.as_uri())
    outside = (client.docs.parent / "other.pdf").as_uri()
    assert "toolcrib grant fetch --read" in client.error("fetch_convert_to_markdown", uri=outside)


@pytest.mark.parametrize("format", ["markdown", "text"])
def test_a_page_nested_nearly_to_the_limit_converts(client, site, format):
    url = site.route("/nested", typed("<div><span>" * 250 + PROSE * 2))
    assert PROSE in client.ok("fetch_url", url=url, format=format)


@pytest.mark.parametrize(
    ("head", "content_type", "encoding"),
    [
        ("", "text/html; charset=Shift_JIS", "shift_jis"),
        ("<meta charset=euc-jp>", "text/html", "euc_jp"),
        ('<meta http-equiv=Content-Type content="text/html; charset=sjis">', "text/html", "sjis"),
        ("", "text/html; charset=iso-8859-1", "utf-16"),
        ("", "text/html", "utf-8-sig"),
    ],
)
def test_a_declared_charset_is_used(client, site, head, content_type, encoding):
    url = site.route("/charset", typed(f"{head}<p>日本語".encode(encoding), content_type))
    assert client.ok("fetch_url", url=url) == "日本語"


def test_an_empty_encoding_is_not_given(client):
    assert convert(client, "plain.txt", "thé".encode(), encoding="") == "thé"


def test_all_the_text_of_a_page_too_large_to_find_an_article_in(client, site):
    url = site.route("/rows", typed(f"<table>{'<tr><td>1<td>2' * 200_000}</table>The end"))
    page, note = client.call("fetch_url", {"url": url, "format": "text", "max_length": 2_000_000})[
        "content"
    ]
    assert page["text"].split() == ["1", "2"] * 200_000 + ["The", "end"]
    assert "all its text" in note["text"]


def test_an_undeclared_charset_is_asked_for(client):
    content = "name;price\r\ncafé;1,50\r\n".encode("cp1252")
    assert "`encoding`" in refusal(client, "prix été.csv", content)
    table = convert(client, "prix été.csv", content, encoding="windows-1252")
    assert table == "| name | price |\n| --- | --- |\n| café | 1,50 |"


def test_a_csv_of_a_million_rows_under_the_default_limits(client):
    content = b"a,b,c,d,e,f\n" + b"1000,some name,3.5,2026-01-01,x,yes\n" * 1_000_000
    assert convert(client, "big.csv", content).endswith(" for more.]")


def test_data_uris_and_json(client):
    def converted(uri):
        return client.ok("fetch_convert_to_markdown", uri=uri)

    assert converted("data:text/html,<b>caf%C3%A9</b>") == "**café**"
    assert converted("data:,caf%C3%A9") == "café"
    source = '{"id": 123456789012345678901234567890, "code": "```"}'
    encoded = base64.b64encode(source.encode()).decode()
    assert converted(f"data:application/json;base64,{encoded}") == f"````json\n{source}\n````"


def test_a_pdf_of_two_hundred_pages_under_the_default_limits(client, site):
    pages = [[f"Café {page}.{row}: {PROSE[:78]}" for row in range(50)] for page in range(200)]
    url = site.route("/report", typed(pdf(pages), "application/octet-stream"))
    markdown = client.ok("fetch_convert_to_markdown", uri=url, max_length=2_000_000)
    expected = [[f"## Page {n} of 200", *lines] for n, lines in enumerate(pages, 1)]
    assert list(filter(None, markdown.splitlines())) == [line for page in expected for line in page]
    middle = client.ok("fetch_url", url=url, start_index=400_000)
    assert middle.startswith(markdown[400_000:420_000])


def test_pdfs_without_readable_text_say_why(client):
    assert "OCR" in convert(client, "scan.pdf", pdf([[]]))
    assert "password" in refusal(client, "locked.pdf", pdf([["text"]], encrypt="secret"))
    assert "damaged" in refusal(client, "cut.pdf", pdf([["text"]])[:300])
    no_printing = StandardEncryption("", "owner", canPrint=0, strength=128)
    assert "visible" in convert(client, "open.pdf", pdf([["visible"]], encrypt=no_printing))


def test_pdf_fonts(client):
    registerFont(TTFont("embedded", "Vera.ttf"))
    assert "Œuvre à 5 €" in convert(
        client, "a.pdf", pdf([["Œuvre à 5 €"]], initialFontName="embedded")
    )
    registerFont(UnicodeCIDFont("HeiseiMin-W3"))
    japanese = pdf([["日本語"]], initialFontName="HeiseiMin-W3")
    assert "fonts may be misread" in convert(client, "b.pdf", japanese)


def test_an_exponent_does_not_join_its_number(client):
    assert convert(client, "power.html", b"10<sup>2</sup> H<sub>2</sub>O") == "10^2^ H2O"
    document = docx.Document()
    document.add_paragraph("10").add_run("2").font.superscript = True
    assert convert(client, "power.docx", bytes_of(document)) == "10^2^"


def m(tag, *parts):
    """An element of a Word equation. Parts that are not elements become runs of text."""
    runs = (it if it.startswith("<") else f"<m:r><m:t>{it}</m:t></m:r>" for it in parts)
    return f"<m:{tag} {docx.oxml.ns.nsdecls('m')}>{''.join(runs)}</m:{tag}>"


def test_sums_and_matrices_in_pages_and_word(client):
    expected = "`∑_(i)^(n) x_(i)=(1, 2; 3, 4)`"
    rows = ["12", "34"]
    cells = ("".join(f"<mtd><mn>{cell}</mn></mtd>" for cell in row) for row in rows)
    page = (
        "<math><munderover><mo>∑</mo><mi>i</mi><mi>n</mi></munderover><mspace/>"
        "<msub><mi>x</mi><mi>i</mi></msub><mo>=</mo>"
        f"<mfenced><mtable>{''.join(f'<mtr>{row}</mtr>' for row in cells)}</mtable></mfenced>"
    )
    assert convert(client, "sum.html", page.encode()) == expected

    term = m("e", m("sSub", m("e", "x"), m("sub", "i")))
    total = m("nary", m("naryPr", '<m:chr m:val="∑"/>'), m("sub", "i"), m("sup", "n"), term)
    matrix = m("m", *(m("mr", *(m("e", cell) for cell in row)) for row in rows))
    document = docx.Document()
    equation = m("oMath", total, "=", m("d", m("e", matrix)))
    document.add_paragraph()._p.append(docx.oxml.parse_xml(equation))
    expected = r"$\sum_{i}^{n}{x_{i}}=\left(\begin{matrix} 1 & 2 \\ 3 & 4 \end{matrix}\right)$"
    assert convert(client, "sum.docx", bytes_of(document)) == expected


def test_a_formula_keeps_its_structure(client):
    half = "<mfrac><mn>1</mn><mn>2</mn></mfrac>"
    square = "<msup><mi>x</mi><mn>2</mn></msup>"
    root = "<msqrt><mi>y</mi><mo>+</mo><mn>1</mn></msqrt>"
    formula = f"<mrow>{half} {square} <mo>&lt;</mo> {root}</mrow><annotation>TeX</annotation>"
    page = f"<p>So <math><semantics>{formula}</semantics></math>.".encode()
    expected = "So `(1/2)x^(2)<sqrt(y+1)`."
    assert convert(client, "formula.html", page) == expected

    half = m("f", m("num", "1"), m("den", "2"))
    square = m("sSup", m("e", "x"), m("sup", "2"))
    root = m("rad", m("deg"), m("e", "y+1"))
    document = docx.Document()
    paragraph = document.add_paragraph("So ")
    paragraph._p.append(docx.oxml.parse_xml(m("oMath", half, square, "&lt;", root)))
    paragraph.add_run(".")
    expected = r"So $\frac{1}{2}x^{2}<\sqrt{y+1}$."
    assert convert(client, "formula.docx", bytes_of(document)) == expected


def test_a_word_document(client):
    document = docx.Document()
    document.add_heading("Plan", 2)
    paragraph = document.add_paragraph("Brew ")
    for run in ("str", "ong "):
        paragraph.add_run(run).bold = True
    paragraph.add_run("thé & milk")
    for text, style in [("cup", "List Bullet"), ("boil", "List Number"), ("pour", "List Number")]:
        document.add_paragraph(text, style)
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text = "both"
    table.cell(0, 2).text = "last"
    table.cell(1, 1).text = "a|b"
    assert convert(client, "plan.docx", bytes_of(document)).split("\n\n") == [
        "## Plan",
        "Brew **strong** thé & milk",
        "- cup",
        "1. boil\n2. pour",
        "|  |  |  |\n| --- | --- | --- |\n| both |  | last |\n|  | a\\|b |  |",
    ]


def test_tracked_changes_read_as_accepted(client):
    document = docx.Document()
    paragraph = document.add_paragraph("Due ")._p
    for change, tag, text in [("del", "delText", "Monday"), ("ins", "t", "Friday")]:
        run = f"<w:r><w:{tag}>{text}</w:{tag}></w:r>"
        xml = f"<w:{change} {docx.oxml.ns.nsdecls('w')}>{run}</w:{change}>"
        paragraph.append(docx.oxml.parse_xml(xml))
    assert convert(client, "changed.docx", bytes_of(document)) == "Due Friday"


def test_a_workbook(client):
    workbook = openpyxl.Workbook()
    sheet = workbook.active
    sheet.title = "Orders"
    sheet.append(["Spring orders"])
    sheet.append([])
    sheet.append(["day", "sum", "code", "took"])
    sheet.append([datetime.date(2026, 3, 1), 0.1 + 0.2, "007", datetime.timedelta(hours=26)])
    sheet.append([datetime.datetime(2026, 3, 2, 9, 30), "=B4*2", None, True])
    stray = workbook.create_sheet("Stray")
    stray["A1"], stray["XFD1048576"] = "near", "far"
    assert convert(client, "orders.xlsx", bytes_of(workbook)).split("\n\n") == [
        "## Orders",
        "Spring orders",
        "| day | sum | code | took |\n| --- | --- | --- | --- |\n"
        "| 2026-03-01 | 0.3 | 007 | 26:00:00 |\n| 2026-03-02 09:30:00 | =B4*2 |  | TRUE |",
        "## Stray",
        "near",
        "|  | far |\n| --- | --- |",
    ]


def test_a_damaged_office_file_is_named(client):
    assert "damaged" in refusal(client, "a.docx", bytes_of(docx.Document())[:5000])
    assert "damaged" in refusal(client, "a.doc", bytes.fromhex("d0cf11e0a1b11ae1"))
