//! An e-mail message, as EML or Outlook's MSG: its main headers, its body and its attachments.

pub mod msg;

use mail_parser::{AddressList, MessageParser, MessagePart};
use toolcrib_sdk::{Result, bail};

use crate::archive::with_files;
use crate::document::{Converter, Text, one_line};
use crate::html;
use crate::source::Source;

pub fn eml(bytes: &[u8], converter: &mut Converter, enough: usize) -> Result<Text> {
    // Editors on Windows add a byte-order mark, which would hide the first header.
    let bytes = bytes
        .strip_prefix(b"\xEF\xBB\xBF")
        .unwrap_or(bytes)
        .trim_ascii_start();
    if bytes.contains(&b'\r') && !bytes.contains(&b'\n') {
        bail!("the message's lines end with CR alone, but e-mail needs CRLF or LF");
    }
    let message = MessageParser::default().parse(bytes);
    let Some(message) =
        message.filter(|it| it.from().is_some() || it.subject().is_some() || it.to().is_some())
    else {
        bail!("this is not an e-mail message: it has no From, To or Subject header");
    };
    let people = |list: Option<AddressList>| {
        let mailboxes = list.into_iter().flat_map(|list| list.mailboxes());
        addresses(mailboxes.map(|it| (it.name().unwrap_or(""), it.address().unwrap_or(""))))
    };
    let mut text = headers([
        people(message.from()),
        people(message.to()),
        people(message.cc()),
        people(message.bcc()),
        message.date().map(|it| it.to_rfc3339()).unwrap_or_default(),
        message.subject().unwrap_or("").into(),
    ]);
    // HTML where there is a choice, since the plain form has lost its tables and links.
    for part in message.html_body() {
        if let Some(body) = part.text() {
            text += &self::body(&body, part.is_content_type("text", "html"))?;
        }
    }
    let files = message.attachments().map(|part| {
        let name = part.attachment_name().unwrap_or("unnamed");
        (format!("Attachment: {name}"), Ok(attachment(name, &part)))
    });
    with_files(text, files, converter, enough)
}

fn attachment(name: &str, part: &MessagePart) -> Source {
    let mut source = Source::named(name, part.decoded().into_owned());
    if let Some(found) = part.content_type() {
        let media_type = format!("{}/{}", found.ctype(), found.subtype().unwrap_or(""));
        source.media_type = media_type.to_ascii_lowercase();
        source.charset = found.attribute("charset").map(Into::into);
    }
    source
}

fn addresses<'a>(people: impl Iterator<Item = (&'a str, &'a str)>) -> String {
    let shown = people.map(|person| match person {
        ("", only) | (only, "") => only.into(),
        (name, address) if name == address => address.into(),
        (name, address) => format!("{name} <{address}>"),
    });
    shown.collect::<Vec<String>>().join("; ")
}

fn headers(values: [String; 6]) -> String {
    let names = ["From", "To", "Cc", "Bcc", "Date", "Subject"];
    let lines = (names.iter().zip(values))
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}: {}", one_line(&value)));
    lines.collect::<Vec<_>>().join("\n")
}

fn body(text: &str, is_html: bool) -> Result<String> {
    let text = match is_html {
        true => html::markdown(text, None, usize::MAX)?.text,
        false => text.replace("\r\n", "\n"),
    };
    Ok(match text.trim() {
        "" => String::new(),
        text => format!("\n\n{text}"),
    })
}
