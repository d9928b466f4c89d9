//! What the plugins are loaded for, which decides how much is done for each.

use crate::catalog::Snapshot;
use crate::policy::{Caller, Config};
use crate::providers::wasm::compile::Stage;

#[derive(Clone, PartialEq)]
pub enum Purpose {
    /// Describe all, then compile them and follow changes.
    Serve,
    List,
    /// Find out whether each compiles.
    Check,
    /// One request for this tool, prompt or URI.
    Request(String),
}

impl Purpose {
    /// None if the plugin can be left unread.
    pub fn stage(&self, plugin: &str, config: &Config) -> Option<Stage> {
        match self {
            Self::Check => Some(Stage::Code),
            // Any plugin may claim a URI's scheme, but a name starts with its plugin's prefix.
            Self::Request(name) if !name.contains(':') => {
                let entry = config.plugins.get(plugin);
                let prefix = entry.and_then(|entry| entry.prefix.as_deref());
                match prefix.unwrap_or(plugin) {
                    "" => Some(Stage::Description),
                    prefix => name
                        .strip_prefix(prefix)
                        .filter(|rest| rest.is_empty() || rest.starts_with('_'))
                        .map(|_| Stage::Code),
                }
            }
            _ => Some(Stage::Description),
        }
    }

    /// Whether this is a request that `snapshot` can answer.
    pub fn is_answered_by(&self, snapshot: &Snapshot) -> bool {
        let Self::Request(target) = self else {
            return false;
        };
        let caller = Caller::local();
        snapshot.tool_route(target, &caller).is_some()
            || snapshot.prompt_route(target, &caller).is_some()
            || snapshot.owner(target, &caller).is_some()
    }
}
