//! What is stored beside the config: pins, secrets and tokens.

mod documents;
pub mod logins;
pub mod outages;
pub mod pins;
pub mod secrets;
pub mod servers;
pub mod tokens;
