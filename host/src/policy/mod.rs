//! Config, grants and denials: decisions without I/O.

mod api;
pub mod auth;
mod caller;
mod config;
mod denial;
pub mod http;
mod incidents;
mod kind;
mod limits;
pub mod names;
mod needs;
pub mod net;
mod parse;
pub mod paths;
mod plugin;
pub mod protected;
mod rate;
mod remote;
mod settings;
pub mod text;
mod units;
mod values;

pub use api::{ApiConfig, BaseUrl, DocumentSource};
pub use caller::Caller;
pub use config::{AuditConfig, Config, ServerConfig};
pub use denial::{Denial, Hints};
pub use incidents::{Incidents, Noted};
pub use kind::{Kind, ProcessConfig, Program};
pub use limits::{Limit, Limits, LimitsConfig};
pub use needs::Need;
pub use parse::ConfigError;
pub use paths::ConfigPath;
pub use plugin::{CredentialConfig, PathGrant, Pin, PluginConfig};
pub use rate::RateLimiter;
pub use remote::{LoginConfig, RedirectUri, ServerUrl, loopback_address};
pub use settings::{
    CallerSecret, Confirm, Credential, Grants, Instance, Mount, Placement, Secret, Settings, Use,
};
pub use units::{Size, Time};
pub use values::{Origin, Source};

#[cfg(test)]
pub(crate) mod tests;
