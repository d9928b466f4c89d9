//! Serves HTTP on loopback, for the benchmark's mocks and its rmcp peer.

use std::error::Error;
use std::io;

use hyper::body::{Body, Incoming};
use hyper::server::conn::http1;
use hyper::service::HttpService;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;

type AnyError = Box<dyn Error + Send + Sync>;

pub trait Routes:
    HttpService<Incoming, Future: Send, ResBody: Body<Data: Send, Error: Into<AnyError>> + Send>
    + Clone
    + Send
    + 'static
{
}

impl<S> Routes for S where
    S: HttpService<Incoming, Future: Send, ResBody: Body<Data: Send, Error: Into<AnyError>> + Send>
        + Clone
        + Send
        + 'static
{
}

pub async fn serve(listener: TcpListener, routes: impl Routes) -> io::Result<()> {
    loop {
        let (stream, _) = listener.accept().await?;
        stream.set_nodelay(true)?;
        let stream = TokioIo::new(stream);
        tokio::spawn(http1::Builder::new().serve_connection(stream, routes.clone()));
    }
}
