//! One page of a document's text, and the documents whose next page may be asked for.
//!
//! They are held in the instance's memory. The host keeps an instance for each caller, and drops it
//! when the plugin's settings change, so they reach no other caller and outlast no grant.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use toolcrib_sdk::http::Url;
use toolcrib_sdk::{Output, Result, bail};

use crate::archive::Limits;
use crate::document::{Converter, Format, Text};
use crate::source::{Address, Source};

/// As JSON. Codex cuts the middle out of a result of over 40,000 bytes.
const PAGE_BYTES: usize = 32_000;
/// What is held during a conversion, which needs most of the default memory limit.
const MAX_HELD_BYTES: usize = 32 << 20;
const MAX_HELD_DOCUMENTS: usize = 16;
const HOLD_FOR: Duration = Duration::from_secs(10 * 60);

thread_local! {
    /// The last one read comes last.
    static HELD: RefCell<Vec<Document>> = const { RefCell::new(Vec::new()) };
}

#[derive(PartialEq)]
struct Request {
    address: Address,
    format: Format,
    encoding: Option<String>,
}

struct Document {
    request: Request,
    text: Text,
    characters: usize,
    /// Until all of it is converted.
    source: Option<Source>,
    moved_to: Option<Url>,
    last_read: Instant,
}

impl Document {
    fn new(request: Request, source: Source, enough: usize) -> Result<Self> {
        let mut converter = Converter {
            format: request.format,
            encoding: request.encoding.as_deref(),
            limits: Limits::default(),
        };
        let text = converter.convert(&source, enough)?;
        Ok(Self {
            request,
            characters: text.text.chars().count(),
            moved_to: source.moved_to.clone(),
            source: (!text.is_whole).then_some(source),
            text,
            last_read: Instant::now(),
        })
    }

    fn size(&self) -> usize {
        let uri = match &self.request.address {
            Address::Data(uri) => uri.len(),
            _ => 0,
        };
        uri + self.text.text.capacity() + self.source.as_ref().map_or(0, |it| it.bytes.capacity())
    }
}

/// The document, converted past character `end`. A first page is always read anew.
fn open(request: Request, start: usize, end: usize) -> Result<Document> {
    let found = HELD.with_borrow_mut(|held| {
        held.retain(|document| document.last_read.elapsed() < HOLD_FOR);
        let index = held.iter().position(|it| it.request == request);
        let found = index.map(|index| held.remove(index));
        while held.len() >= MAX_HELD_DOCUMENTS
            || held.iter().map(Document::size).sum::<usize>() > MAX_HELD_BYTES
        {
            held.remove(0);
        }
        found.filter(|_| start > 0)
    });
    let Some(mut document) = found else {
        let source = request.address.read()?;
        return Document::new(request, source, end);
    };
    match document.source.take_if(|_| document.characters <= end) {
        None => Ok(document),
        Some(source) => {
            drop(document);
            // Going well past the page keeps the work for all pages in proportion to the document.
            let enough = end.saturating_add((end / 2).max(1_000_000));
            Document::new(request, source, enough)
        }
    }
}

/// Remarks go in blocks of their own, where they cannot pass for the document's text.
pub fn page(
    address: Address,
    format: Format,
    encoding: Option<&str>,
    start: Option<usize>,
    length: Option<usize>,
) -> Result<Output> {
    let request = Request {
        address,
        format,
        // Models write "" for an option that they do not want.
        encoding: encoding.filter(|label| !label.is_empty()).map(Into::into),
    };
    let start = start.unwrap_or(0);
    let mut document = open(
        request,
        start,
        start.saturating_add(length.unwrap_or(PAGE_BYTES)),
    )?;
    let (text, total) = (&document.text.text, document.characters);
    if start > 0 && start >= total {
        bail!("start_index is past the end: the text has {total} characters");
    }
    let mut rest = text.chars();
    if let Some(last_skipped) = start.checked_sub(1) {
        rest.nth(last_skipped);
    }
    let length = length.unwrap_or_else(|| fitting(rest.clone()));
    let end = start.saturating_add(length);
    let page = Output::text(rest.take(length).collect::<String>());
    let mut notes = document.text.notes.clone();
    if text.trim_start().is_empty() {
        notes.push("There is no text. A page that scripts fill in looks like this.".into());
    }
    notes.extend((document.moved_to.iter()).map(|url| format!("Redirected to {url}")));
    if end < total {
        let of = if document.text.is_whole {
            format!(" of {total}")
        } else {
            String::new()
        };
        notes.push(format!(
            "Cut at character {end}{of}: call again with start_index={end} for more."
        ));
        document.last_read = Instant::now();
        HELD.with_borrow_mut(|held| held.push(document));
    }
    Ok(notes
        .into_iter()
        .fold(page, |page, note| page.with(format!("[{note}]"))))
}

/// How many of these characters make a page.
fn fitting(characters: impl Iterator<Item = char>) -> usize {
    let mut size = 0;
    let fits = |character: &char| {
        size += match character {
            '"' | '\\' | '\n' | '\r' | '\t' => 2,
            ..' ' => 6,
            _ => character.len_utf8(),
        };
        size <= PAGE_BYTES
    };
    characters.take_while(fits).count()
}
