//! HTML as Markdown or as readable text.

mod mathml;
mod tables;

use dom_query::Document;
use dom_smoothie::{Config, Readability, TextMode};
use encoding_rs::Encoding;
use htmd::HtmlToMarkdown;
use htmd::options::{BulletListMarker, NestingDepthLimit, Options};
use toolcrib_sdk::http::Url;
use toolcrib_sdk::{Result, bail};

/// Browsers stop nesting here too.
const MAX_DEPTH: usize = 512;
/// Two trees of this much fit in the default memory limit.
const MAX_BYTES: usize = 8 << 20;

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

fn parse(html: &str) -> Result<Document> {
    if html.len() > MAX_BYTES {
        bail!("the page is larger than {MAX_BYTES} bytes; only the raw format can show it");
    }
    let document = Document::from(html);
    document
        .select("script, style, template, svg, iframe")
        .remove();
    mathml::flatten(&document);
    // Unmarked, 10² would read as 102. One that holds a link refers to a note.
    let raised = document.select("sup:not(:has(a))");
    raised.prepend_html("^");
    raised.append_html("^");
    Ok(document)
}

pub fn markdown(html: &str, url: Option<&Url>) -> Result<String> {
    let document = parse(html)?;
    let declared = document
        .base_uri()
        .and_then(|base| Url::options().base_url(url).parse(&base).ok());
    resolve_links(&document, declared.as_ref().or(url));
    tables::regularize(&document);
    let title = document
        .select("head > title")
        .text()
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    let lacks_heading = !title.is_empty() && !document.select("h1").exists();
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
    let Ok(markdown) = converter.convert(&*body) else {
        bail!(
            "the page nests elements more than {MAX_DEPTH} deep; only the raw format can show it"
        );
    };
    Ok(if lacks_heading {
        format!("# {title}\n\n{markdown}")
    } else {
        markdown
    })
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
pub fn article(html: &str) -> Result<String> {
    let config = Config {
        text_mode: TextMode::Formatted,
        ..Config::default()
    };
    let mut reader = Readability::with_document(parse(html)?, None, Some(config))?;
    if !reader.is_probably_readable() {
        return Ok(reader.doc.select("body").formatted_text().trim().to_owned());
    }
    let article = reader.parse()?;
    Ok(
        format!("{}\n\n{}", article.title, article.text_content.trim())
            .trim_start()
            .to_owned(),
    )
}
