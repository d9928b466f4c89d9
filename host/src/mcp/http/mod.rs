//! Streamable HTTP.
//!
//! A request passes `listener` (its connection), `routes` (host, origin, path) and `endpoint`
//! (caller, limits, session), and is answered on its connection's own task. The other files serve
//! those three, and import none of them.

mod auth;
mod body;
mod challenge;
mod connections;
mod endpoint;
mod headers;
mod listener;
mod oauth;
mod refusal;
mod routes;
mod sessions;
mod state;
mod stream;
mod usage;

use std::io::Write;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, bail};
use tokio::net::{TcpListener, TcpSocket};
use url::Url;

use self::listener::Acceptor;
use self::state::Shared;
use super::{Server, stop_signal};
use crate::home::Home;
use crate::home::records::tokens::Token;
use crate::policy::{Config, Time};
use crate::telemetry;

pub struct Options {
    /// `HOST:PORT`, or a port alone for loopback.
    pub address: String,
    pub no_auth: bool,
}

/// Serves until SIGTERM or SIGINT, and returns once the calls in flight have ended.
pub async fn serve(server: Arc<Server>, home: Home, options: Options) -> anyhow::Result<()> {
    let stop = stop_signal();
    let (host, address) = resolve(&options.address).await?;
    if options.no_auth && !address.ip().to_canonical().is_loopback() {
        bail!(
            "--no-auth works on loopback only, and others can reach {address}\n\
             hint: leave out --no-auth, or use --http 127.0.0.1:{}",
            address.port()
        );
    }
    let listener = listen(address).with_context(|| format!("cannot listen on {address}"))?;
    let own_url = Url::parse(&format!(
        "http://{host}:{}/mcp",
        listener.local_addr()?.port()
    ))?;
    let config = server.catalog().snapshot().config.clone();
    if !options.no_auth {
        make_first_token(&home, &config)?;
    } else if config.auth.oauth.is_some() {
        tracing::warn!("--no-auth lets everyone in, although [auth.oauth] is set");
    }
    if config.auth.oauth.is_some() && config.http.url.is_none() && address.ip().is_unspecified() {
        tracing::warn!("OAuth clients will refuse {own_url}: set http.url to the address they use");
    }
    telemetry::start_traces();
    tracing::info!("listening on {own_url}");
    let shared = Arc::new(Shared {
        auth: auth::Authenticator::new(server.catalog().clone(), home, own_url, options.no_auth),
        server,
        sessions: sessions::Sessions::default(),
        connections: connections::Connections::new(),
        is_stopping: AtomicBool::new(false),
    });
    let acceptor = Acceptor::new(shared.clone());
    tokio::select! {
        () = acceptor.accept(&listener) => {}
        () = stop => {}
    }
    tokio::select! {
        () = drain(&shared, &acceptor, listener) => {}
        () = stop_signal() => tracing::warn!("stopping now, at a second signal"),
    }
    Ok(())
}

async fn drain(shared: &Shared, acceptor: &Acceptor, listener: TcpListener) {
    let config = shared.config();
    shared.is_stopping.store(true, Ordering::Relaxed);
    tracing::info!("draining: calls in flight may finish");
    if let Some(Time(delay)) = config.http.drain_delay {
        let _ = tokio::time::timeout(delay, acceptor.accept(&listener)).await;
    }
    acceptor.close(listener);
    shared.server.close();
    let limit = config.http.drain_timeout;
    let ended = async {
        shared.connections.all_closed().await;
        // Nobody can collect their results now, but work that is cut off would be left half done.
        shared.server.running_tasks.close();
        shared.server.running_tasks.wait().await;
    };
    if tokio::time::timeout(limit.0, ended).await.is_err() {
        tracing::warn!("cancelled the calls that outlasted http.drain_timeout = \"{limit}\"");
    }
}

/// The host as it goes into a URL, and the address to listen on.
async fn resolve(typed: &str) -> anyhow::Result<(String, SocketAddr)> {
    let (host, port) = match typed.rsplit_once(':').unwrap_or(("", typed)) {
        ("", port) => ("127.0.0.1", port),
        both => both,
    };
    if port.parse::<u16>().is_err() || url::Host::parse(host).is_err() {
        bail!(
            "{typed:?} is not an address to listen on\nhint: write --http 127.0.0.1:8080, or just the port"
        );
    }
    let found = tokio::net::lookup_host(format!("{host}:{port}")).await;
    // A client that tries both families reaches IPv4, and many try nothing else.
    let address = found.map(|all| all.min_by_key(SocketAddr::is_ipv6));
    let address = address.with_context(|| format!("cannot find the address of {host}"))?;
    Ok((
        host.into(),
        address.with_context(|| format!("{host} has no address"))?,
    ))
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    // A restart gets its port back at once. On Windows this would let others take the port.
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(4096)
}

/// Makes a token where nobody could get in otherwise.
fn make_first_token(home: &Home, config: &Config) -> anyhow::Result<()> {
    let has_stored = !home.tokens()?.tokens.is_empty();
    if has_stored || !config.auth.tokens.is_empty() || config.auth.oauth.is_some() {
        return Ok(());
    }
    let (token, secret) = Token::generate()?;
    let name = "default".parse().map_err(anyhow::Error::msg)?;
    // Another server may have been quicker.
    if home.edit_tokens(|tokens| Ok(tokens.is_empty() && tokens.insert(name, token).is_none()))? {
        // Not through `tracing`, whose events are also kept in the home.
        let _ = writeln!(
            std::io::stderr(),
            "There was no token, so toolcrib made one named default. It is shown only this once.\n\
             Clients send it as this header:\n\n  Authorization: Bearer {secret}\n"
        );
    }
    Ok(())
}
