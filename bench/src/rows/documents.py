"""Writes a document for the benchmark: documents.py PATH SIZE LAST_WORD."""

import json
import sys
import zipfile
from email.message import EmailMessage
from pathlib import Path

import docx
import openpyxl
import pptx
from reportlab.pdfgen.canvas import Canvas

path = Path(sys.argv[1])
texts = [f"Chisel number {n} is back on its shelf." for n in range(int(sys.argv[2]))]
texts[-1] += f" {sys.argv[3]}"

if path.suffix == ".xlsx":
    book = openpyxl.Workbook()
    for number, text in enumerate(texts, 1):
        book.active.append([text, number / 4])
        book.active.cell(number, 2).number_format = '"€"#,##0.00'
    book.save(path)
elif path.suffix == ".docx":
    document = docx.Document()
    for text in texts:
        document.add_paragraph(text)
    document.save(path)
elif path.suffix == ".pptx":
    deck = pptx.Presentation()
    for text in texts:
        deck.slides.add_slide(deck.slide_layouts[0]).shapes.title.text = text
    deck.save(path)
elif path.suffix == ".pdf":
    canvas = Canvas(str(path))
    for text in texts:
        for line in range(40):
            canvas.drawString(40, 800 - 14 * line, text)
        canvas.showPage()
    canvas.save()
elif path.suffix == ".rtf":
    path.write_text("{\\rtf1 " + "\\par ".join(texts) + "}")
elif path.suffix == ".odt":
    prefix = "urn:oasis:names:tc:opendocument:xmlns"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.text")
        archive.writestr(
            "content.xml",
            f'<document-content xmlns="{prefix}:office:1.0" xmlns:t="{prefix}:text:1.0"><body><text>'
            f"{''.join(f'<t:p>{text}</t:p>' for text in texts)}</text></body></document-content>",
        )
elif path.suffix == ".ipynb":
    path.write_text(json.dumps({"cells": [{"cell_type": "code", "source": it} for it in texts]}))
elif path.suffix == ".rss":
    items = "".join(f"<item><description>{text}</description></item>" for text in texts)
    path.write_text(f'<rss version="2.0"><channel>{items}</channel></rss>')
elif path.suffix == ".eml":
    message = EmailMessage()
    message["Subject"] = "Tools"
    for number, text in enumerate(texts):
        message.add_attachment(text, filename=f"{number}.txt")
    path.write_bytes(bytes(message))
elif path.suffix == ".zip":
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for number, text in enumerate(texts):
            archive.writestr(f"{number}.txt", text)
else:
    sys.exit(f"cannot write {path.suffix}")
