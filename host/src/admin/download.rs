//! Fetches a plugin's bytes from a file or a URL. Nothing is written until all have arrived.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use url::Url;

use crate::USER_AGENT;
use crate::home::disk;
use crate::policy::{Size, net};

pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
pub(super) const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// Called with the bytes so far, and the total if it is known.
pub type Progress<'a> = &'a dyn Fn(u64, Option<u64>);

pub(super) fn check_size(size: u64, limit: u64) -> Result<()> {
    ensure!(
        size <= limit,
        "it is larger than {}\nhint: raise `plugin_size` under [server] in the config",
        Size(limit)
    );
    Ok(())
}

pub fn read_file(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let read = || {
        let about = std::fs::metadata(path)?;
        ensure!(about.is_file(), "it is not a regular file");
        check_size(about.len(), limit)?;
        Ok(std::fs::read(path)?)
    };
    read().with_context(disk::cannot("read", path))
}

pub(super) fn is_loopback(url: &Url) -> bool {
    url.domain() == Some("localhost")
        || net::literal_address(url).is_some_and(|ip| ip.is_loopback())
}

pub async fn fetch(url: &Url, limit: u64, progress: Progress<'_>) -> Result<Vec<u8>> {
    let is_local_http = url.scheme() == "http" && is_loopback(url);
    ensure!(
        url.scheme() == "https" || is_local_http,
        "plugins are downloaded over https only"
    );
    let redirects = reqwest::redirect::Policy::custom(move |attempt| {
        if attempt.url().scheme() != "https" && !(is_local_http && is_loopback(attempt.url())) {
            attempt.error("it redirects to an address that is not https")
        } else if attempt.previous().len() > 10 {
            attempt.error("it redirects more than 10 times")
        } else {
            attempt.follow()
        }
    });
    let client = reqwest::Client::builder()
        .user_agent(USER_AGENT)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT)
        .redirect(redirects)
        .build()?;
    // A URL's query may hold a token.
    let sent = client.get(url.clone()).send().await;
    let response = sent.map_err(reqwest::Error::without_url)?;
    if response.status() != reqwest::StatusCode::OK {
        bail!("the server answered {}", response.status());
    }
    let kind = response.headers().get("content-type");
    let is_page = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/html"));
    let size = response.content_length();
    let chunks = response.bytes_stream().map_err(reqwest::Error::without_url);
    let bytes = collect(chunks, size, limit, progress).await?;
    ensure!(
        !is_page || bytes.starts_with(b"\0asm"),
        "it is a web page, not a .wasm file\nhint: use the page's download link"
    );
    Ok(bytes)
}

pub(super) async fn collect<E: std::error::Error + Send + Sync + 'static>(
    chunks: impl Stream<Item = Result<Bytes, E>>,
    size: Option<u64>,
    limit: u64,
    progress: Progress<'_>,
) -> Result<Vec<u8>> {
    check_size(size.unwrap_or(0), limit)?;
    let (mut chunks, mut bytes) = (std::pin::pin!(chunks), Vec::new());
    while let Some(chunk) = chunks.try_next().await.context("the download failed")? {
        check_size((bytes.len() + chunk.len()) as u64, limit)?;
        bytes.extend_from_slice(&chunk);
        progress(bytes.len() as u64, size);
    }
    Ok(bytes)
}
