//! From a path as a model writes it to an absolute one within the grants.
//!
//! The host enforces the grants. The checks here give a clear message, and keep a write from
//! landing in the plugin's private `/tmp` or `/data`, where the user would never find it.

use std::{fs, io};

use percent_encoding::percent_decode_str;
use toolcrib_sdk::{Error, GrantedPath, Result, bail};
use unicode_normalization::UnicodeNormalization;

const GRANT_A_FOLDER: &str = "hint: toolcrib grant files --read FOLDER (or --write FOLDER)";

pub struct Grants(pub Vec<GrantedPath>);

impl Grants {
    pub fn get() -> Self {
        Self(toolcrib_sdk::granted_paths())
    }

    pub fn describe(&self) -> String {
        if self.0.is_empty() {
            return format!("No directory is allowed yet.\n{GRANT_A_FOLDER}");
        }
        format!("Allowed directories:\n{}", self.joined("\n"))
    }

    pub fn to_read(&self, path: &str) -> Result<String> {
        self.resolve(path, |outside| drop(fs::read_dir(outside)))
    }

    pub fn to_write(&self, path: &str) -> Result<String> {
        self.resolve(path, |outside| {
            drop(fs::File::options().write(true).open(outside))
        })
    }

    /// The outermost grant that holds `path`.
    pub fn covering(&self, path: &str) -> Option<&str> {
        let tops = self.0.iter().map(|grant| grant.path.as_str());
        tops.filter(|top| below(top, path).is_some())
            .min_by_key(|top| top.len())
    }

    /// `attempt` is refused by the host, which then adds the exact command that would allow it.
    fn resolve(&self, path: &str, attempt: fn(&str)) -> Result<String> {
        let path = self.absolute(path)?;
        if let Some(top) = self.covering(&path) {
            return Ok(as_spelled_on_disk(top, &path).unwrap_or(path));
        }
        let allowed = if self.0.is_empty() {
            "none yet".into()
        } else {
            self.joined(", ")
        };
        let refusal = format!("{path} is outside the allowed directories ({allowed})");
        if [path.as_str(), parent(&path)]
            .iter()
            .any(|it| matches!(*it, "/tmp" | "/data"))
        {
            bail!("{refusal}\n{GRANT_A_FOLDER}");
        }
        attempt(&path);
        Err(Error::new(refusal))
    }

    fn absolute(&self, path: &str) -> Result<String> {
        if path.starts_with('/') {
            Ok(normalized(path))
        } else if below("~", path).is_some() {
            Ok(normalized(&toolcrib_sdk::expand_home(path)))
        } else if let Some(encoded) = path.strip_prefix("file:///") {
            Ok(normalized(&percent_decode_str(encoded).decode_utf8()?))
        } else if matches!(
            path.as_bytes(),
            [b'A'..=b'Z' | b'a'..=b'z', b':', b'/' | b'\\', ..]
        ) {
            Ok(normalized(
                &(path[..1].to_ascii_uppercase() + &path[1..].replace('\\', "/")),
            ))
        } else {
            self.relative(path)
        }
    }

    /// Among several granted folders, the one that has the path's first name decides.
    fn relative(&self, path: &str) -> Result<String> {
        let mut folders: Vec<_> = self
            .0
            .iter()
            .filter(|grant| !grant.is_file)
            .map(|grant| &grant.path)
            .collect();
        folders.sort();
        folders.dedup();
        if folders.len() > 1 {
            let first = path
                .split('/')
                .find(|name| *name != ".")
                .unwrap_or_default();
            folders.retain(|folder| {
                first == ".." || fs::symlink_metadata(join(folder, first)).is_ok()
            });
        }
        match folders[..] {
            [folder] => Ok(normalized(&join(folder, path))),
            _ => bail!(
                "cannot tell where `{path}` is: give an absolute path.\n{}",
                self.describe()
            ),
        }
    }

    fn joined(&self, separator: &str) -> String {
        self.0
            .iter()
            .map(|grant| grant.path.as_str())
            .collect::<Vec<_>>()
            .join(separator)
    }
}

/// macOS saves `é` in a name as two code points, and a model types one.
fn as_spelled_on_disk(top: &str, path: &str) -> Option<String> {
    let rest = below(top, path).filter(|rest| !rest.is_ascii())?;
    let mut found = top.to_owned();
    for name in rest.split('/') {
        let exact = join(&found, name);
        if fs::symlink_metadata(&exact).is_ok() {
            found = exact;
            continue;
        }
        let entries = fs::read_dir(&found).into_iter().flatten().flatten();
        let mut names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        found = names
            .find(|other| other.nfc().eq(name.nfc()))
            .map_or(exact, |other| join(&found, &other));
    }
    Some(found)
}

fn normalized(path: &str) -> String {
    let mut clean = String::with_capacity(path.len() + 1);
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => clean.truncate(clean.rfind('/').unwrap_or(0)),
            name => clean.extend(["/", name]),
        }
    }
    if clean.is_empty() { "/".into() } else { clean }
}

/// The rest of `path`, if it is `folder` or lies in it.
pub fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(folder.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}

pub fn join(folder: &str, name: &str) -> String {
    [folder.trim_end_matches('/'), "/", name].concat()
}

pub fn parent(path: &str) -> &str {
    &path[..path.rfind('/').unwrap_or(0).max(1).min(path.len())]
}

/// Puts the path in an I/O error, in place of its number.
pub fn at(path: &str) -> impl Fn(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::NotFound => {
            let near = crate::near::suggestion(path);
            Error::not_found(format!("{path}: no such file or directory{near}"))
        }
        _ => Error::new(format!("{path}: {}", reason(path, &error))),
    }
}

/// An I/O error at `path` in words, without its number.
pub fn reason(path: &str, error: &io::Error) -> String {
    if error.kind() == io::ErrorKind::NotFound && path.contains(char::REPLACEMENT_CHARACTER) {
        return "its name is not UTF-8, so a plugin cannot reach it".into();
    }
    let text = error.to_string().to_lowercase();
    text.split(" (os error").next().unwrap_or_default().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_made_absolute_and_kept_within_the_grants() {
        let grants = Grants(vec![GrantedPath {
            path: "/srv/notes".into(),
            writable: false,
            is_file: false,
        }]);
        for path in [
            "a b",
            "./x/../a b",
            "/srv//notes/a b/",
            "file:///srv/notes/a%20b",
        ] {
            assert_eq!(grants.to_read(path).unwrap(), "/srv/notes/a b");
        }
        for path in ["../x", "/srv/notes-old", r"C:\notes"] {
            assert!(
                grants
                    .to_read(path)
                    .unwrap_err()
                    .to_string()
                    .contains("outside"),
                "{path}"
            );
        }
    }
}
