//! Outlook's messages ([MS-OXMSG]): a compound file with a stream for each long property.

use std::io::{Cursor, Read};

use cfb::CompoundFile;
use encoding_rs::{Encoding, UTF_16LE, WINDOWS_1252};
use mail_parser::DateTime;
use toolcrib_sdk::{Error, Result};

use super::{addresses, body, headers};
use crate::archive::with_files;
use crate::document::{Converter, Text};
use crate::source::Source;

const SUBJECT: u16 = 0x0037;
const SUBMIT_TIME: u16 = 0x0039;
const RECIPIENT_TYPE: u16 = 0x0C15;
const SENDER_NAME: u16 = 0x0C1A;
const SENDER_ADDRESS: u16 = 0x0C1F;
const BODY: u16 = 0x1000;
const RTF_BODY: u16 = 0x1009;
const HTML_BODY: u16 = 0x1013;
const DISPLAY_NAME: u16 = 0x3001;
const ADDRESS: u16 = 0x3003;
const ATTACHED_DATA: u16 = 0x3701;
const SHORT_FILE_NAME: u16 = 0x3704;
const FILE_NAME: u16 = 0x3707;
const SMTP_ADDRESS: u16 = 0x39FE;
const INTERNET_CODE_PAGE: u16 = 0x3FDE;
const CODE_PAGE: u16 = 0x3FFD;
const SENDER_SMTP_ADDRESS: u16 = 0x5D01;

const BINARY: &str = "0102";
const PROPERTIES: &str = "__properties_version1.0";
const SECONDS_FROM_1601_TO_1970: i64 = 11_644_473_600;

pub fn is_message(bytes: &[u8]) -> bool {
    CompoundFile::open(Cursor::new(bytes)).is_ok_and(|file| file.is_stream(PROPERTIES))
}

pub fn markdown(bytes: &[u8], converter: &mut Converter, enough: usize) -> Result<Text> {
    let mut reader = Reader {
        file: CompoundFile::open(Cursor::new(bytes))?,
        encoding: WINDOWS_1252,
    };
    let found = reader.code_page("", CODE_PAGE)?;
    reader.encoding = (found.or(reader.code_page("", INTERNET_CODE_PAGE)?)).unwrap_or(WINDOWS_1252);
    let text = reader.message("")?;
    let files = (reader.storages("", "__attach")?.into_iter()).map(|storage| {
        let name = reader.text(&storage, &[FILE_NAME, SHORT_FILE_NAME, DISPLAY_NAME]);
        let name = name.unwrap_or_else(|_| "unnamed".into());
        (
            format!("Attachment: {name}"),
            reader.attachment(&storage, &name),
        )
    });
    with_files(text, files, converter, enough)
}

/// A `storage` is the path of a folder in the file, and empty for the message itself.
struct Reader<'a> {
    file: CompoundFile<Cursor<&'a [u8]>>,
    /// Of text that is not Unicode.
    encoding: &'static Encoding,
}

impl Reader<'_> {
    fn message(&mut self, storage: &str) -> Result<String> {
        let mut people = vec![(
            0,
            self.text(storage, &[SENDER_NAME])?,
            self.text(storage, &[SENDER_SMTP_ADDRESS, SENDER_ADDRESS])?,
        )];
        for person in self.storages(storage, "__recip")? {
            people.push((
                // 1 is To, 2 is Cc and 3 is Bcc. The higher bits are flags.
                self.number(&person, RECIPIENT_TYPE)?
                    .map_or(1, |it| (it & 3).max(1)),
                self.text(&person, &[DISPLAY_NAME])?,
                self.text(&person, &[SMTP_ADDRESS, ADDRESS])?,
            ));
        }
        let [from, to, cc, bcc] = [0, 1, 2, 3].map(|role| {
            let people = people.iter().filter(|person| person.0 == role);
            addresses(people.map(|(_, name, address)| (&name[..], &address[..])))
        });
        let date = self.number(storage, SUBMIT_TIME)?.map(|ticks| {
            let seconds = (ticks / 10_000_000) as i64 - SECONDS_FROM_1601_TO_1970;
            DateTime::from_timestamp(seconds).to_rfc3339()
        });
        let subject = self.text(storage, &[SUBJECT])?;
        let headers = headers([from, to, cc, bcc, date.unwrap_or_default(), subject]);

        let html = match self.stream(&path(storage, HTML_BODY, BINARY))? {
            Some(html) => {
                let encoding = self.code_page(storage, INTERNET_CODE_PAGE)?;
                encoding
                    .unwrap_or(self.encoding)
                    .decode(&html)
                    .0
                    .into_owned()
            }
            None => self.text(storage, &[HTML_BODY])?,
        };
        let plain = self.text(storage, &[BODY])?;
        Ok(headers
            + &match (html.is_empty(), plain.is_empty()) {
                (false, _) => body(&html, true)?,
                (_, true) if self.file.is_stream(path(storage, RTF_BODY, BINARY)) => body(
                    "[The body is only in compressed RTF, which is not read.]",
                    false,
                )?,
                _ => body(&plain, false)?,
            })
    }

    fn attachment(&mut self, storage: &str, name: &str) -> Result<Source> {
        if let Some(bytes) = self.stream(&path(storage, ATTACHED_DATA, BINARY))? {
            return Ok(Source::named(name, bytes));
        }
        let inner = path(storage, ATTACHED_DATA, "000D");
        if !self.file.is_stream(format!("{inner}/{PROPERTIES}")) {
            return Err(Error::new("it is a link or an embedded object"));
        }
        let mut text = format!("\u{feff}{}", self.message(&inner)?);
        if let count @ 1.. = self.storages(&inner, "__attach")?.len() {
            text += &format!("\n\n[Its own attachments are left out: {count}.]");
        }
        Ok(Source::named("", text.into_bytes()))
    }

    fn storages(&self, parent: &str, prefix: &str) -> Result<Vec<String>> {
        let entries = self.file.read_storage(format!("{parent}/"))?;
        let found = entries.filter(|it| it.is_storage() && it.name().starts_with(prefix));
        Ok(found.map(|it| format!("{parent}/{}", it.name())).collect())
    }

    fn stream(&mut self, path: &str) -> Result<Option<Vec<u8>>> {
        if !self.file.is_stream(path) {
            return Ok(None);
        }
        let mut bytes = Vec::new();
        let read = (self.file.open_stream(path)).and_then(|mut it| it.read_to_end(&mut bytes));
        read.map_err(|error| Error::from(error).context("the message is damaged"))?;
        Ok(Some(bytes))
    }

    /// The first of these properties that is there, or nothing.
    fn text(&mut self, storage: &str, properties: &[u16]) -> Result<String> {
        for property in properties {
            for (kind, encoding) in [("001F", UTF_16LE), ("001E", self.encoding)] {
                if let Some(bytes) = self.stream(&path(storage, *property, kind))? {
                    return Ok(encoding.decode(&bytes).0.trim_end_matches('\0').into());
                }
            }
        }
        Ok(String::new())
    }

    /// Short properties share a stream: a header, then 16 bytes for each.
    fn number(&mut self, storage: &str, property: u16) -> Result<Option<u64>> {
        let bytes = self
            .stream(&format!("{storage}/{PROPERTIES}"))?
            .unwrap_or_default();
        // From the end, since the header's length varies.
        let found =
            (bytes.as_rchunks::<16>().1.iter().rev()).find(|it| it[2..4] == property.to_le_bytes());
        Ok(found.map(|entry| (u128::from_le_bytes(*entry) >> 64) as u64))
    }

    fn code_page(&mut self, storage: &str, property: u16) -> Result<Option<&'static Encoding>> {
        let number = self.number(storage, property)?;
        Ok(number.and_then(|number| codepage::to_encoding_no_replacement(number as u16)))
    }
}

fn path(storage: &str, property: u16, kind: &str) -> String {
    format!("{storage}/__substg1.0_{property:04X}{kind}")
}
