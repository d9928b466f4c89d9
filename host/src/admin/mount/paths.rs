//! Finds the paths in a server's arguments. It runs in `/data`, where a relative one leads nowhere.

use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use crate::home::{self, disk};
use crate::policy::{PathGrant, paths};

const SCRIPT_ENDS: [&str; 6] = ["js", "mjs", "cjs", "ts", "mts", "py"];
const PROJECT_FILES: [&str; 3] = ["package.json", "pyproject.toml", "requirements.txt"];

/// If `word` is a path or `--flag=PATH`, writes the path in full and returns it.
///
/// A bare word such as `build` is not taken for one, even if `base` has a folder of that name.
pub fn make_absolute(word: &mut String, base: Option<&Path>) -> Result<Option<PathBuf>> {
    let start = match word.split_once('=') {
        Some((flag, _)) if flag.starts_with('-') => flag.len() + 1,
        _ => 0,
    };
    let typed = Path::new(&word[start..]);
    if typed.is_absolute() {
        return Ok(Some(typed.into()));
    }
    let first = typed.components().next();
    let path = if typed.starts_with("~") {
        home::absolute(typed)?
    } else if matches!(first, Some(Component::CurDir | Component::ParentDir)) {
        let unknown = || format!("{} depends on where the client runs", typed.display());
        home::absolute(&base.with_context(unknown)?.join(typed))?
    } else {
        let may_be_path = word[start..].contains(|c| c == '.' || std::path::is_separator(c));
        match base.map(|base| base.join(typed)) {
            Some(path) if may_be_path && path.exists() => path,
            _ => return Ok(None),
        }
    };
    let path = match path.components().any(|part| part == Component::ParentDir) {
        true => disk::resolve(&path).target,
        false => path,
    };
    let text =
        (path.to_str()).with_context(|| format!("{} is not valid Unicode", path.display()))?;
    word.replace_range(start.., text);
    Ok(Some(path))
}

/// What a server must read to use `path`: a script comes with its project, if it is in one.
pub fn with_project(path: &Path) -> &Path {
    let is_script = path
        .extension()
        .is_some_and(|end| SCRIPT_ENDS.iter().any(|it| end == *it));
    let user = home::user_folder().unwrap_or_default();
    // A stray package.json must not make a project of all that the user has.
    let folders = path.ancestors().skip(1).take(3);
    let mut folders = folders.take_while(|folder| is_script && !user.starts_with(folder));
    folders
        .find(|folder| PROJECT_FILES.iter().any(|file| folder.join(file).is_file()))
        .filter(|folder| grant(folder).is_some())
        .unwrap_or(path)
}

/// `None` if no grant can show it under its own path, as for `/tmp`.
pub fn grant(path: &Path) -> Option<PathGrant> {
    let grant = PathGrant {
        path: path.to_str()?.parse().ok()?,
        guest: None,
    };
    (!paths::hides_builtin(&paths::own_guest_path(path))).then_some(grant)
}
