//! Telling what a document is, and handing it to its converter.

use encoding_rs::{Encoding, UTF_8};
use toolcrib_sdk::{Result, bail, data};

use crate::archive::{self, Limits};
use crate::source::Source;
use crate::{feed, html, mail, notebook, office, pdf, table};

#[data]
#[derive(Clone, Copy, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Markdown,
    Text,
    Raw,
}

pub struct Text {
    pub text: String,
    /// False if the converter stopped once it had enough.
    pub is_whole: bool,
    pub notes: Vec<String>,
}

impl From<String> for Text {
    fn from(text: String) -> Self {
        Self {
            text,
            is_whole: true,
            notes: Vec::new(),
        }
    }
}

/// Servers mislabel these often, and their first bytes leave no doubt.
enum Binary {
    Pdf,
    Zip,
    /// The container of old Office files and of Outlook's messages.
    Compound,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Html,
    Csv,
    Json,
    Notebook,
    Feed,
    Mail,
    Rtf,
    Plain,
}

/// One conversion of a document, with the files inside it.
pub struct Converter<'a> {
    pub format: Format,
    pub encoding: Option<&'a str>,
    pub limits: Limits,
}

impl Converter<'_> {
    /// May stop once it has more than `enough` characters. Those do not depend on `enough`.
    pub fn convert(&mut self, source: &Source, enough: usize) -> Result<Text> {
        let bytes = &source.bytes[..];
        match binary(source) {
            Some(Binary::Pdf) => return pdf::markdown(bytes, enough),
            Some(Binary::Zip) => {
                let zip = self.limits.open(bytes)?;
                return match anydoc::Format::from_bytes(bytes) {
                    Some(format) => office::package(zip, bytes, format),
                    None => archive::markdown(zip, self, enough),
                };
            }
            Some(Binary::Compound) => {
                return match anydoc::Format::from_bytes(bytes) {
                    Some(format) => office::markdown(bytes, format),
                    None if mail::msg::is_message(bytes) => {
                        mail::msg::markdown(bytes, self, enough)
                    }
                    None => bail!(
                        "this Office file has a password, is damaged or is of an unknown kind"
                    ),
                };
            }
            None => {}
        }
        let start = String::from_utf8_lossy(&bytes[..bytes.len().min(8192)]);
        // These two name their encodings inside.
        match kind(source, &start) {
            _ if self.format == Format::Raw => {}
            Kind::Mail => return mail::eml(bytes, self, enough),
            Kind::Rtf => return office::markdown(bytes, anydoc::Format::Rtf),
            _ => {}
        }
        let Text { text, notes, .. } = decode(source, &start, self.encoding)?;
        let base = source.base.as_ref();
        let mut converted = match (kind(source, &text), self.format) {
            (_, Format::Raw) => text.into(),
            (Kind::Html, Format::Markdown) => html::markdown(&text, base, enough)?,
            (Kind::Html, Format::Text) => html::article(&text)?,
            (Kind::Csv, Format::Markdown) => table::from_csv(&text, enough)?,
            // As it was sent: parsing would round long numbers and drop repeated keys.
            (Kind::Json, Format::Markdown) => fenced("json", text.trim()).into(),
            (Kind::Notebook, _) => notebook::markdown(&text)?.into(),
            (Kind::Feed, _) => feed::markdown(&text, base, enough)?,
            _ => text.into(),
        };
        converted.notes.extend(notes);
        Ok(converted)
    }
}

fn binary(source: &Source) -> Option<Binary> {
    match source.bytes.trim_ascii_start() {
        [b'%', b'P', b'D', b'F', b'-', ..] => Some(Binary::Pdf),
        [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Some(Binary::Zip),
        [0xD0, 0xCF, 0x11, 0xE0, ..] => Some(Binary::Compound),
        _ => (source.media_type == "application/pdf"
            || (source.media_type.is_empty() && source.extension == "pdf"))
            .then_some(Binary::Pdf),
    }
}

/// Such as a picture or a program.
pub fn is_other_binary(source: &Source) -> bool {
    binary(source).is_none()
        && source.charset.is_none()
        && Encoding::for_bom(&source.bytes).is_none()
        && source.bytes.iter().take(8192).any(|byte| *byte == 0)
}

fn kind(source: &Source, text: &str) -> Kind {
    let start: String = text
        .trim_start()
        .chars()
        .take(14)
        .flat_map(char::to_lowercase)
        .collect();
    match (source.media_type.as_str(), source.extension.as_str()) {
        ("text/html" | "application/xhtml+xml", _) => Kind::Html,
        _ if start.starts_with("{\\rtf") => Kind::Rtf,
        _ if feed::is_feed(text) => Kind::Feed,
        ("message/rfc822", _) | (_, "eml") => Kind::Mail,
        ("application/x-ipynb+json", _) | (_, "ipynb") => Kind::Notebook,
        ("text/csv" | "application/csv" | "text/tab-separated-values", _) | (_, "csv" | "tsv") => {
            Kind::Csv
        }
        (media_type, extension) if media_type.ends_with("json") || extension == "json" => {
            Kind::Json
        }
        ("" | "application/octet-stream", extension)
            if matches!(extension, "html" | "htm" | "xhtml")
                || start == "<!doctype html"
                || start.starts_with("<html") =>
        {
            Kind::Html
        }
        _ => Kind::Plain,
    }
}

/// A byte-order mark decides, then the caller, the server, the page itself, and last UTF-8.
fn decode(source: &Source, start: &str, label: Option<&str>) -> Result<Text> {
    let named = |label: &str| Encoding::for_label_no_replacement(label.as_bytes());
    let declared = match label {
        Some(label) => Some(named(label).ok_or_else(|| format!("unknown encoding `{label}`"))?),
        None => (source.charset.as_deref().and_then(named)).or_else(|| match kind(source, start) {
            Kind::Html => html::charset(start),
            Kind::Feed => feed::charset(start),
            _ => None,
        }),
    };
    let (text, used, is_damaged) = declared.unwrap_or(UTF_8).decode(&source.bytes);
    if declared.is_none() && (is_damaged || text.contains('\0')) {
        let what = if source.media_type.is_empty() {
            "this"
        } else {
            &source.media_type
        };
        let flaw = if is_damaged {
            format!("is not valid {}", used.name())
        } else {
            "has NUL bytes".into()
        };
        bail!(
            "cannot convert {what}: it is in no known document format, and {flaw}. If it is text, give its \
             `encoding`, such as windows-1252, shift_jis, utf-16le or utf-8."
        );
    }
    let note = is_damaged.then(|| {
        format!(
            "Some bytes are not {} and show as \u{fffd}. Another `encoding` may read them.",
            used.name()
        )
    });
    Ok(Text {
        text: text.into(),
        is_whole: true,
        notes: note.into_iter().collect(),
    })
}

/// A code block that the code cannot end.
pub fn fenced(language: &str, code: &str) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!(
        "{fence}{language}\n{}\n{fence}",
        code.trim_end().replace("\r\n", "\n")
    )
}

/// Keeps a name or title inside its heading.
pub fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
