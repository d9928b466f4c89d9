//! Getting a document's bytes, and what is said about them.

use std::fs::File;
use std::time::SystemTime;

use data_url::DataUrl;
use data_url::mime::Mime;
use percent_encoding::percent_decode_str;
use toolcrib_sdk::http::{self, Url};
use toolcrib_sdk::{Error, Result, bail};

/// Its parsed form takes a few times this, which must fit in the default memory limit.
const MAX_BYTES: usize = 64 << 20;

/// Where a document is.
#[derive(PartialEq)]
pub enum Address {
    Web(String),
    Data(String),
    /// Another size or time makes it another document.
    File {
        path: String,
        size: u64,
        modified: Option<SystemTime>,
    },
}

#[derive(Default)]
pub struct Source {
    pub bytes: Vec<u8>,
    /// Such as `text/html`, or empty.
    pub media_type: String,
    pub charset: Option<String>,
    /// In lower case, or empty.
    pub extension: String,
    /// What relative links start from.
    pub base: Option<Url>,
    pub moved_to: Option<Url>,
}

impl Address {
    pub fn any(uri: &str) -> Result<Self> {
        let uri = uri.trim();
        let scheme = uri
            .split_once(':')
            .map(|(scheme, _)| scheme.to_ascii_lowercase());
        match scheme.as_deref() {
            _ if uri.starts_with(['/', '~']) => Self::file(uri),
            Some("http" | "https") => Ok(Self::web(uri)),
            Some("data") => Ok(Self::Data(uri.into())),
            Some("file") => {
                let url = Url::parse(uri)?;
                if let Some(host) = url.host_str() {
                    bail!("{uri} names the host `{host}`; a local file's URI starts with file:///");
                }
                Self::file(&percent_decode_str(url.path()).decode_utf8()?)
            }
            _ => bail!("expected an http, https, file or data URI, or an absolute path"),
        }
    }

    pub fn web(url: &str) -> Self {
        // The path or query may hold another URL.
        let has_scheme = url
            .split_once("://")
            .is_some_and(|(start, _)| !start.contains(['/', '?', '#']));
        let scheme = if has_scheme { "" } else { "https://" };
        Self::Web(format!("{scheme}{}", url.trim()))
    }

    /// Opens the file, so that a later page fails as the first would.
    fn file(path: &str) -> Result<Self> {
        let path = toolcrib_sdk::expand_home(path);
        let found = File::open(&path).and_then(|file| file.metadata());
        let found = found.map_err(|error| unreadable(&path, error))?;
        if found.is_dir() {
            bail!("{path} is a directory");
        }
        if found.len() > MAX_BYTES as u64 {
            bail!("{path} is larger than {MAX_BYTES} bytes");
        }
        Ok(Self::File {
            path,
            size: found.len(),
            modified: found.modified().ok(),
        })
    }

    pub fn read(&self) -> Result<Source> {
        match self {
            Self::Web(url) => Source::web(url),
            Self::Data(uri) => Source::data(uri),
            Self::File { path, .. } => match std::fs::read(path) {
                Ok(bytes) => Ok(Source::named(path, bytes)),
                Err(error) => Err(unreadable(path, error)),
            },
        }
    }
}

impl Source {
    pub fn named(name: &str, bytes: Vec<u8>) -> Self {
        Self {
            bytes,
            extension: extension(name),
            ..Self::default()
        }
    }

    fn web(url: &str) -> Result<Self> {
        let request = http::get(url)?
            .header("accept", "text/html, text/markdown, */*;q=0.8")
            .max_bytes(MAX_BYTES);
        let asked = request.url.clone();
        let response = request.send()?.success()?;
        let url = response.url().unwrap_or(&asked).clone();
        let mime = response
            .header("content-type")
            .and_then(|value| value.parse().ok());
        Ok(Self {
            extension: extension(url.path()),
            moved_to: (url != asked).then(|| url.clone()),
            base: Some(url),
            ..Self::typed(response.body, mime.as_ref())
        })
    }

    fn data(uri: &str) -> Result<Self> {
        let bad = |error: &dyn std::fmt::Display| Error::new(format!("bad data URI: {error}"));
        let url = DataUrl::process(uri).map_err(|error| bad(&error))?;
        let (bytes, _) = url.decode_to_vec().map_err(|error| bad(&error))?;
        // The standard's default, US-ASCII, would garble the UTF-8 that people put there.
        let is_typed =
            !uri["data:".len()..].starts_with(',') && !uri["data:".len()..].starts_with(";base64,");
        Ok(Self::typed(bytes, is_typed.then(|| url.mime_type())))
    }

    fn typed(bytes: Vec<u8>, mime: Option<&Mime>) -> Self {
        Self {
            bytes,
            media_type: mime
                .map(|mime| format!("{}/{}", mime.type_, mime.subtype))
                .unwrap_or_default(),
            charset: mime
                .and_then(|mime| mime.get_parameter("charset"))
                .map(str::to_owned),
            ..Self::default()
        }
    }
}

fn unreadable(path: &str, error: std::io::Error) -> Error {
    Error::new(format!("cannot read {path}: {error}"))
}

fn extension(path: &str) -> String {
    path.rsplit_once('.')
        .map(|(_, extension)| extension.to_ascii_lowercase())
        .unwrap_or_default()
}
