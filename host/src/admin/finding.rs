//! What `admin` has to tell the operator, and what they can do about it.

use super::clients::Client;
use crate::policy::{Need, Origin};

#[derive(Clone, Copy, PartialEq)]
pub enum Severity {
    Ok,
    Warning,
    Fault,
}

/// The result of a check, or a warning that comes with a change. Its text may quote a plugin.
pub struct Finding {
    pub severity: Severity,
    pub text: String,
    pub hint: Option<Hint>,
}

pub enum Hint {
    /// Something to do by hand.
    Advice(String),
    Action(Action),
    /// Advice that leads up to an action, such as "install it, or run".
    Both(&'static str, Action),
}

/// What a front end offers as a command or a button. A first `String` is a plugin's name.
pub enum Action {
    Add,
    Remove(String),
    /// Review the plugin's current version, and pin its grants to that.
    Pin(String),
    Meet(String, Need),
    AllowOrigin(String, Origin),
    /// With the grant's key, such as `read`, and its target.
    Revoke(String, &'static str, String),
    Connect(Option<Client>),
    Login(String),
    SetSecret(String),
}

impl Finding {
    pub fn warning(text: impl Into<String>) -> Self {
        Self {
            severity: Severity::Warning,
            text: text.into(),
            hint: None,
        }
    }

    pub fn with_hint(mut self, hint: impl Into<Hint>) -> Self {
        self.hint = Some(hint.into());
        self
    }
}

impl From<Action> for Hint {
    fn from(action: Action) -> Self {
        Self::Action(action)
    }
}

impl<T: Into<String>> From<T> for Hint {
    fn from(advice: T) -> Self {
        Self::Advice(advice.into())
    }
}
