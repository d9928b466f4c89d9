//! Where a `.wasm` file to add comes from: a registry, a URL, a path, or the bundled plugins.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use percent_encoding::percent_decode_str;
use url::{Position, Url};

use super::download::{self, Progress};
use super::registry::Artifact;
use super::{Admin, block_on, files};
use crate::home;
use crate::policy::names;

impl Admin {
    /// The name that `source` suggests, and its bytes.
    pub fn fetch(&self, source: &str, progress: Progress<'_>) -> Result<(String, Vec<u8>)> {
        let limit = self.home.read_config()?.server.plugin_size;
        if source.starts_with("oci://") {
            let artifact = Artifact::new(source)?;
            let bytes = block_on(artifact.pull(limit, progress))
                .with_context(|| format!("cannot pull {source}"))?;
            return Ok((artifact.name().into(), bytes));
        }
        if source.contains("://") {
            let url: Url = source.parse().context("SOURCE is not a valid URL")?;
            // The login and the query may hold a secret.
            let shown = &url[Position::BeforeHost..Position::AfterPath];
            let bytes = block_on(download::fetch(&url, limit, progress))
                .with_context(|| format!("cannot download {}://{shown}", url.scheme()))?;
            let last = url.path().rsplit('/').find(|part| !part.is_empty());
            let name = percent_decode_str(last.unwrap_or_default()).decode_utf8_lossy();
            return Ok((name.into(), bytes));
        }
        // A bare name is never looked up in the working directory, which may not be trusted.
        let file = match source.contains(|c| c == '.' || std::path::is_separator(c)) {
            true => home::absolute(Path::new(source))?,
            false => bundled_file(source)?,
        };
        let name = file.file_stem().unwrap_or_default().to_string_lossy();
        Ok((name.into(), download::read_file(&file, limit)?))
    }
}

fn bundled_file(name: &str) -> Result<PathBuf> {
    let (known, mut files): (Vec<_>, Vec<_>) = files::bundled().into_iter().unzip();
    if let Some(index) = known.iter().position(|own| own.eq_ignore_ascii_case(name)) {
        return Ok(files.swap_remove(index));
    }
    let hint = match names::nearest(name, known.iter().map(String::as_str)) {
        Some(near) => format!("did you mean {near}?"),
        None if known.is_empty() => {
            "this copy of toolcrib has none; they come with the release archive".into()
        }
        None => format!("the bundled plugins are {}", known.join(", ")),
    };
    bail!("no bundled plugin is named {name}\nhint: {hint}\nhint: for a file, write ./{name}.wasm")
}
