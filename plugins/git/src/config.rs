//! A repository's settings, over the user's global ones if those are granted.

use std::collections::HashMap;
use std::iter::{Peekable, from_fn};
use std::path::{Component, Path, PathBuf};
use std::str::Chars;

use gix_ignore::glob::wildmatch;
use gix_ignore::glob::wildmatch::Mode;
use toolcrib_sdk::{Error, Result, bail, expand_home};

use crate::repository::{grant_of, read_optional, read_text};

/// As in git.
const DEEPEST_INCLUDE: usize = 10;

#[derive(Default)]
pub struct Config {
    settings: HashMap<String, Vec<String>>,
    pub has_global: bool,
    /// Why an included file was left out.
    pub unread: Option<String>,
}

impl Config {
    pub fn read(common_dir: &Path, git_dir: &Path) -> Result<Self> {
        let mut config = Self::default();
        for name in ["~/.config/git/config", "~/.gitconfig"] {
            let file = PathBuf::from(expand_home(name));
            if grant_of(&file).is_some() && file.exists() {
                config.has_global = true;
                config.add(&file, git_dir, 0)?;
            }
        }
        config.add(&common_dir.join("config"), git_dir, 0)?;
        config.add(&git_dir.join("config.worktree"), git_dir, 0)?;
        Ok(config)
    }

    fn add(&mut self, file: &Path, git_dir: &Path, depth: usize) -> Result<()> {
        let folder = file.parent().unwrap_or(file);
        let settings = parse(&read_text(file)?).map_err(|error| error.context(file.display()))?;
        for (key, value) in settings {
            let condition =
                (key.strip_prefix("includeif.")).and_then(|it| it.strip_suffix(".path"));
            let applies = match condition {
                Some(condition) => holds(condition, folder, git_dir),
                None => Some(key == "include.path"),
            };
            if applies == Some(false) {
                self.settings.entry(key).or_default().push(value);
                continue;
            }
            let included = resolve(folder, &value);
            let name = included.display();
            if applies.is_none() {
                self.unread = Some(format!("{name}, on a condition that is not supported"));
            } else if grant_of(&included).is_none() {
                self.unread = Some(format!(
                    "{name}, which is not granted\nhint: toolcrib grant git --read {name}"
                ));
            } else if depth == DEEPEST_INCLUDE {
                bail!("the includes of {name} are over {DEEPEST_INCLUDE} deep");
            } else {
                self.add(&included, git_dir, depth + 1)?;
            }
        }
        Ok(())
    }

    /// The key is in lower case, but for a subsection.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.all(key).last().map(String::as_str)
    }

    pub fn all(&self, key: &str) -> &[String] {
        self.settings.get(key).map_or(&[], Vec::as_slice)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.settings.keys().map(String::as_str)
    }

    pub fn is(&self, key: &str, word: &str) -> bool {
        self.get(key)
            .is_some_and(|it| it.eq_ignore_ascii_case(word))
    }

    pub fn is_on(&self, key: &str) -> Option<bool> {
        let is_off = ["", "0", "false", "no", "off"].map(|word| self.is(key, word));
        self.get(key).map(|_| !is_off.contains(&true))
    }

    pub fn tracks_modes(&self) -> bool {
        self.is_on("core.filemode") != Some(false)
    }

    /// None if it may be set where the plugin cannot look. Git for Windows, which tracks no modes,
    /// sets it in the system's config.
    pub fn auto_crlf(&self) -> Option<bool> {
        let is_unset = self.has_global && self.tracks_modes();
        self.is_on("core.autocrlf").or(is_unset.then_some(false))
    }

    /// The user's own `ignore` or `attributes` file, which `key` may move. None if unknown.
    pub fn user_file(&self, top: &Path, key: &str, name: &str) -> Result<Option<Vec<u8>>> {
        let default = format!("~/.config/git/{name}");
        let file = resolve(top, self.get(key).unwrap_or(&default));
        match grant_of(&file) {
            // A missing file means no rules, unless an unseen config has moved it.
            Some(_) => Ok(read_optional(&file)?.or(self.has_global.then(Vec::new))),
            None => Ok(None),
        }
    }
}

/// Without `..`, so that it can be compared with the grants.
fn resolve(folder: &Path, value: &str) -> PathBuf {
    let mut path = PathBuf::new();
    for part in folder.join(expand_home(value)).components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            part => path.push(part),
        }
    }
    path
}

/// None for a kind of `includeIf` other than `gitdir`.
fn holds(condition: &str, folder: &Path, git_dir: &Path) -> Option<bool> {
    let (pattern, case) = match condition.split_once(':')? {
        ("gitdir", pattern) => (expand_home(pattern), Mode::empty()),
        ("gitdir/i", pattern) => (expand_home(pattern), Mode::IGNORE_CASE),
        _ => return None,
    };
    let mut pattern = match pattern.strip_prefix("./") {
        Some(rest) => format!("{}/{rest}", folder.display()),
        None if pattern.starts_with('/') => pattern,
        None => format!("**/{pattern}"),
    };
    if pattern.ends_with('/') {
        pattern += "**";
    }
    let (path, mode) = (git_dir.to_str()?, case | Mode::NO_MATCH_SLASH_LITERAL);
    Some(wildmatch(pattern.as_str().into(), path.into(), mode))
}

fn parse(text: &str) -> Result<Vec<(String, String)>> {
    let text = text.replace("\r\n", "\n");
    let chars = &mut text.chars().peekable();
    let (mut settings, mut section) = (Vec::new(), String::new());
    let name = |chars: &mut Peekable<Chars<'_>>| {
        let name = from_fn(|| chars.next_if(|c| c.is_ascii_alphanumeric() || "-.".contains(*c)));
        let name = name.collect::<String>().to_lowercase();
        while chars.next_if(|c| " \t".contains(*c)).is_some() {}
        name
    };
    let bad_line = |rest: &mut Peekable<Chars<'_>>| {
        let line = text.matches('\n').count() - rest.filter(|c| *c == '\n').count() + 1;
        Error::new(format!("line {line} is not valid in a git config"))
    };
    while let Some(&next) = chars.peek() {
        if next.is_ascii_alphabetic() {
            let key = format!("{section}.{}", name(chars));
            let has_value = chars.next_if_eq(&'=').is_some();
            if !has_value && chars.peek().is_some_and(|c| !"\n#;".contains(*c)) {
                return Err(bad_line(chars));
            }
            settings.push((
                key,
                if has_value {
                    value(chars)
                } else {
                    "true".into()
                },
            ));
            continue;
        }
        match chars.next() {
            Some('#' | ';') => drop(chars.find(|c| *c == '\n')),
            Some('[') => {
                section = name(chars);
                if chars.next_if_eq(&'"').is_some() {
                    section.push('.');
                    while let Some(c) = chars.next().filter(|c| *c != '"') {
                        section.extend(if c == '\\' { chars.next() } else { Some(c) });
                    }
                }
            }
            Some(']' | ' ' | '\t' | '\r' | '\n') => {}
            _ => return Err(bad_line(chars)),
        }
    }
    Ok(settings)
}

fn value(chars: &mut Peekable<Chars<'_>>) -> String {
    // Space counts only between other things, or in quotes.
    let (mut value, mut end, mut is_quoted) = (String::new(), 0, false);
    while let Some(c) = chars.next_if(|c| *c != '\n' && (is_quoted || !"#;".contains(*c))) {
        match c {
            ' ' | '\t' if !is_quoted => {
                value.extend((end > 0).then_some(c));
                continue;
            }
            '"' => is_quoted = !is_quoted,
            '\\' => value.extend(match chars.next() {
                Some('\n') => None,
                Some('n') => Some('\n'),
                Some('t') => Some('\t'),
                Some('b') => Some('\x08'),
                other => other,
            }),
            c => value.push(c),
        }
        end = value.len();
    }
    value.truncate(end);
    value
}
