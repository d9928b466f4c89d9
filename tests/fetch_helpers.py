"""A server with the fetch plugin, and documents to give it."""

import datetime
import io
import struct
import zipfile

import docx
import openpyxl
import pptx
from pptx.util import Inches
from reportlab.pdfgen.canvas import Canvas

from harness import Reply

# A value, its number format, and what a spreadsheet shows. Dates are always in ISO form.
FORMATS = [
    (0.075, "0.0%", "7.5%"),
    (1200.5, '"€"#,##0.00', "€1,200.50"),
    (1200.5, "#,##0.00\\ [$€-407]", "1,200.50 €"),
    (-1200.5, "[$£-809]#,##0.00", "-£1,200.50"),
    (-1200.5, '_("$"* #,##0.00_);_("$"* \\(#,##0.00\\);_("$"* "-"??_);_(@_)', "$(1,200.50)"),
    (501, "00000", "00501"),
    ("007", "@", "007"),
    (5551234567, "\\(000\\)\\ 000\\-0000", "(555) 123-4567"),
    (2500000, '0.0,,"M"', "2.5M"),
    (12.5, '0.0" kg"', "12.5 kg"),
    (12.5, 'General" kg"', "12.5 kg"),
    (1.005, "0.00", "1.01"),
    (1e20, "0", "100000000000000000000"),
    (12345.678, "0.00E+00", "1.23E+04"),
    (1.75, "# ?/?", "1 3/4"),
    (123456789012, "General", "123456789012"),
    (datetime.date(2026, 3, 1), "yyyy-mm-dd", "2026-03-01"),
]


def serve(home, *granted_origins):
    (home.user / "docs").mkdir()
    home.drop("fetch")
    # Fuel bounds the work, whatever the machine's speed.
    settings = {"net": list(granted_origins), "read": ["~/docs"], "limits": {"timeout": "10m"}}
    home.configure({"plugins": {"fetch": settings}})
    client = home.serve()
    client.wait_for_tool("fetch_url")
    client.docs = home.user / "docs"
    return client


def typed(body, content_type="text/html"):
    return Reply(body, headers={"Content-Type": content_type})


def saved(client, name, content):
    (client.docs / name).write_bytes(content)
    return (client.docs / name).as_uri()


def convert(client, name, content, **options):
    return client.ok("fetch_convert_to_markdown", uri=saved(client, name, content), **options)


def refusal(client, name, content):
    return client.error("fetch_convert_to_markdown", uri=saved(client, name, content))


def rows(markdown):
    """The cells of all tables, without their rules and empty headers."""
    lines = (line for line in markdown.splitlines() if line.startswith("|") and line.strip("|- "))
    return [[cell.strip() for cell in line[1:-1].split("|")] for line in lines]


def bytes_of(document):
    document.save(buffer := io.BytesIO())
    return buffer.getvalue()


def pdf(pages, **options):
    canvas = Canvas(io.BytesIO(), **options)
    for lines in pages:
        for row, line in enumerate(lines):
            canvas.drawString(40, 800 - 14 * row, line)
        canvas.showPage()
    return canvas.getpdfdata()


def archive(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as written:
        for name, content in files.items():
            written.writestr(name, content)
    return buffer.getvalue()


def workbook():
    book = openpyxl.Workbook()
    book.active.title = "Formats"
    book.active.append(["case", "value"])
    for case, (value, code, _) in enumerate(FORMATS):
        book.active.append([case, value])
        book.active.cell(case + 2, 2).number_format = code
    sales = book.create_sheet("Sales")
    for row in [
        ["Sales by town"],
        ["region", "town", "sum"],
        ["North", "Oslo", 1],
        [None, "Bodø", 2],
    ]:
        sales.append(row)
    sales.append(["South", "closed"])
    for cells in ("A1:C1", "A3:A4", "B5:C5"):
        sales.merge_cells(cells)
    book.create_sheet("Costs").append(["rent", 900])
    book["Costs"].sheet_state = "hidden"
    return bytes_of(book)


def check_workbook(markdown):
    formats, sales = markdown.split("## Costs")[0].split("## Sales\n\nSales by town\n\n")
    found = [value for _, value in rows(formats)[1:]]
    assert found == [shown for *_, shown in FORMATS], formats
    assert rows(sales) == [
        ["region", "town", "sum"],
        ["North", "Oslo", "1"],
        ["North", "Bodø", "2"],
        ["South", "closed", "closed"],
    ]


TOWNS = [["region", "town"], ["North", "Oslo"], ["North", "Bodø"]]


def fill_towns(table):
    table.cell(1, 0).merge(table.cell(2, 0))
    for row, column in [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1)]:
        table.cell(row, column).text = TOWNS[row][column]


def report():
    document = docx.Document()
    document.add_heading("Harvest", 1)
    paragraph = document.add_paragraph("Thé grows on 10")
    paragraph.add_run("2").font.superscript = True
    paragraph.add_run(" farms.")
    fill_towns(document.add_table(3, 2))
    return bytes_of(document)


def slides():
    deck = pptx.Presentation()
    first = deck.slides.add_slide(deck.slide_layouts[1])
    first.shapes.title.text = "Harvest"
    paragraph = first.placeholders[1].text_frame.paragraphs[0]
    for text in ("Thé grows on 10", "2", " farms."):
        paragraph.add_run().text = text
    paragraph.runs[1].font._rPr.set("baseline", "30000")
    first.notes_slide.notes_text_frame.text = "Speak slowly."
    second = deck.slides.add_slide(deck.slide_layouts[6])
    fill_towns(second.shapes.add_table(3, 2, 0, 0, Inches(6), Inches(2)).table)
    return bytes_of(deck)


def compound_file(tree):
    """[MS-CFB] version 3, from nested dicts. Each stream is under 4,096 bytes, and all under 60 KB."""
    end, none = 0xFFFFFFFE, 0xFFFFFFFF
    entries, small, small_table = [], bytearray(), []

    def chain(table, size, unit):
        first, count = len(table), -(-size // unit)
        table.extend([*range(first + 1, first + count), end])
        return first

    def add(name, content):
        entries.append(entry := {"name": name, "kind": 1, "next": none, "child": none})
        index, entry["place"] = len(entries) - 1, (0, 0)
        if isinstance(content, bytes):
            entry.update(kind=2, place=(chain(small_table, len(content), 64), len(content)))
            small.extend(content + bytes(-len(content) % 64))
            return index
        previous, link = entry, "child"
        for child in sorted(content, key=lambda name: (len(name), name.upper())):
            previous[link] = add(child, content[child])
            previous, link = entries[previous[link]], "next"
        return index

    def numbers(table):
        return struct.pack(f"<{len(table)}I", *table) + b"\xff" * (-4 * len(table) % 512)

    add("Root Entry", tree)
    table = [0xFFFFFFFD]
    entries[0].update(kind=5, place=(chain(table, len(small), 512), len(small)))
    directory = b""
    for entry in entries:
        name = f"{entry['name']}\0".encode("utf-16le")
        fields = (name, len(name), entry["kind"], 1, none, entry["next"], entry["child"])
        directory += struct.pack("<64sHBB3I36xIQ", *fields, *entry["place"])
    small_table = numbers(small_table)
    starts = [chain(table, len(part), 512) for part in (small_table, directory)]
    header = bytes.fromhex("d0cf11e0a1b11ae1") + struct.pack("<16x5H6x", 62, 3, 0xFFFE, 9, 6)
    header += struct.pack(
        "<9I", 0, 1, starts[1], 0, 4096, starts[0], len(small_table) // 512, end, 0
    )
    parts = (header + numbers([0])[:436], numbers(table), small, small_table, directory)
    return b"".join(part + bytes(-len(part) % 512) for part in parts)
