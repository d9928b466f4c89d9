//! Office and OpenDocument files, RTF and EPUB. anydoc converts them, and what it would lose is
//! put back or mentioned.

mod marks;
mod merged;
mod sheet;
mod xlsx;

use std::io::Cursor;

use anydoc::{ConvertError, Format};
use calamine::{Reader, SheetVisible};
use toolcrib_sdk::{Error, Result};

use crate::archive::Zip;
use crate::document::{Text, one_line};

/// A document that is a ZIP archive.
pub fn package(zip: Zip, bytes: &[u8], format: Format) -> Result<Text> {
    match format {
        Format::Excel if zip.index_for_name("xl/workbook.bin").is_none() => xlsx::markdown(bytes)
            .map(Text::from)
            .map_err(|error| error.context("cannot read the workbook")),
        Format::Excel => markdown(bytes, format),
        _ => {
            let marked = marks::add(zip)?;
            let mut text = markdown(marked.as_deref().unwrap_or(bytes), format)?;
            text.text = marks::show(&text.text);
            Ok(text)
        }
    }
}

pub fn markdown(bytes: &[u8], format: Format) -> Result<Text> {
    let model = || anydoc::to_document(bytes, format).map_err(explained);
    let mut text = Text::from(match format {
        Format::Excel | Format::Ods => sheet::workbook(&model()?.blocks)?,
        _ => {
            let markdown = anydoc::to_markdown_bytes(bytes, format).map_err(explained)?;
            match markdown.contains("|  |") {
                true => merged::repeat(markdown.trim_end(), &model()?.blocks)?,
                false => markdown.trim_end().into(),
            }
        }
    });
    text.notes.extend(match format {
        Format::Excel => Some(hidden_parts(bytes)),
        Format::Doc | Format::Ppt | Format::Rtf => {
            Some("Superscripts are not marked in this format: 10² reads 102.".into())
        }
        _ => None,
    });
    Ok(text)
}

fn hidden_parts(bytes: &[u8]) -> String {
    let Ok(workbook) = calamine::open_workbook_auto_from_rs(Cursor::new(bytes)) else {
        return "Any hidden sheets, rows and columns are left out.".into();
    };
    let hidden: Vec<_> = (workbook.sheets_metadata().iter())
        .filter(|sheet| sheet.visible != SheetVisible::Visible)
        .map(|sheet| one_line(&sheet.name))
        .collect();
    // The note is on every page, and must not outgrow it.
    let names: String = hidden.join(", ").chars().take(1000).collect();
    match hidden.len() {
        0 => "Any hidden rows and columns are left out.".into(),
        count => format!(
            "Hidden sheets are left out ({count}): {names}. So are any hidden rows and columns."
        ),
    }
}

fn explained(error: ConvertError) -> Error {
    match error {
        ConvertError::Encrypted => Error::new("the document needs a password"),
        ConvertError::ResourceLimit { detail, .. } => {
            Error::new(format!("the document is too large: {detail}"))
        }
        error => Error::from(error).context("cannot read the document"),
    }
}
