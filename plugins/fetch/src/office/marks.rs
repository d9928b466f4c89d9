//! Superscripts and the start of each slide, which anydoc drops: 10² would read as 102.
//!
//! They go into the package's XML as characters that Unicode reserves for a program's own use, and
//! are replaced in the Markdown.

use std::collections::HashSet;
use std::io::{Cursor, Write};

use roxmltree::{Document, Node, ParsingOptions};
use toolcrib_sdk::Result;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::archive::{self, Zip};

const RAISE: &str = "\u{fdd0}";
const LOWER: &str = "\u{fdd1}";
const SLIDE: &str = "\u{fdd2}";
const SLIDE_SHAPE: &str = "<p:sp xmlns:p='http://schemas.openxmlformats.org/presentationml/2006/main' \
    xmlns:a='http://schemas.openxmlformats.org/drawingml/2006/main'>\
    <p:txBody><a:p><a:r><a:t>\u{fdd2}</a:t></a:r></a:p></p:txBody></p:sp>";
/// A part without any of these needs no parsing.
const SIGNS: [&str; 5] = ["superscript", "baseline=", "text-position", "<sup", ":sld "];

/// The package with marks, or none if it needs none.
pub fn add(mut zip: Zip) -> Result<Option<Vec<u8>>> {
    let classes = raised_classes(&mut zip)?;
    let mut changed = Vec::new();
    for index in 0..zip.len() {
        let name = archive::name(&mut zip, index)?;
        let is_xml = [".xml", "html", ".htm"]
            .iter()
            .any(|end| name.ends_with(end));
        let xml = match is_xml {
            true => String::from_utf8(archive::unpack(&mut zip, index)?).ok(),
            false => None,
        };
        changed.push(
            xml.and_then(|xml| marked(&xml, &classes))
                .map(|xml| (name, xml)),
        );
    }
    if changed.iter().all(Option::is_none) {
        return Ok(None);
    }
    let mut writer = ZipWriter::new(Cursor::new(Vec::new()));
    let stored = SimpleFileOptions::DEFAULT.compression_method(CompressionMethod::Stored);
    for (index, change) in changed.into_iter().enumerate() {
        match change {
            Some((name, xml)) => {
                writer.start_file(name, stored)?;
                writer.write_all(xml.as_bytes())?;
            }
            None => writer.raw_copy_file(zip.by_index_raw(index)?)?,
        }
    }
    Ok(Some(writer.finish()?.into_inner()))
}

pub fn show(markdown: &str) -> String {
    let raised = (markdown
        .replace(&[LOWER, RAISE].concat(), "")
        .replace(RAISE, "^"))
    .replace(LOWER, "^");
    let mut slides = raised.split(SLIDE);
    let mut text = slides.next().unwrap_or("").to_owned();
    text.extend(
        (1..)
            .zip(slides)
            .map(|(number, slide)| format!("# Slide {number}{slide}")),
    );
    text
}

/// The classes that an EPUB's style sheets raise.
fn raised_classes(zip: &mut Zip) -> Result<Vec<String>> {
    let mut classes = Vec::new();
    for index in 0..zip.len() {
        if !archive::name(zip, index)?.ends_with(".css") {
            continue;
        }
        let bytes = archive::unpack(zip, index)?;
        let css: String = String::from_utf8_lossy(&bytes).split_whitespace().collect();
        for (selectors, properties) in css.split('}').filter_map(|rule| rule.rsplit_once('{')) {
            let has = |start: &str| properties.split(';').any(|it| it.starts_with(start));
            if has("vertical-align:super") || (has("top:-") && has("font-size:")) {
                let found = selectors.split(',').filter_map(|it| it.rsplit_once('.'));
                classes.extend(found.map(|(_, class)| class.to_owned()));
            }
        }
    }
    Ok(classes)
}

fn marked(xml: &str, classes: &[String]) -> Option<String> {
    if classes.is_empty() && !SIGNS.iter().any(|sign| xml.contains(sign)) {
        return None;
    }
    let options = ParsingOptions {
        allow_dtd: true,
        ..ParsingOptions::default()
    };
    let document = Document::parse_with_options(xml, options).ok()?;
    let styles: HashSet<_> = (document.descendants())
        .filter(|node| attribute(*node, "text-position").is_some_and(is_above))
        .filter_map(|node| attribute(node.parent()?, "name"))
        .chain(classes.iter().map(String::as_str))
        .collect();
    let is_slide = is(document.root_element(), "sld");
    let mut marks = Vec::new();
    for node in document.descendants() {
        let Some(first) = node.first_child() else {
            continue;
        };
        if is_slide && is(node, "spTree") {
            marks.push((first.range().start, SLIDE_SHAPE));
        } else if is_raised(node, &styles) {
            let end = node.range().start + xml[node.range()].rfind("</")?;
            marks.extend([(first.range().start, RAISE), (end, LOWER)]);
        }
    }
    marks.sort_unstable();
    let (mut marked, mut done) = (String::new(), 0);
    for &(position, mark) in &marks {
        marked.extend([&xml[done..position], mark]);
        done = position;
    }
    (!marks.is_empty()).then(|| marked + &xml[done..])
}

fn is_raised(node: Node, styles: &HashSet<&str>) -> bool {
    let has_text = || {
        node.descendants()
            .any(|it| it.is_text() && it.text().is_some_and(|it| !it.trim().is_empty()))
    };
    let is_raised = match node.tag_name().name() {
        // Word and PowerPoint
        "t" => (node.parent().and_then(|run| run.first_element_child()))
            .filter(|properties| is(*properties, "rPr"))
            .is_some_and(|properties| {
                attribute(properties, "baseline").is_some_and(is_above)
                    || (properties.children()).any(|it| {
                        is(it, "vertAlign") && attribute(it, "val") == Some("superscript")
                    })
            }),
        // OpenDocument and EPUB
        "span" => (attribute(node, "style-name").or(attribute(node, "class")))
            .is_some_and(|names| names.split(' ').any(|name| styles.contains(name))),
        "sup" => true,
        _ => false,
    };
    // One that holds a link or a note refers to that.
    is_raised && has_text() && !node.descendants().any(|it| is(it, "a") || is(it, "note"))
}

/// For `super 58%`, `33% 58%` and `30000`, but not `sub`, `0% 100%` or `-25000`.
fn is_above(position: &str) -> bool {
    position.starts_with("super") || position.starts_with(|c| matches!(c, '1'..='9'))
}

fn is(node: Node, name: &str) -> bool {
    node.tag_name().name() == name
}

/// In any namespace.
fn attribute<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    node.attributes()
        .find(|it| it.name() == name)
        .map(|it| it.value())
}
