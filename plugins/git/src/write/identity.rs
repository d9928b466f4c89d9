//! Who makes a change, and when.

use std::env;

use jiff::Timestamp;
use toolcrib_sdk::{Result, bail};

use crate::log::zone;
use crate::repository::Repository;

/// `Name <email>` of the `author` or the `committer`, from where git looks for it.
pub fn of(repository: &Repository, role: &str) -> Result<String> {
    let [name, email] = ["name", "email"].map(|part| {
        let variable = env::var(format!("GIT_{role}_{part}").to_uppercase()).ok();
        let setting = |section| repository.config.get(&format!("{section}.{part}"));
        let text = variable.as_deref().or(setting(role)).or(setting("user"));
        // Git drops the same, so that a name cannot pass for other fields.
        let is_trimmed = |c: char| c <= ' ' || ",:;<>\"\\'".contains(c);
        let text = text.unwrap_or_default().trim_matches(is_trimmed);
        text.replace(['<', '>', '\n', '\0'], "")
    });
    if name.is_empty() || email.is_empty() {
        bail!(
            "there is no identity to commit with: user.name and user.email are not both set in \
             this repository, or in a global config that is granted\n\
             hint: toolcrib grant git --read ~/.gitconfig"
        );
    }
    let identity = format!("{name} <{email}>");
    if identity.contains(char::REPLACEMENT_CHARACTER) {
        bail!("the config that gives the identity {identity} is not UTF-8");
    }
    Ok(identity)
}

/// As git writes a time.
pub fn now() -> String {
    let now = Timestamp::now();
    let minutes = zone().to_offset(now).seconds() / 60;
    let sign = if minutes < 0 { '-' } else { '+' };
    let (hours, minutes) = (minutes.abs() / 60, minutes.abs() % 60);
    format!("{} {sign}{hours:02}{minutes:02}", now.as_second())
}
