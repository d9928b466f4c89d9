//! Failures that are the machine's and not the file's.

use crate::home::system;

/// Another try may succeed. Its text ends with a hint, so that nobody blames the file.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Transient(pub(super) String);

impl Transient {
    /// `hint` stands unless the error names something that has run out.
    pub fn error(error: anyhow::Error, hint: &str) -> anyhow::Error {
        let text = format!("{error:#}");
        let shortage = system::shortage_hint(&text);
        let hint = shortage.as_deref().unwrap_or(hint);
        Self(format!("{text}\nhint: {hint}")).into()
    }

    /// Marks an error that names something that has run out, and leaves any other as it is.
    pub fn if_shortage(error: anyhow::Error) -> anyhow::Error {
        let text = format!("{error:#}");
        match system::shortage_hint(&text) {
            Some(hint) if text.ends_with(&hint) => Self(text).into(),
            Some(hint) => Self(format!("{text}\nhint: {hint}")).into(),
            None => error,
        }
    }
}
