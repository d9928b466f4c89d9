//! The names under which git and MCP clients look for commands to run. No I/O.

use std::ffi::OsStr;
use std::path::Path;

/// Protected in any folder, with all that is in them.
pub const LISTED: [&str; 25] = [
    ".amazonq",
    ".claude",
    ".claude.json",
    ".codeium",
    ".codex",
    ".continue",
    ".copilot",
    ".cursor",
    ".gemini",
    ".gitconfig",
    ".githooks",
    ".husky",
    ".kiro",
    ".mcp.json",
    ".opencode",
    ".roo",
    ".toolcrib",
    ".vscode",
    ".windsurf",
    ".zed",
    "claude_desktop_config.json",
    "cline_mcp_settings.json",
    "mcp.json",
    "opencode.json",
    "opencode.jsonc",
];

/// Protected in a folder named `.config`.
const IN_CONFIG: [&str; 5] = ["code", "git", "goose", "opencode", "zed"];

/// Git takes a folder for a repository by these, whatever its name.
pub const GIT_MARKS: [&str; 4] = ["HEAD", "objects", "refs", "commondir"];

/// What holds only data in a repository's folder. Anything else there is protected, since git
/// also reads commands from such files as `rebase-merge/git-rebase-todo`.
const GIT_DATA: [&str; 11] = [
    "commit_editmsg",
    "head",
    "index",
    "info",
    "logs",
    "merge_msg",
    "objects",
    "packed-refs",
    "refs",
    "reftable",
    "shallow",
];

/// A file name as the most lenient filesystem reads it. Any system can mount such a one.
pub struct Name(String);

impl Name {
    pub fn new(name: &OsStr) -> Self {
        let is_ignored_by_hfs = |c: &char| matches!(c, '\u{200c}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{206a}'..='\u{206f}' | '\u{feff}');
        let name = name.to_string_lossy();
        // Windows takes what follows a colon for a stream, and drops dots and spaces at the end.
        let name = name.split(':').next().unwrap_or_default();
        let name = name.trim_end_matches(['.', ' ']).chars();
        // Upper case first, which turns `ſ` into `S`.
        let upper = name
            .filter(|c| !is_ignored_by_hfs(c))
            .flat_map(char::to_uppercase);
        Self(upper.flat_map(char::to_lowercase).collect())
    }

    /// Of the path's last name.
    pub fn of(path: &Path) -> Self {
        Self::new(path.file_name().unwrap_or_default())
    }

    pub fn is(&self, other: &str) -> bool {
        self.0.eq_ignore_ascii_case(other) || self.is_short_for(other)
    }

    /// As `GIT~1` is for `.git`, on Windows' filesystems.
    fn is_short_for(&self, long: &str) -> bool {
        let Some((start, rest)) = self.0.split_once('~') else {
            return false;
        };
        let stem = long
            .trim_start_matches('.')
            .split('.')
            .next()
            .unwrap_or_default();
        rest.starts_with(|c: char| c.is_ascii_digit()) && start == &stem[..stem.len().min(6)]
    }

    pub fn is_any(&self, others: &[&str]) -> bool {
        others.iter().any(|other| self.is(other))
    }

    pub fn is_listed_in(&self, folder: &Path) -> bool {
        self.is_any(&LISTED) || (self.is_any(&IN_CONFIG) && Self::of(folder).is(".config"))
    }

    pub fn is_git_data(&self) -> bool {
        let name = self.0.trim_end_matches(".lock").trim_end_matches(".new");
        GIT_DATA.contains(&name) || name.ends_with("_head") || name.starts_with("sharedindex.")
    }

    /// Whether, in a repository's folder, it holds the folders of other repositories.
    pub fn holds_git_folders(&self) -> bool {
        self.is_any(&["modules", "worktrees"])
    }
}

/// The values of `core.hooksPath` and `include.path` in a git config, each with whether it is the
/// former. Sections are not told apart: any other `path` names a program, and is as well protected.
pub fn paths_in_git_config(text: &str) -> impl Iterator<Item = (bool, &str)> {
    text.lines().filter_map(|line| {
        let (key, value) = line.split_once('=')?;
        let key = key.rsplit(']').next()?.trim();
        let value = match value.trim().strip_prefix('"') {
            Some(quoted) => quoted.split('"').next()?,
            None => value.split(['#', ';']).next()?.trim(),
        };
        let is_hooks = key.eq_ignore_ascii_case("hookspath");
        (is_hooks || key.eq_ignore_ascii_case("path")).then_some((is_hooks, value))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_name_is_that_name() {
        let is_git = |name: &str| Name::new(name.as_ref()).is(".git");
        for name in [
            ".GIT",
            ".git. ",
            ".git::$INDEX_ALLOCATION",
            ".g\u{200c}it",
            "GIT~1",
        ] {
            assert!(is_git(name), "{name}");
        }
        for name in ["git", ".github", ".gitignore", "git~", "x.git"] {
            assert!(!is_git(name), "{name}");
        }
        assert!(Name::new(".mcp.j\u{17f}on".as_ref()).is(".mcp.json"));
    }

    #[test]
    fn a_git_config_names_hooks_and_includes() {
        let text = "[core]\n\thooksPath = ci/hooks # ours\n\tbare = false\n[include] path = \"../a;b\"\n#path = x";
        let found: Vec<_> = paths_in_git_config(text).collect();
        assert_eq!(found, [(true, "ci/hooks"), (false, "../a;b")]);
    }
}
