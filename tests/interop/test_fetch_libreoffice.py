"""The fetch plugin reads one workbook, report and deck in each format that LibreOffice saves."""

import pytest

from fetch_helpers import TOWNS, check_workbook, report, rows, serve, slides, workbook
from harness import run, tool

FORMATS = {
    "book.xlsx": (workbook, ["xlsx", "xls", "ods"]),
    "report.docx": (report, ["docx", "doc", "odt", "rtf", "epub", "pdf"]),
    "deck.pptx": (slides, ["pptx", "ppt", "odp"]),
}


@pytest.fixture(scope="module")
def resaved(make_module_home, tmp_path_factory):
    client, folder = serve(make_module_home()), tmp_path_factory.mktemp("libreoffice")

    def resaved(name, extension):
        (folder / name).write_bytes(FORMATS[name][0]())
        profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
        options = ["--headless", "--convert-to", extension, "--outdir", client.docs]
        run(tool("soffice"), profile, *options, folder / name)
        path = (client.docs / name).with_suffix(f".{extension}")
        return client.ok("fetch_convert_to_markdown", uri=str(path))

    return resaved


def check_text(markdown, extension):
    assert "Harvest" in markdown
    if extension in ("doc", "rtf", "ppt"):
        assert "Thé grows on 102 farms." in markdown
        assert "[Superscripts are not marked" in markdown
    else:
        power = "10<sup>2</sup>" if extension == "pdf" else "10^2^"
        assert f"Thé grows on {power} farms." in markdown


@pytest.mark.parametrize(
    ("extension", "hidden"),
    [
        ("xlsx", "## Costs (hidden)\n\n| rent | 900 |"),
        ("xls", "[Hidden sheets are left out (1): Costs."),
        ("ods", "## Costs\n\n| rent | 900 |"),
    ],
)
def test_a_workbook(resaved, extension, hidden):
    markdown = resaved("book.xlsx", extension)
    check_workbook(markdown)
    assert hidden in markdown


@pytest.mark.parametrize("extension", FORMATS["report.docx"][1])
def test_a_report(resaved, extension):
    markdown = resaved("report.docx", extension)
    check_text(markdown, extension)
    if extension == "pdf":
        # Without rules, so small a table is not recognised.
        assert markdown.endswith("farms.\nregion town\nNorth Oslo\nBodø")
    else:
        assert rows(markdown) == TOWNS


@pytest.mark.parametrize("extension", FORMATS["deck.pptx"][1])
def test_a_deck(resaved, extension):
    markdown = resaved("deck.pptx", extension)
    check_text(markdown, extension)
    assert "Speak slowly." in markdown
    if extension == "ppt":
        assert "region\n\ntown\n\nNorth\n\nOslo\n\nBodø" in markdown
    else:
        assert rows(markdown) == TOWNS
