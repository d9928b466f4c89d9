//! OAuth for a remote server: logging in, and renewing the tokens.

mod login;
mod network;
mod redirect;
mod tokens;

pub use login::Authorization;
pub use network::Network;
pub(super) use tokens::renew;
