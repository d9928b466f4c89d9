//! HTML as Markdown or as readable text.

mod formula;
mod mathml;
mod pieces;
mod tables;

use dom_query::Document;
use dom_smoothie::{Config, Readability, TextMode};
use encoding_rs::Encoding;
use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use toolcrib_sdk::http::Url;
use toolcrib_sdk::{Error, Result, bail};

use self::pieces::{Continues, Pieces};
use crate::document::Text;

/// Browsers stop nesting here too.
const MAX_DEPTH: usize = 512;
/// The densest page of this size converts within the default time limit.
const MAX_BYTES: usize = 8 << 20;
/// Most pages are one piece. Its trees take under a third of the default memory limit.
const PIECE_NODES: usize = 50_000;
/// Finding the article takes the whole page at once.
const ARTICLE_NODES: usize = 150_000;

/// The charset that a `meta` element names.
pub fn charset(start: &str) -> Option<&'static Encoding> {
    Document::from(start)
        .select("meta")
        .iter()
        .find_map(|meta| {
            let content = || {
                Some(
                    meta.attr("content")?
                        .to_lowercase()
                        .split_once("charset=")?
                        .1
                        .to_owned(),
                )
            };
            let label = meta
                .attr("charset")
                .map(String::from)
                .or_else(|| content().filter(|_| meta.has_attr("http-equiv")))?;
            // Text in which this element can be read is not UTF-16, whatever it claims.
            Encoding::for_label_no_replacement(label.trim_matches([';', '"', '\'']).as_bytes())
                .map(Encoding::output_encoding)
        })
}

fn too_deep() -> Error {
    Error::new(format!(
        "the page nests elements more than {MAX_DEPTH} deep; only the raw format can show it"
    ))
}

fn pieces(html: &str, nodes: usize) -> Result<Pieces<'_>> {
    if html.len() > MAX_BYTES {
        bail!("the page is larger than {MAX_BYTES} bytes; only the raw format can show it");
    }
    Ok(Pieces::new(html, nodes))
}

fn clean(document: &Document) {
    document
        .select("script, style, template, svg, iframe")
        .remove();
    mathml::flatten(document);
    // Unmarked, 10² would read as 102. One that holds a link refers to a note.
    let raised = document.select("sup:not(:has(a))");
    raised.prepend_html("^");
    raised.append_html("^");
}

/// Stops after the piece that makes more than `enough` characters.
pub fn markdown(html: &str, url: Option<&Url>, enough: usize) -> Result<Text> {
    let mut pieces = pieces(html, PIECE_NODES)?;
    let (mut text, mut length, mut base) = (String::new(), 0, None);
    while length <= enough
        && let Some((document, continues)) = pieces.next()?
    {
        clean(&document);
        let base = base.get_or_insert_with(|| {
            text = missing_heading(&document);
            let declared = document.base_uri();
            (declared.and_then(|base| Url::options().base_url(url).parse(&base).ok()))
                .or(url.cloned())
        });
        let markdown = convert(document, base.as_ref())?;
        let (gap, piece) = match continues {
            Continues::Nothing => ("\n\n", &markdown[..]),
            Continues::List => ("\n", &markdown[..]),
            Continues::Table => ("\n", without_empty_header(&markdown)),
        };
        if !piece.is_empty() {
            text.extend([if text.is_empty() { "" } else { gap }, piece]);
            length += piece.chars().count();
        }
    }
    Ok(Text {
        is_whole: pieces.is_done(),
        ..text.into()
    })
}

/// The title, if the page has no heading of its own.
fn missing_heading(document: &Document) -> String {
    let title = document.select("head > title").text();
    let words: Vec<_> = title.split_whitespace().collect();
    match words.is_empty() || document.select("h1").exists() {
        true => String::new(),
        false => format!("# {}", words.join(" ")),
    }
}

fn without_empty_header(markdown: &str) -> &str {
    match markdown.splitn(3, '\n').collect::<Vec<_>>()[..] {
        [header, rule, rows] if header.ends_with('|') && rule.ends_with("- |") => rows,
        _ => markdown,
    }
}

fn convert(document: Document, base: Option<&Url>) -> Result<String> {
    resolve_links(&document, base);
    tables::regularize(&document);
    let body = document.select("body").html();
    drop(document);

    let options = Options {
        bullet_list_marker: BulletListMarker::Dash,
        ul_bullet_spacing: 1,
        ol_number_spacing: 1,
        pad_table_cells: false,
        bare_pre_as_code_block: true,
        nesting_depth_limit: NestingDepthLimit::Error(MAX_DEPTH),
        ..Options::default()
    };
    let converter = HtmlToMarkdown::builder()
        .options(options)
        .scripting_enabled(false)
        .build();
    converter.convert(&*body).map_err(|_| too_deep())
}

/// A model can follow only whole URLs, and an inline image is kilobytes of noise.
fn resolve_links(document: &Document, base: Option<&Url>) {
    for (selector, attribute) in [("a[href]", "href"), ("img[src]", "src")] {
        for node in document.select(selector).nodes() {
            let target = node.attr(attribute).unwrap_or_default();
            match Url::options().base_url(base).parse(&target) {
                Ok(url) if url.scheme() == "data" => node.set_attr(attribute, "data:"),
                Ok(url) if url.scheme() == "javascript" => node.remove_attr(attribute),
                Ok(url) if !target.starts_with('#') => node.set_attr(attribute, url.as_str()),
                _ => {}
            }
        }
    }
}

/// The main article, or all the text of a page that has none.
pub fn article(html: &str) -> Result<Text> {
    let mut pieces = pieces(html, ARTICLE_NODES)?;
    let mut texts = Vec::new();
    while let Some((document, _)) = pieces.next()? {
        clean(&document);
        if texts.is_empty() && pieces.is_done() {
            return article_of(document).map(Text::from);
        }
        texts.push(all_text(&document));
    }
    Ok(Text {
        notes: vec![
            "The page is too large to find its article in, so this is all its text.".into(),
        ],
        ..texts.join("\n").into()
    })
}

fn all_text(document: &Document) -> String {
    document.select("body").formatted_text().trim().to_owned()
}

fn article_of(document: Document) -> Result<String> {
    let config = Config {
        text_mode: TextMode::Formatted,
        ..Config::default()
    };
    let mut reader = Readability::with_document(document, None, Some(config))?;
    if !reader.is_probably_readable() {
        return Ok(all_text(&reader.doc));
    }
    let article = reader.parse()?;
    let text = format!("{}\n\n{}", article.title, article.text_content.trim());
    Ok(text.trim_start().to_owned())
}
