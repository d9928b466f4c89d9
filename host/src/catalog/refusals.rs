//! Requests that end before they run, which leave an audit record too.

pub use crate::home::logs::audit::refusals::{Refusal, RefusalReason};

use super::{Catalog, Request};
use crate::telemetry::metrics;

impl Catalog {
    /// Audits a request for something that its caller cannot see.
    pub fn record_not_found(&self, request: &Request, method: &str, target: &str) {
        let snapshot = self.snapshot();
        let (reason, plugin) = snapshot.why_not_found(method, target);
        self.record_refusal(request.refusal(method, target, plugin, reason));
    }

    /// Cheap enough for a flood, which is written as counts.
    pub fn record_refusal(&self, mut refusal: Refusal<'_>) {
        if refusal.method.starts_with("resources/") || refusal.method == "completion/complete" {
            refusal.target = without_path(refusal.target);
        }
        metrics::refused(refusal.reason);
        self.audit.record_refusal(refusal);
    }
}

/// A URI's scheme, or a prompt's name. The log holds no paths, even of what is not a URI.
fn without_path(target: &str) -> &str {
    let name = target.split_once(':').map_or(target, |(scheme, _)| scheme);
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"+-._".contains(&byte);
    if name.bytes().all(fits) { name } else { "" }
}
