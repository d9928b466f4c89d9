//! RSS and Atom feeds, as a section for each entry.

use encoding_rs::Encoding;
use feed_rs::model::{self, Entry};
use feed_rs::parser::Builder;
use toolcrib_sdk::http::Url;
use toolcrib_sdk::{Error, Result};

use crate::document::{Text, one_line};
use crate::html;

/// By the root element, since most feeds are served as plain XML.
pub fn is_feed(text: &str) -> bool {
    let Some(tags) = text
        .trim_start_matches(['\u{feff}', ' ', '\t', '\r', '\n'])
        .strip_prefix('<')
    else {
        return false;
    };
    let root = (tags.split('<').find(|tag| !tag.starts_with(['?', '!']))).unwrap_or("");
    match root.split([' ', '\t', '\r', '\n', '>']).next() {
        Some("rss") => true,
        Some("feed") => root.contains("www.w3.org/2005/Atom"),
        Some("rdf:RDF") => root.contains("purl.org/rss/1.0/"),
        _ => false,
    }
}

/// The XML declaration, and what follows it.
fn split_declaration(xml: &str) -> (&str, &str) {
    let xml = xml.trim_start();
    (xml.strip_prefix("<?xml ")
        .and_then(|xml| xml.split_once("?>")))
    .unwrap_or(("", xml))
}

/// The charset that the XML declaration names.
pub fn charset(start: &str) -> Option<&'static Encoding> {
    let (_, value) = split_declaration(start).0.split_once("encoding")?;
    let label = value.split(['"', '\'']).nth(1)?;
    Encoding::for_label_no_replacement(label.as_bytes()).map(Encoding::output_encoding)
}

pub fn markdown(xml: &str, url: Option<&Url>, enough: usize) -> Result<Text> {
    // The text is UTF-8 by now, whatever it declares.
    let xml = split_declaration(xml).1.trim_start();
    let parser = Builder::new()
        .base_uri(url)
        .id_generator(|_, _, _| String::new());
    let feed = (parser.build().parse(xml.as_bytes()))
        .map_err(|error| Error::from(error).context("the feed is damaged"))?;
    let mut text = paragraphs([
        heading("#", &shown(&feed.title, url)?),
        shown(&feed.description, url)?,
    ]);
    let (mut entries, mut characters) = (feed.entries.iter(), 0);
    while characters <= enough
        && let Some(entry) = entries.next()
    {
        let section = section(entry, url)?;
        characters += section.chars().count();
        text.extend(["\n\n", &section]);
    }
    Ok(Text {
        is_whole: entries.next().is_none(),
        ..text.into()
    })
}

fn section(entry: &Entry, url: Option<&Url>) -> Result<String> {
    let link =
        (entry.links.iter()).find(|link| link.rel.as_ref().is_none_or(|it| it == "alternate"));
    let link = link.map(|link| link.href.clone());
    let base = link.as_ref().and_then(|link| Url::parse(link).ok());
    let base = base.as_ref().or(url);
    let date = entry.published.or(entry.updated).map(|it| it.to_rfc3339());
    let authors = (entry.authors.iter()).filter_map(|it| it.name.clone().or(it.email.clone()));
    let files = (entry.media.iter().flat_map(|media| &media.content))
        .filter_map(|file| file.url.as_ref().map(ToString::to_string));
    let facts: Vec<_> = date
        .into_iter()
        .chain(authors)
        .chain(link)
        .chain(files)
        .collect();
    let content =
        (entry.content.as_ref()).and_then(|it| Some((it.body.as_ref()?, &it.content_type)));
    let described = entry.media.iter().find_map(|it| it.description.clone());
    let body = match content {
        Some((body, media_type)) => converted(body, media_type.as_str(), base)?,
        None => shown(&entry.summary.clone().or(described), base)?,
    };
    Ok(paragraphs([
        heading("##", &shown(&entry.title, base)?),
        one_line(&facts.join(", ")),
        body,
    ]))
}

fn heading(level: &str, title: &str) -> String {
    match one_line(title).as_str() {
        "" => format!("{level} Untitled"),
        title => format!("{level} {title}"),
    }
}

fn shown(text: &Option<model::Text>, url: Option<&Url>) -> Result<String> {
    match text {
        Some(text) => converted(&text.content, text.content_type.as_str(), url),
        None => Ok(String::new()),
    }
}

fn converted(text: &str, media_type: &str, url: Option<&Url>) -> Result<String> {
    match media_type.contains("html") {
        true => Ok(html::markdown(text, url, usize::MAX)?.text),
        false => Ok(text.trim().into()),
    }
}

fn paragraphs(texts: impl IntoIterator<Item = String>) -> String {
    let texts: Vec<_> = texts.into_iter().filter(|it| !it.is_empty()).collect();
    texts.join("\n\n")
}
