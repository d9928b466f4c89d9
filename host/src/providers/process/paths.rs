//! The sandbox reports no denial: to a server, a path that is not granted is not there. So the paths
//! in its errors are looked up on the host.

use std::cell::LazyCell;
use std::path::{Component, Path};

use super::sandbox::{self, Launch};
use crate::home::{self, disk};
use crate::policy::text::clipped;
use crate::policy::{Denial, paths};

const SEARCHED_BYTES: usize = 16 << 10;
const MOST_PATHS: usize = 64;
/// A path with no quotes around it may hold this many spaces.
const MOST_SPACES: usize = 4;

const QUOTES: [char; 3] = ['\'', '"', '`'];
/// How Node, and most others, word a write to a read-only mount.
const READ_ONLY: [&str; 2] = ["EROFS", "ead-only file system"];

pub fn searched_part(error: &str) -> &str {
    clipped(error, SEARCHED_BYTES)
}

pub fn denials(error: &str, launch: &Launch) -> Vec<Denial> {
    let shown = LazyCell::new(|| sandbox::shown_paths(launch));
    let caller = launch.caller.folder_name();
    let mounts = Vec::from_iter(
        launch
            .grants
            .mounts
            .iter()
            .map(|it| paths::for_caller(it, &caller)),
    );
    let denial = |(spellings, is_write): (Vec<&str>, bool)| {
        let existing = spellings.iter().map(Path::new).find(|path| path.exists());
        let path = existing.or(spellings.last().map(Path::new))?;
        // A new file needs a grant for its folder.
        let on_host = existing.or(path.parent().filter(|folder| is_write && folder.exists()));
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let holding = mounts.iter().filter(|mount| path.starts_with(&mount.guest));
        if path.components().any(|part| part == Component::ParentDir) {
            return None;
        }
        if let Some(mount) = holding.max_by_key(|mount| mount.guest.len()) {
            let inside = on_host.filter(|it| it.starts_with(&mount.guest));
            let wanted = inside.map_or_else(|| mount.guest.clone(), text);
            return (is_write && !mount.writable).then_some(Denial::Write(wanted));
        }
        let path = on_host?;
        let real = disk::resolve(path).target;
        let is_granted = mounts.iter().any(|mount| {
            mount.guest == paths::own_guest_path(&mount.host)
                && real == path
                && real.starts_with(disk::resolve(&mount.host).target)
        });
        let is_shown = || shown.iter().any(|top| real.starts_with(top));
        if is_granted || !can_be_granted(path, &real, launch) || is_shown() {
            return None;
        }
        Some(if is_write {
            Denial::Write(text(path))
        } else {
            Denial::Read(text(path))
        })
    };
    let named = error.lines().flat_map(|line| {
        let is_write = READ_ONLY.iter().any(|words| line.contains(words));
        paths_in(line).map(move |spellings| (spellings, is_write))
    });
    named.take(MOST_PATHS).filter_map(denial).collect()
}

/// No hint may lead to toolcrib's own files, or say whether one of them exists.
fn can_be_granted(path: &Path, real: &Path, launch: &Launch) -> bool {
    let own = [launch.home.root.clone(), launch.home.config.clone()];
    let own = own.into_iter().chain(home::usual_root());
    let mut own = own.flat_map(|it| [disk::resolve(&it).target, it]);
    path.components().count() > 2
        && !path.starts_with("/data")
        && !paths::is_system(real)
        && launch.grants.forbids(real, false, false).is_none()
        && !own.any(|own| paths::overlaps(real, &own) || paths::overlaps(path, &own))
}

/// Each absolute path in a line, as the ways to read it, longest first.
fn paths_in(line: &str) -> impl Iterator<Item = Vec<&str>> {
    line.match_indices('/').filter_map(|(start, _)| {
        let (before, rest) = line.split_at(start);
        let before = before.strip_suffix("file://").unwrap_or(before);
        let last = before.chars().next_back().unwrap_or(' ');
        if QUOTES.contains(&last) {
            return Some(vec![rest.split(last).next()?]);
        }
        if !last.is_whitespace() && !"(=[".contains(last) {
            return None;
        }
        let ends = rest
            .match_indices(' ')
            .map(|(end, _)| end)
            .chain([rest.len()]);
        let trim = |end| rest[..end].trim_end_matches(|c| ".,:;)]".contains(c));
        let mut spellings: Vec<_> = ends.take(MOST_SPACES + 1).map(trim).collect();
        spellings.reverse();
        Some(spellings)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_paths_but_not_parts_of_urls() {
        let found = |line| paths_in(line).collect::<Vec<_>>();
        assert_eq!(found("ENOENT: open '/a b/c'"), [["/a b/c"]]);
        assert_eq!(found("denied: /a b."), [["/a b", "/a"]]);
        assert_eq!(found("at file:///a/b"), [["/a/b"]]);
        assert!(found("https://example.com/etc/hosts and/or a/b").is_empty());
    }
}
