//! The fetch plugin's document formats, and its later pages.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use super::growth::Growth;
use super::inputs::LAST_WORD;
use crate::client::Work;
use crate::home::Home;
use crate::process::run;

const TOOL: &str = "fetch_convert_to_markdown";

/// In a folder that the plugin may read. It ends with `LAST_WORD`.
fn document(home: &Home, extension: &str, size: usize) -> Result<PathBuf> {
    let folder = home.scratch("granted")?;
    home.configure(&format!("[plugins.fetch]\nread = [{folder:?}]"))?;
    let path = folder.join(format!("document.{extension}"));
    let mut python = Command::new("python3");
    python.args(["-c", include_str!("documents.py")]).arg(&path);
    run(python.arg(size.to_string()).arg(LAST_WORD))?;
    Ok(path)
}

pub fn measure(table: &mut Growth) -> Result<()> {
    for (extension, parts, size) in [
        ("xlsx", "rows", 1000),
        ("docx", "paragraphs", 500),
        ("odt", "paragraphs", 500),
        ("rtf", "paragraphs", 500),
        ("pptx", "slides", 20),
        ("pdf", "pages", 20),
        ("ipynb", "cells", 500),
        ("rss", "entries", 100),
        ("eml", "attachments", 50),
        ("zip", "files", 500),
    ] {
        let label = format!("`fetch`: convert N {parts} of {}", extension.to_uppercase());
        let size = table.lab.size(size);
        table.measure("fetch", &label, size, |home, size| {
            let path = document(home, extension, size)?;
            let arguments = json!({"uri": path, "max_length": 2_000_000});
            Ok(Work::call(TOOL, arguments, LAST_WORD))
        })?;
    }
    // Only the first of the timed calls converts it, and the median leaves that out.
    let label = "`fetch`: a later part of a PDF of N pages";
    table.measure("fetch", label, 20, |home, size| {
        let path = document(home, "pdf", size)?;
        let arguments = json!({"uri": path, "start_index": 10_000, "max_length": 10_000});
        Ok(Work::call(TOOL, arguments, "Chisel"))
    })
}
