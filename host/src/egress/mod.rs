//! The way out to the network for every kind of plugin: grants, credentials and limits.

mod client;
mod credentials;
mod error;
mod mask;
mod proxy;
mod request;
mod route;
mod tunnel;

use std::sync::{Arc, OnceLock};

use hyper_util::client::proxy::matcher::Matcher;
use tokio::runtime::{Builder, Handle};

pub use self::client::{HttpClient, Options};
pub use self::error::Error;
pub use self::proxy::{Proxy, Via};
pub use self::tunnel::Socket;
use crate::runtime::LazyRuntime;

/// A name lookup takes a thread until it ends.
const LOOKUP_THREADS: usize = 64;

pub type Body = http_body_util::combinators::UnsyncBoxBody<bytes::Bytes, Error>;
pub type Reply = Result<http::Response<Body>, Error>;

/// The connections that all plugins share. Nothing is set up before the first request.
pub struct Egress {
    /// A connection outlives the call that made it, and must not wait behind a busy guest.
    runtime: LazyRuntime,
    /// The operator's own proxies.
    proxies: OnceLock<Matcher>,
    /// For a tunnel through one of them that is reached by https.
    proxy_tls: OnceLock<Result<Arc<rustls::ClientConfig>, rustls::Error>>,
    /// Two for each [`route::Route`]: the second is for requests that upgrade.
    pools: [[OnceLock<reqwest::Result<reqwest::Client>>; 2]; 3],
}

impl Egress {
    /// Without a runtime, it starts a thread of its own.
    pub fn new(runtime: Option<Handle>) -> Arc<Self> {
        let own = || {
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(1).thread_name("toolcrib-net");
            builder.max_blocking_threads(LOOKUP_THREADS);
            builder
        };
        Arc::new(Self {
            runtime: LazyRuntime::new(runtime, own),
            proxies: OnceLock::new(),
            proxy_tls: OnceLock::new(),
            pools: Default::default(),
        })
    }
}
