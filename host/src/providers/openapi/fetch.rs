//! Gets a document's bytes from its file or its URL.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use http_body_util::BodyExt;
use tokio_util::sync::CancellationToken;
use url::{Position, Url};

use super::call::{MOST_REDIRECTS, Request, origin_of};
use super::document::{LARGEST, shown};
use crate::egress::{Egress, Error, HttpClient, Options};
use crate::home;
use crate::policy::{DocumentSource, Incidents, Settings, Size};

const SILENCE: Duration = Duration::from_secs(15);
const AT_MOST: Duration = Duration::from_secs(300);

/// Blocks until all of it has arrived.
pub fn fetch(source: &DocumentSource, egress: &Arc<Egress>) -> Result<Vec<u8>> {
    let bytes = match source {
        DocumentSource::File(path) => home::expand(path).and_then(|path| read(&path)),
        // The exchange itself runs on the runtime of `egress`.
        DocumentSource::Url(url) => futures::executor::block_on(download(url, egress)),
    };
    bytes.with_context(|| format!("cannot read {source}"))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    // Opening a FIFO would block.
    ensure!(path.metadata()?.is_file(), "it is not a regular file");
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path)?;
    file.take(LARGEST + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST, too_large());
    Ok(bytes)
}

fn too_large() -> anyhow::Error {
    anyhow!("it is larger than {}", Size(LARGEST))
}

/// Under a grant for the URL's own origin, and with no credential.
async fn download(url: &Url, egress: &Arc<Egress>) -> Result<Vec<u8>> {
    let mut settings = Settings::default();
    settings.grants.net.extend(origin_of(url).parse().ok());
    settings.limits.body = LARGEST;
    let (incidents, never) = (Incidents::default(), CancellationToken::new());
    let client = HttpClient::new(egress, &Arc::new(settings), &incidents, &never)?;
    let options = Options {
        head_timeout: Some(SILENCE),
        read_timeout: Some(SILENCE),
        ..Options::default()
    };
    let explain = |error: Error| match error {
        Error::TooLarge => too_large(),
        error => anyhow::Error::new(error),
    };
    let (mut request, started) = (Request::get(url.clone()), Instant::now());
    request.url.set_fragment(None);
    for _ in 0..=MOST_REDIRECTS {
        let mut response = request.send(&client, options).await.map_err(explain)?;
        if let Some(next) = request.redirected(&response) {
            ensure!(
                next.url.origin() == url.origin(),
                "it redirects to another origin\nhint: if you trust it, give {} instead",
                shown(&next.url[..Position::AfterPath])
            );
            request = next;
            continue;
        }
        let status = response.status();
        ensure!(status.is_success(), "the server answered {status}");
        let mut bytes = Vec::new();
        while let Some(frame) = response.body_mut().frame().await {
            bytes.extend_from_slice(&frame.map_err(explain)?.into_data().unwrap_or_default());
            ensure!(
                started.elapsed() < AT_MOST,
                "it takes more than 5 minutes to arrive"
            );
        }
        return Ok(bytes);
    }
    bail!("it redirects more than {MOST_REDIRECTS} times")
}
