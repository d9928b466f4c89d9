//! Finds on disk what [`crate::policy::protected`] names, for every kind of plugin with files.

use std::fs;
use std::path::{Path, PathBuf};

use crate::home::disk;
use crate::policy::protected::{LISTED, Name, paths_in_git_config};

/// Each moves a config away from its usual name.
const CONFIG_VARIABLES: [&str; 4] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "COPILOT_HOME",
    "GIT_CONFIG_GLOBAL",
];

const LARGEST_GIT_CONFIG: u64 = 1 << 20;

/// The configs that toolcrib's own variables have moved.
pub fn moved_configs() -> impl Iterator<Item = PathBuf> {
    let moved = CONFIG_VARIABLES.iter().filter_map(std::env::var_os);
    moved.map(PathBuf::from).filter(|path| path.is_absolute())
}

/// Whether git would take `folder` for a repository, with `added` in it.
pub fn is_git_folder(folder: &Path, added: Option<&Name>) -> bool {
    let has = |mark: &str| {
        added.is_some_and(|name| name.is(mark)) || folder.join(mark).symlink_metadata().is_ok()
    };
    has("HEAD") && (has("commondir") || (has("objects") && has("refs")))
}

/// The protected symlinks in `folder` or in its protected folders, and what its git config names.
pub fn leads_from(folder: &Path) -> Vec<PathBuf> {
    let (git, mut leads) = (folder.join(".git"), Vec::new());
    let mut protected: Vec<_> = LISTED.iter().map(|name| folder.join(name)).collect();
    if let Ok(config) = disk::read_text(&git.join("config"), LARGEST_GIT_CONFIG) {
        for (is_hooks, path) in paths_in_git_config(&config) {
            leads.extend(match path.strip_prefix("~/") {
                Some(rest) => std::env::home_dir().map(|home| home.join(rest)),
                None => Some(if is_hooks { folder } else { &git }.join(path)),
            });
        }
        protected.extend([git.join("config"), git.join("hooks")]);
        protected.extend(leads.iter().cloned());
    }
    for path in protected {
        let Ok(found) = path.symlink_metadata() else {
            continue;
        };
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        leads.extend(links.map(|entry| entry.path()));
        leads.extend(found.is_symlink().then_some(path));
    }
    leads
}
