//! What lies where in a guest's file tree: decisions on paths, without I/O.
//!
//! A guest path here is absolute and normalised, with `/` between segments.

use std::path::{Path, PathBuf};

use crate::policy::Mount;

const DATA: &str = "/data";
const SCRATCH: &str = "/tmp";

/// A part of the tree that has real files behind it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Area {
    /// An index into the plugin's mounts.
    Grant(usize),
    Data,
    Scratch,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Route<'a> {
    /// With the rest of the path, which is empty for the area itself.
    Inside(Area, &'a str),
    /// On the way to an area, so it must look like a folder.
    Above,
    Outside,
}

pub struct Layout {
    pub mounts: Vec<Mount>,
    /// False for an instance that only describes its plugin, and has no `/data` or `/tmp`.
    pub has_private_areas: bool,
}

impl Layout {
    pub fn route<'a>(&self, path: &'a str) -> Route<'a> {
        let granted = (self.mounts.iter().enumerate())
            .filter_map(|(index, mount)| Some((index, mount, below(&mount.guest, path)?)))
            .max_by_key(|(_, mount, _)| (mount.guest.len(), mount.writable));
        if let Some((index, _, rest)) = granted {
            return Route::Inside(Area::Grant(index), rest);
        }
        for (area, top) in self.private_areas() {
            // With /tmp/work/notes granted, /tmp/work/other means the host's, not a scratch file.
            if let Some(rest) = below(top, path)
                && (rest.is_empty() || !self.leads_to_a_grant(first_two_segments(path)))
            {
                return Route::Inside(area, rest);
            }
        }
        if path == "/" || self.leads_to_a_grant(path) {
            Route::Above
        } else {
            Route::Outside
        }
    }

    pub fn leads_to_a_grant(&self, path: &str) -> bool {
        (self.mounts.iter()).any(|mount| below(path, &mount.guest).is_some())
    }

    /// Whether `path` is known to be a folder with no look at the disk.
    pub fn is_fixed_folder(&self, path: &str) -> bool {
        matches!(
            self.route(path),
            Route::Above | Route::Inside(Area::Data | Area::Scratch, "")
        )
    }

    /// The names in `folder` that lead to an area.
    pub fn signposts(&self, folder: &str) -> Vec<String> {
        let granted = self.mounts.iter().map(|mount| mount.guest.as_str());
        let private = self.private_areas().map(|(_, top)| -> &str { top });
        let mut names: Vec<String> = (granted.chain(private))
            .filter_map(|top| below(folder, top)?.split('/').next())
            .filter(|name| !name.is_empty())
            .map(String::from)
            .collect();
        names.sort();
        names.dedup();
        names
    }

    fn private_areas(&self) -> impl Iterator<Item = (Area, &'static str)> {
        [(Area::Data, DATA), (Area::Scratch, SCRATCH)]
            .into_iter()
            .filter(|_| self.has_private_areas)
    }
}

/// The rest of `path` if it is `folder` or lies in it.
fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    match path.strip_prefix(folder.trim_end_matches('/'))? {
        "" => Some(""),
        rest => rest.strip_prefix('/'),
    }
}

pub fn first_two_segments(path: &str) -> &str {
    let end = path.match_indices('/').nth(2);
    end.map_or(path, |(end, _)| &path[..end])
}

pub fn push(path: &mut String, name: &str) {
    if !path.ends_with('/') {
        path.push('/');
    }
    path.push_str(name);
}

pub fn pop(path: &mut String) {
    path.truncate(path.rfind('/').unwrap_or(0).max(1));
}

pub fn joined(folder: &str, name: &str) -> String {
    let mut path = String::with_capacity(folder.len() + 1 + name.len());
    path.push_str(folder);
    push(&mut path, name);
    path
}

/// Of the grants that hold a real host path, the one that decides: the innermost.
/// Each is given as its real path and whether it is writable.
pub fn innermost(grants: &[(PathBuf, bool)], real: &Path) -> Option<usize> {
    (grants.iter().enumerate())
        .filter(|(_, (top, _))| real.starts_with(top))
        .max_by_key(|(_, (top, writable))| (top.components().count(), *writable))
        .map(|(index, _)| index)
}

/// The guest's name for a host folder that holds `mount`, unless `as` has hidden it.
pub fn guest_name_of(folder: &Path, mount: &Mount) -> Option<String> {
    let mut name = mount.guest.clone();
    for segment in mount.host.strip_prefix(folder).ok()?.iter().rev() {
        if name.rsplit('/').next() != segment.to_str() {
            return None;
        }
        pop(&mut name);
    }
    Some(name)
}

/// The first few paths under `/tmp` that a call's JSON arguments seem to name.
pub fn scratch_paths_in(arguments: &str) -> Vec<String> {
    const MOST: usize = 16;
    const LONGEST: usize = 1024;
    // Much faster than a search for where it is.
    if !arguments.contains("/tmp/") {
        return Vec::new();
    }
    let mut paths = Vec::new();
    for (start, _) in arguments.match_indices("/tmp/").take(MOST) {
        let rest = &arguments[start..arguments.floor_char_boundary(start + LONGEST)];
        // A path ends with its string, or with its word. One quoted in code is the code's own.
        for ends in [&['"'][..], &['"', ' ']] {
            paths.extend(rest.split(ends).next().map(String::from));
        }
    }
    paths.dedup();
    paths
}

/// What language runtimes and libraries look for unasked. A miss there is no news to the caller.
pub fn is_probe(path: &str) -> bool {
    const FOLDERS: [&str; 14] = [
        "/bundled",
        "/python",
        "/world",
        "/dev/null",
        "/dev/random",
        "/dev/urandom",
        "/etc/localtime",
        "/etc/mime.types",
        "/etc/zoneinfo",
        "/system/usr/share/zoneinfo",
        "/usr/lib/locale",
        "/usr/lib/zoneinfo",
        "/usr/share/lib/zoneinfo",
        "/usr/share/zoneinfo",
    ];
    let first = path[1..].split('/').next().unwrap_or_default();
    let is_python_source = first.starts_with('<') || first.parse::<u8>().is_ok();
    is_python_source
        || path.ends_with("/lib/time/zoneinfo.zip")
        || FOLDERS.iter().any(|folder| below(folder, path).is_some())
}

/// The folder in which a search looks for this path's ignore rules, if that is what it holds.
pub fn ignore_rules_folder(path: &str) -> Option<&str> {
    ["/.git", "/.gitignore", "/.ignore", "/.git/info/exclude"]
        .iter()
        .find_map(|name| path.strip_suffix(name))
}

#[cfg(test)]
mod tests;
