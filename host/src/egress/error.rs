//! Why a request failed.

use std::error::Error as StdError;
use std::io::{self, ErrorKind};

use crate::policy::Denial;

/// No message holds a secret, or text from a server. A denial or a limit is in `Incidents` too.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    #[error("the plugin's grants do not allow the request")]
    Denied(Denial),
    #[error("a grant was taken away")]
    Revoked,
    #[error("the URL must be http or https, with a valid host and no user or password")]
    InvalidUrl,
    #[error("too many requests are under way")]
    TooManyRequests,
    #[error("the body is over the limit")]
    TooLarge,
    #[error("the host's name could not be resolved: {0}")]
    Dns(String),
    #[error("the host's name has no public address")]
    NotPublic,
    #[error("the host could not be reached")]
    Unreachable,
    #[error("the connection was refused")]
    Refused,
    #[error("the connection was reset")]
    Reset,
    #[error("the connection timed out")]
    ConnectTimeout,
    #[error("the server took too long to answer")]
    ReadTimeout,
    #[error("the server's certificate is not trusted")]
    Certificate,
    #[error("TLS failed")]
    Tls,
    #[error("the body was cut short")]
    Incomplete,
    #[error("the response is not valid HTTP")]
    Protocol,
    #[error("{0}")]
    Internal(String),
}

type AnyError = dyn StdError + 'static;

impl Error {
    pub(super) fn internal(error: impl ToString) -> Self {
        Self::Internal(error.to_string())
    }

    pub(super) fn private(origin: &str) -> Self {
        Self::Denied(Denial::PrivateAddress(origin.into()))
    }

    /// The first cause that is of a known kind.
    pub(super) fn find_in(error: &AnyError) -> Option<Self> {
        causes(error).find_map(|cause| match cause.downcast_ref() {
            Some(rustls::Error::InvalidCertificate(_)) => Some(Self::Certificate),
            Some(_) => Some(Self::Tls),
            None => match cause.downcast_ref().map(io::Error::kind) {
                Some(ErrorKind::ConnectionRefused) => Some(Self::Refused),
                Some(ErrorKind::ConnectionReset | ErrorKind::BrokenPipe) => Some(Self::Reset),
                Some(ErrorKind::UnexpectedEof) => Some(Self::Incomplete),
                _ => cause.downcast_ref().cloned(),
            },
        })
    }
}

fn causes(error: &AnyError) -> impl Iterator<Item = &AnyError> {
    std::iter::successors(error.source(), |&error| {
        // An I/O error's `source` skips the error that it wraps.
        match error.downcast_ref::<io::Error>() {
            Some(error) => error.get_ref().map(|inner| inner as &AnyError),
            None => error.source(),
        }
    })
}

/// Leaves out the outermost message, whose URL may hold a credential.
pub fn cause(error: &AnyError) -> String {
    let innermost = causes(error).last();
    innermost.map_or_else(|| "unknown cause".into(), ToString::to_string)
}
