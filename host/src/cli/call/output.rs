//! Results for a person: text on stdout, and anything binary in a file.

use std::borrow::Cow;
use std::fs::{self, File};
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::cli::term::outln;
use crate::home::disk;
use crate::mcp::local::Outcome;
use crate::policy::text::{one_line, printable};

#[derive(clap::Args)]
pub struct Output {
    /// Print the whole result in its MCP form
    #[arg(long)]
    pub json: bool,
    /// Where to save images and other binary results [default: the working directory]
    #[arg(long, value_name = "DIR", conflicts_with = "json")]
    pub out: Option<PathBuf>,
}

/// The items of a JSON array; none if it is something else.
pub fn members(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// A terminal would obey control characters, while a pipe should get the text as it is.
fn shown(text: &str) -> Cow<'_, str> {
    if io::stdout().is_terminal() {
        printable(text)
    } else {
        text.into()
    }
}

pub fn pretty(outcome: &Outcome) -> String {
    shown(&serde_json::to_string_pretty(outcome).expect("a result is JSON")).into_owned()
}

/// The bytes of a binary block or resource.
pub fn bytes(block: &Value) -> anyhow::Result<Option<Vec<u8>>> {
    let encoded = block["data"].as_str().or(block["blob"].as_str());
    let decoded = encoded
        .map(|encoded| BASE64_STANDARD.decode(encoded))
        .transpose();
    decoded.context("the result holds invalid base64")
}

impl Output {
    /// Shows a content block or a resource's contents. A file is named after `stem`.
    pub fn block(&self, block: &Value, stem: &str) -> anyhow::Result<()> {
        let block = block.get("resource").unwrap_or(block);
        if let Some(text) = block["text"].as_str() {
            outln!("{}", shown(text.strip_suffix('\n').unwrap_or(text)));
        } else if let Some(bytes) = bytes(block)? {
            let path = self.save(&bytes, stem, block["mimeType"].as_str().unwrap_or_default())?;
            outln!("{}", path.display());
        } else if let Some(uri) = block["uri"].as_str() {
            outln!("{}", one_line(uri));
        }
        Ok(())
    }

    /// The plugin chooses neither the name nor a risky ending, and no file is overwritten.
    fn save(&self, bytes: &[u8], stem: &str, mime_type: &str) -> anyhow::Result<PathBuf> {
        let folder = self.out.clone().unwrap_or_default();
        let shown = self.out.as_deref().unwrap_or(".".as_ref());
        let context = disk::cannot("save the result in", shown);
        fs::create_dir_all(&folder).with_context(context)?;
        let stem = stem.replace(|c: char| !c.is_alphanumeric() && c != '-', "_");
        let ending = ending(mime_type);
        let mut path = folder.join(format!("{stem:.64}.{ending}"));
        for number in 2_u64.. {
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                    path = folder.join(format!("{stem:.64}-{number}.{ending}"));
                }
                file => {
                    file.and_then(|mut file| file.write_all(bytes))
                        .with_context(context)?;
                    break;
                }
            }
        }
        Ok(path)
    }
}

fn ending(mime_type: &str) -> &'static str {
    let essence = mime_type.split(';').next().unwrap_or_default();
    match essence.trim().to_ascii_lowercase().as_str() {
        "image/png" => "png",
        "image/jpeg" => "jpg",
        "image/gif" => "gif",
        "image/webp" => "webp",
        "image/svg+xml" => "svg",
        "audio/wav" | "audio/x-wav" => "wav",
        "audio/mpeg" => "mp3",
        "audio/ogg" => "ogg",
        "audio/flac" => "flac",
        "video/mp4" => "mp4",
        "application/pdf" => "pdf",
        "application/zip" => "zip",
        "application/gzip" => "gz",
        _ => "bin",
    }
}
