"""Every relative link in the repository's Markdown leads to a file, and to a heading in it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from harness import ROOT

CODE_BLOCK = re.compile(r"^ *```.*?^ *```", re.S | re.M)
CODE_SPAN = re.compile(r"`[^`\n]*`")
RELATIVE_LINK = re.compile(r"\]\((?![a-z]+:)([^)\s]+)\)")
HEADING = re.compile(r"^#+ (.*)", re.M)


def pages(root: Path) -> Iterator[Path]:
    for folder, children, files in os.walk(root):
        children[:] = [c for c in children if c[0] != "." and c not in ("target", "node_modules")]
        yield from (Path(folder, name) for name in files if name.endswith(".md"))


def prose(page: Path) -> str:
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page: Path) -> set[str]:
    """The headings' anchors, spelled as GitHub does."""
    headings = HEADING.findall(prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(root: Path) -> Iterator[str]:
    for page in pages(root):
        for link in RELATIVE_LINK.findall(CODE_SPAN.sub("", prose(page))):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page.relative_to(root)}: {link}"


def test_every_link_resolves():
    assert ROOT / "docs/reference/cli.md" in pages(ROOT)
    assert list(broken_links(ROOT)) == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "a.md").write_text("# A team's `server`\n```sh\n# comment\n```\n")
    (tmp_path / "b.md").write_text("[x](a.md#a-teams-server) [`y`](a.md#comment) [z](c.md)")
    assert list(broken_links(tmp_path)) == ["b.md: a.md#comment", "b.md: c.md"]
