//! Reading, editing and resolving the config file.

pub mod edit;
mod protected;
pub(super) mod settings;
pub(crate) mod toml;
