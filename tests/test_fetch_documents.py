"""The fetch plugin on sheets, slides, PDF tables, notebooks, feeds, messages and archives."""

import io
import json
import struct
from email.message import EmailMessage

import openpyxl
import pytest
from PIL import Image
from reportlab.lib.utils import ImageReader
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus import SimpleDocTemplate, Table

from fetch_helpers import (
    TOWNS,
    archive,
    bytes_of,
    check_workbook,
    compound_file,
    convert,
    refusal,
    report,
    rows,
    serve,
    slides,
    workbook,
)


@pytest.fixture(scope="module")
def client(make_module_home):
    return serve(make_module_home())


def test_a_sheet_reads_as_a_spreadsheet_shows_it(client):
    markdown = convert(client, "book.xlsx", workbook())
    check_workbook(markdown)
    assert "## Costs (hidden)\n\n| rent | 900 |" in markdown


def test_a_hidden_row_and_a_sign_shown_by_colour_are_not_lost(client):
    book = openpyxl.Workbook()
    book.active.append(["a", "b"])
    book.active.append(["loss", -5])
    book.active["B2"].number_format = "0.00;[Red]0.00"
    book.active.row_dimensions[2].hidden = True
    assert rows(convert(client, "loss.xlsx", bytes_of(book)))[1] == ["loss", "-5.00"]


def test_merged_cells_cannot_multiply_a_sheet(client):
    book = openpyxl.Workbook()
    for row in range(2000):
        book.active.append([None if row else "x" * 30_000, row])
    book.active.merge_cells("A1:A2000")
    assert "merged cells repeat more than" in refusal(client, "merged.xlsx", bytes_of(book))


def test_slides_have_numbers_notes_and_tables(client):
    first, second = convert(client, "deck.pptx", slides()).split("\n\n# Slide 2\n\n")
    assert first.startswith("# Slide 1\n\n## Harvest\n\n")
    assert first.endswith("Thé grows on 10^2^ farms.\n\n> Speak slowly.")
    assert rows(second) == TOWNS


def test_a_merged_cell_in_word_is_in_each_of_its_rows(client):
    assert rows(convert(client, "report.docx", report())) == TOWNS


@pytest.mark.parametrize("style", [[], [("GRID", (0, 0), (-1, -1), 0.5, "black")]])
def test_a_sparse_pdf_table_keeps_its_rows(client, style):
    table = [
        ["Product", "Place", "Expected", "Actual", "Change", "Status"],
        ["TEA-101", "A-12", "450", "450", "0", "OK"],
        ["TEA-102", "A-13", "300", "", "", "LATE"],
        ["", "C-15", "", "", "+15", ""],
        ["TEA-103", "D-22", "170", "156", "-14", "LOW"],
        ["", "E-01", "$80", "", "", ""],
        ["TEA-104", "F-08", "920", "935", "+15", "OK"],
    ]
    SimpleDocTemplate(buffer := io.BytesIO()).build([Table(table, 70, style=style)])
    assert rows(convert(client, "stock.pdf", buffer.getvalue())) == table


def test_a_scanned_page_spoils_no_other_and_gives_its_hidden_text(client):
    canvas = Canvas(io.BytesIO())
    canvas.drawString(40, 800, "A typed page.")
    for hidden in ("", "Words that a scanner recognised on this page of the report."):
        canvas.showPage()
        canvas.drawImage(ImageReader(Image.new("L", (1200, 1700), 200)), 0, 0, 595, 842)
        canvas.drawString(40, 800, hidden, mode=3)
    canvas.showPage()
    _, typed, scan, recognised = convert(client, "scan.pdf", canvas.getpdfdata()).split("## Page")
    assert "A typed page." in typed
    assert "OCR" in scan
    assert hidden in recognised


def test_a_notebook(client):
    outputs = [
        {"output_type": "stream", "text": ["a\n", "```\n"]},
        {"output_type": "execute_result", "data": {"text/plain": "2", "text/html": "<b>2</b>"}},
        {"output_type": "display_data", "data": {"image/png": "AAAA", "text/plain": "<Figure>"}},
        {"output_type": "error", "ename": "KeyError", "evalue": "'x'", "traceback": []},
    ]
    cells = [
        {"cell_type": "markdown", "source": ["# Thé\n", "Notes"]},
        {"cell_type": "code", "source": "1 + 1", "outputs": outputs},
    ]
    notebook = json.dumps({"metadata": {"language_info": {"name": "python"}}, "cells": cells})
    assert convert(client, "a.ipynb", notebook.encode()).split("\n\n") == [
        "# Thé\nNotes",
        "```python\n1 + 1\n```",
        "````output\na\n```\n````",
        "```output\n2\n```",
        "```output\n[A picture.]\n```",
        "```output\nKeyError: 'x'\n```",
    ]
    assert "notebook is damaged" in refusal(client, "a.ipynb", notebook[:50].encode())


RSS = """<?xml version="1.0" encoding="ISO-8859-1"?><!-- made by a script -->
<rss version="2.0"><channel><title>Thé</title><item><title>Spring</title>
<link>https://a.test/news/1</link><pubDate>Sun, 01 Mar 2026 10:00:00 +0100</pubDate>
<description><![CDATA[<p>See <a href="2">more</a>.]]></description></item></channel></rss>"""
ATOM = """<feed xmlns="http://www.w3.org/2005/Atom"><title>Thé</title><entry><title>Spring</title>
<link href="https://a.test/news/1"/><updated>2026-03-01T09:00:00Z</updated>
<content type="html">See &lt;a href="2">more&lt;/a>.</content></entry></feed>"""


@pytest.mark.parametrize("feed", [RSS.encode("latin-1"), ATOM.encode()], ids=["rss", "atom"])
def test_a_feed(client, feed):
    assert convert(client, "feed.xml", feed).split("\n\n") == [
        "# Thé",
        "## Spring",
        "2026-03-01T09:00:00+00:00, https://a.test/news/1",
        "See [more](https://a.test/news/2).",
    ]


def test_other_xml_stays_as_it_is(client):
    assert convert(client, "farm.xml", b"<feed>oats</feed>") == "<feed>oats</feed>"


MESSAGE = [
    "From: Zoë <zoe@a.test>\nTo: bo@a.test\nCc: Al <al@a.test>\n"
    "Date: 2026-03-01T09:00:00Z\nSubject: Thé",
    "It costs **5 €**.",
    "# Attachment: prices.csv",
    "| tea | 5 |\n| --- | --- |",
    "# Attachment: forwarded",
    "Subject: Earlier",
    "Hello.",
]


def test_an_eml_message(client):
    message, earlier = EmailMessage(), EmailMessage()
    message["From"], message["To"], message["Cc"] = (
        "Zoë <zoe@a.test>",
        "bo@a.test",
        "Al <al@a.test>",
    )
    message["Date"], message["Subject"] = "Sun, 01 Mar 2026 09:00:00 +0000", "Thé"
    message.set_content("It costs 5 €.")
    message.add_alternative("It costs <b>5 €</b>.", subtype="html", charset="cp1252")
    message.add_attachment("tea,5", subtype="csv", filename="prices.csv")
    earlier["Subject"] = "Earlier"
    earlier.set_content("Hello.")
    message.add_attachment(earlier, filename="forwarded")
    assert convert(client, "a.eml", bytes(message)).split("\n\n") == MESSAGE
    assert "not an e-mail message" in refusal(client, "a.eml", b"Only a line.")
    assert "CR alone" in refusal(client, "a.eml", bytes(message).replace(b"\n", b"\r"))


@pytest.mark.parametrize(("kind", "encoding"), [("001F", "utf-16le"), ("001E", "cp1252")])
def test_an_outlook_message(client, kind, encoding):
    def storage(header, properties):
        streams = {"__properties_version1.0": bytes(header)}
        for tag, value in properties.items():
            if isinstance(value, int):
                streams["__properties_version1.0"] += struct.pack("<HHIQ", 3, tag, 6, value)
            elif isinstance(value, str):
                streams[f"__substg1.0_{tag:04X}{kind}"] = value.encode(encoding)
            else:
                streams[f"__substg1.0_{tag:04X}{'000D' if type(value) is dict else '0102'}"] = value
        return streams

    sent = (1772355600 + 11644473600) * 10**7
    body = {0x1000: "It costs 5 €.", 0x1013: "It costs <b>5 €</b>.".encode(), 0x3FDE: 65001}
    headers = {0x0C1A: "Zoë", 0x5D01: "zoe@a.test", 0x0037: "Thé", 0x0039: sent, 0x3FFD: 1252}
    earlier = storage(24, {0x0037: "Earlier", 0x1000: "Hello."})
    message = storage(32, headers | body) | {
        "__recip_version1.0_#00000000": storage(8, {0x0C15: 1, 0x3003: "bo@a.test"}),
        "__recip_version1.0_#00000001": storage(8, {0x0C15: 2, 0x3001: "Al", 0x39FE: "al@a.test"}),
        "__attach_version1.0_#00000000": storage(8, {0x3707: "prices.csv", 0x3701: b"tea,5"}),
        "__attach_version1.0_#00000001": storage(8, {0x3001: "forwarded", 0x3701: earlier}),
    }
    assert convert(client, "a.msg", compound_file(message)).split("\n\n") == MESSAGE


def test_an_archive_gives_each_file_or_says_why_not(client):
    files = {
        "docs/": "",
        "docs/report.docx": report(),
        "cut.pdf": "%PDF-1.4",
        "dot.png": b"\x89PNG\0",
        "inner.zip": archive({"a\nb.txt": "thé"}),
    }
    count, word, cut, dot, inner = convert(client, "a.zip", archive(files)).split("\n\n# File: ")
    assert count == "Files in this archive: 4"
    assert rows(word) == TOWNS
    assert cut.startswith("cut.pdf\n\n[Not converted: the PDF is damaged")
    assert dot == "dot.png\n\n[Binary, 5 bytes.]"
    assert inner == "inner.zip\n\nFiles in this archive: 1\n\n## File: a b.txt\n\nthé"


def declaring(size, content):
    """The archive, with another size for its last file."""
    at = content.rindex(b"PK\1\2") + 24
    return content[:at] + struct.pack("<I", size) + content[at + 4 :]


def test_archives_past_a_limit_are_refused(client):
    small = archive({"a.txt": "a" * 1000})
    assert "unpacks to more than" in refusal(client, "a.zip", declaring(300 << 20, small))
    assert "unpacks to more than" in refusal(client, "a.docx", declaring(300 << 20, report()))
    assert "larger than 33554432" in convert(client, "a.zip", declaring(40 << 20, small))
    assert "[Not converted: " in convert(client, "a.zip", declaring(10, small))
    many = archive({str(number): "" for number in range(10_001)})
    assert "more than 10000 files" in refusal(client, "a.zip", many)


def test_nested_archives_share_the_limits(client):
    large = declaring(200 << 20, archive({"a.txt": "a"}))
    markdown = convert(client, "a.zip", archive({"1.zip": large, "2.zip": large}))
    assert ["unpacks to more" in part for part in markdown.split("2.zip")] == [False, True]
    nested = archive({"a.txt": "the core"})
    for depth in range(1, 5):
        markdown = convert(client, "a.zip", nested)
        assert ("the core" in markdown, "nest more than 3" in markdown) == (depth < 4, depth == 4)
        nested = archive({"a.zip": nested})
