//! Files inside a file: a ZIP archive's entries and a message's attachments.

use std::io::{Cursor, Read};

use toolcrib_sdk::{Error, Result, bail};
use zip::ZipArchive;

use crate::document::{self, Converter, Text, one_line};
use crate::source::Source;

const MAX_FILES: usize = 10_000;
const MAX_UNPACKED_BYTES: u64 = 256 << 20;
/// It is in memory beside its archive and its text.
const MAX_ENTRY_BYTES: u64 = 32 << 20;
const MAX_DEPTH: usize = 3;

pub type Zip<'a> = ZipArchive<Cursor<&'a [u8]>>;

/// What one conversion has used. Nested archives share it, so nesting multiplies nothing.
#[derive(Default)]
pub struct Limits {
    files: usize,
    bytes: u64,
    depth: usize,
}

impl Limits {
    /// Refuses an archive by the sizes that it declares, before anything is unpacked.
    pub fn open<'a>(&mut self, bytes: &'a [u8]) -> Result<Zip<'a>> {
        let damaged = |error| Error::from(error).context("the file is damaged");
        let mut zip = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let files = self.files + zip.len();
        if files > MAX_FILES {
            bail!("the archive holds more than {MAX_FILES} files in all");
        }
        let mut bytes = self.bytes;
        for index in 0..zip.len() {
            bytes = bytes.saturating_add(zip.by_index_raw(index).map_err(damaged)?.size());
        }
        if bytes > MAX_UNPACKED_BYTES {
            bail!("the archive unpacks to more than {MAX_UNPACKED_BYTES} bytes in all");
        }
        (self.files, self.bytes) = (files, bytes);
        Ok(zip)
    }
}

/// An entry's bytes, and no more than it declares.
pub fn unpack(zip: &mut Zip, index: usize) -> Result<Vec<u8>> {
    if zip.by_index_raw(index)?.encrypted() {
        bail!("it needs a password");
    }
    let entry = zip.by_index(index)?;
    let size = entry.size();
    if size > MAX_ENTRY_BYTES {
        bail!("a file in the archive is larger than {MAX_ENTRY_BYTES} bytes");
    }
    let mut bytes = Vec::with_capacity(size as usize + 1);
    entry.take(size + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > size {
        bail!("a file in the archive is larger than the archive says");
    }
    Ok(bytes)
}

pub fn name(zip: &mut Zip, index: usize) -> Result<String> {
    Ok(zip.by_index_raw(index)?.name()?.into_owned())
}

pub fn markdown(mut zip: Zip, converter: &mut Converter, enough: usize) -> Result<Text> {
    let mut names = Vec::new();
    for index in 0..zip.len() {
        let name = name(&mut zip, index)?;
        // macOS adds a file of attributes for each real one.
        if !name.ends_with('/') && !name.starts_with("__MACOSX/") {
            names.push((index, name));
        }
    }
    let start = format!("Files in this archive: {}", names.len());
    let files = names.into_iter().map(|(index, name)| {
        let source = unpack(&mut zip, index).map(|bytes| Source::named(&name, bytes));
        (format!("File: {name}"), source)
    });
    with_files(start, files, converter, enough)
}

/// Adds each file to the text under its title. One that fails says why, and the rest go on.
pub fn with_files(
    mut text: String,
    files: impl Iterator<Item = (String, Result<Source>)>,
    converter: &mut Converter,
    enough: usize,
) -> Result<Text> {
    let depth = converter.limits.depth;
    if depth == MAX_DEPTH {
        bail!("archives and messages nest more than {MAX_DEPTH} deep");
    }
    converter.limits.depth += 1;
    let (mut characters, mut is_whole) = (text.chars().count(), true);
    for (title, source) in files {
        if characters > enough || !is_whole {
            is_whole = false;
            break;
        }
        let converted = source.and_then(|source| match document::is_other_binary(&source) {
            true => Ok(format!("[Binary, {} bytes.]", source.bytes.len()).into()),
            false => converter.convert(&source, enough - characters),
        });
        let file = converted.unwrap_or_else(|error| format!("[Not converted: {error}]").into());
        let before = text.len();
        text.extend(["\n\n", &"#".repeat(depth + 1), " ", &one_line(&title)]);
        is_whole = file.is_whole;
        text.extend([
            "\n\n",
            if is_whole {
                file.text.trim_end()
            } else {
                &file.text
            },
        ]);
        text.extend(file.notes.iter().map(|note| format!("\n\n[{note}]")));
        characters += text[before..].chars().count();
    }
    converter.limits.depth = depth;
    Ok(Text {
        is_whole,
        ..text.into()
    })
}
