//! A Word document as Markdown, with tracked changes accepted.

mod equations;
mod package;

use std::collections::BTreeMap;

use roxmltree::{Document, Node};
use toolcrib_sdk::{Result, bail};

use self::package::{Archive, Relationship, Role, attribute, children, find, number, part, value};
use crate::table;

/// Word's own limits.
const MAX_COLUMNS: usize = 63;
const MAX_LIST_LEVEL: usize = 8;

pub fn markdown(mut archive: Archive) -> Result<String> {
    let parts = package::relationships(&part(&mut archive, "_rels/.rels")?)?;
    let main = parts
        .values()
        .find(|part| part.kind.ends_with("/officeDocument"));
    let Some(main) =
        main.and_then(|part| part.target.trim_start_matches('/').strip_prefix("word/"))
    else {
        bail!("cannot convert this ZIP archive: it is neither DOCX nor XLSX");
    };
    convert(&mut archive, main).map_err(|error| error.context("cannot read the Word document"))
}

fn convert(archive: &mut Archive, main: &str) -> Result<String> {
    let mut writer = Writer {
        styles: package::styles(&part(archive, "word/styles.xml")?)?,
        starts: package::numbering(&part(archive, "word/numbering.xml")?)?,
        ..Writer::default()
    };
    let mut sections = Vec::new();
    for name in [main, "footnotes.xml", "endnotes.xml"] {
        writer.links = package::relationships(&part(archive, &format!("word/_rels/{name}.rels"))?)?;
        let xml = part(archive, &format!("word/{name}"))?;
        sections.push(writer.blocks(Document::parse(&xml)?.root_element()));
    }
    Ok(sections.join("\n\n").trim_end().to_owned())
}

#[derive(Default)]
struct Writer {
    styles: BTreeMap<String, Role>,
    starts: BTreeMap<(usize, usize), usize>,
    /// The last number given in each list and level.
    counts: BTreeMap<(usize, usize), usize>,
    links: BTreeMap<String, Relationship>,
}

/// Text, and the marks of its emphasis. Word splits a word into runs at will.
type Spans = Vec<(&'static str, String)>;

impl Writer {
    fn blocks(&mut self, parent: Node) -> String {
        let block = |node: Node| match node.tag_name().name() {
            "p" => self.paragraph(node),
            "tbl" => self.table(node),
            // Those with a type are the rules above the notes.
            "footnote" | "endnote" if attribute(node, "type").is_some() => String::new(),
            "footnote" | "endnote" => format!("{}: {}", note_label(node), self.blocks(node)),
            "body" | "sdt" | "sdtContent" | "customXml" | "ins" | "moveTo" => self.blocks(node),
            _ => String::new(),
        };
        parent
            .children()
            .map(block)
            .filter(|text| !text.is_empty())
            .collect::<Vec<_>>()
            .join("\n\n")
    }

    fn paragraph(&mut self, node: Node) -> String {
        let text = self.inline(node);
        if text.trim().is_empty() {
            return String::new();
        }
        let style = value(node, &["pPr", "pStyle"]).and_then(|id| self.styles.get(id));
        let role = Role::of(node).or(style.copied().unwrap_or_default());
        let level = role.list_level.unwrap_or(0).min(MAX_LIST_LEVEL);
        let prefix = match (role.heading, role.list) {
            (Some(depth), _) => "#".repeat(depth.clamp(1, 6)) + " ",
            (None, Some(list @ 1..)) => "    ".repeat(level) + &self.marker(list, level),
            _ => String::new(),
        };
        prefix + text.trim()
    }

    fn marker(&mut self, list: usize, level: usize) -> String {
        for deeper in level + 1..=MAX_LIST_LEVEL {
            self.counts.remove(&(list, deeper));
        }
        let Some(&start) = self.starts.get(&(list, level)) else {
            return "- ".into();
        };
        format!(
            "{}. ",
            self.counts
                .entry((list, level))
                .and_modify(|count| *count += 1)
                .or_insert(start)
        )
    }

    fn table(&mut self, node: Node) -> String {
        let mut rows = Vec::new();
        for row in within(node, "tr")
            .into_iter()
            .filter(|row| find(*row, &["trPr", "del"]).is_none())
        {
            let mut cells = vec![
                String::new();
                number(row, &["trPr", "gridBefore"])
                    .unwrap_or(0)
                    .min(MAX_COLUMNS)
            ];
            for cell in within(row, "tc") {
                cells.push(table::cell(&self.blocks(cell).replace("\n\n", "\n")));
                let span = number(cell, &["tcPr", "gridSpan"])
                    .unwrap_or(1)
                    .clamp(1, MAX_COLUMNS);
                cells.resize(cells.len() + span - 1, String::new());
            }
            rows.push(cells);
        }
        table::markdown(&rows)
    }

    fn inline(&mut self, parent: Node) -> String {
        let mut spans = Spans::new();
        self.spans(parent, "", &mut spans);
        let emphasized = |spans: &[(&str, String)]| {
            let (marks, text) = (
                spans[0].0,
                spans
                    .iter()
                    .map(|(_, text)| text.as_str())
                    .collect::<String>(),
            );
            // The marks must touch the words.
            match text.trim() {
                "" => text,
                words => text.replacen(words, &format!("{marks}{words}{marks}"), 1),
            }
        };
        spans.chunk_by(|a, b| a.0 == b.0).map(emphasized).collect()
    }

    fn spans(&mut self, parent: Node, marks: &'static str, spans: &mut Spans) {
        for node in parent.children() {
            match node.tag_name().name() {
                "t" => spans.push((marks, node.text().unwrap_or_default().into())),
                "tab" => spans.push((marks, "\t".into())),
                "noBreakHyphen" => spans.push((marks, "-".into())),
                "br" | "cr" => spans.push(("", "\n".into())),
                "footnoteReference" | "endnoteReference" => spans.push(("", note_label(node))),
                "docPr" => spans
                    .extend(attribute(node, "descr").map(|text| ("", format!("[image: {text}]")))),
                "txbxContent" => spans.push(("", format!("\n{}\n", self.blocks(node)))),
                "oMath" => spans.push(("", format!("`{}`", equations::line(node)))),
                "hyperlink" => spans.push(("", self.link(node))),
                "r" => self.spans(node, emphasis(node), spans),
                // A fallback repeats the shape before it for older versions of Word.
                "pPr" | "rPr" | "del" | "moveFrom" | "Fallback" => {}
                _ => self.spans(node, marks, spans),
            }
        }
    }

    fn link(&mut self, node: Node) -> String {
        let text = self.inline(node);
        match attribute(node, "id").and_then(|id| self.links.get(id)) {
            Some(link) => format!("[{text}]({})", link.target),
            None => text,
        }
    }
}

/// The children of this name, including those inside content controls.
fn within<'a, 'x>(parent: Node<'a, 'x>, name: &str) -> Vec<Node<'a, 'x>> {
    let expand = |node: Node<'a, 'x>| match node.tag_name().name() {
        "sdt" | "sdtContent" | "customXml" => within(node, name),
        found => Vec::from_iter((found == name).then_some(node)),
    };
    parent.children().flat_map(expand).collect()
}

fn emphasis(run: Node) -> &'static str {
    // Unmarked, 10² would read as 102.
    if value(run, &["rPr", "vertAlign"]) == Some("superscript") {
        return "^";
    }
    let is_on = |name| {
        let mut set = children(run, "rPr").flat_map(|properties| children(properties, name));
        set.any(|node| !matches!(attribute(node, "val"), Some("0" | "false" | "off")))
    };
    match (is_on("strike"), is_on("b"), is_on("i")) {
        (true, ..) => "~~",
        (_, true, true) => "***",
        (_, true, false) => "**",
        (_, false, true) => "*",
        _ => "",
    }
}

fn note_label(node: Node) -> String {
    let kind = if node.tag_name().name().starts_with("end") {
        "e"
    } else {
        ""
    };
    format!("[^{kind}{}]", attribute(node, "id").unwrap_or_default())
}
