//! Stages and unstages files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use gix_hash::ObjectId;
use gix_object::Kind;
use gix_object::bstr::{BString, ByteSlice};
use toolcrib_sdk::{Error, Result, bail};

use super::index::Staging;
use super::refs::Head;
use super::{AUTO_CRLF_HINT, listed, objects};
use crate::diff::{self, Conversion, Remarks, Source, Version, quoted};
use crate::history::Commit;
use crate::repository::Repository;
use crate::status;
use crate::store::Item;
use crate::store::index::Entry;
use crate::untracked::{GLOBAL_RULES_UNSEEN, Untracked};

/// The coarsest clock of a filesystem. A file younger than this may change again with no new time.
const CLOCK_STEP: Duration = Duration::from_secs(2);

fn inner_paths(repository: &Repository, paths: &[String]) -> Result<BTreeSet<String>> {
    if paths.is_empty() || paths.iter().any(String::is_empty) {
        return Err(Error::invalid_arguments(
            "`paths` must name files or folders; \".\" is everything",
        ));
    }
    paths
        .iter()
        .map(|path| repository.inner_path(Some(path)))
        .collect()
}

pub fn add(repository: &Repository, paths: &[String], executable: Option<bool>) -> Result<String> {
    let mut index = Staging::read(repository)?;
    let mut finder = Untracked::new(repository, index.entries.values())?;
    let (mut chosen, mut has_swept) = (BTreeMap::<BString, Entry>::new(), false);
    for path in inner_paths(repository, paths)? {
        let new = finder.find(&path, true)?;
        let is_checked_out = |entry: &&Entry| !entry.is_skipped;
        let tracked: Vec<_> = index
            .within(path.as_bytes())
            .filter(is_checked_out)
            .cloned()
            .collect();
        if tracked.is_empty() && new.is_empty() && !path.is_empty() {
            return Err(Error::not_found(match repository.working_file(&path)? {
                None => format!("there is no file {path:?}"),
                Some(_) => format!(
                    "{path:?} has nothing to stage: it is ignored, empty, marked skip-worktree or in another repository"
                ),
            }));
        }
        if let Some(inner) = new.iter().find(|name| name.ends_with('/')) {
            bail!("{inner:?} is another repository; ignore it, or add it with `git submodule add`");
        }
        has_swept |= new.iter().any(|name| *name != path);
        let item = Item {
            mode: Item::FILE | 0o644,
            id: repository.store.hash.null(),
        };
        let new = new.into_iter().map(|name| Entry {
            is_only_intended: true,
            ..Entry::new(name.into(), item)
        });
        chosen.extend(
            tracked
                .into_iter()
                .chain(new)
                .map(|entry| (entry.path.clone(), entry)),
        );
    }

    let (mut lines, mut has_guessed_mode) = (Vec::new(), false);
    for (path, old) in chosen {
        let new = staged(repository, &index, &old);
        let new =
            new.map_err(|error| error.context(format!("cannot stage {}", quoted("", &path))))?;
        let Some(mut new) = new else {
            lines.extend(
                (index.entries.remove(&path)).map(|_| format!("D {}", status::name(&path))),
            );
            continue;
        };
        match executable.filter(|_| new.item.kind() == Item::FILE) {
            Some(is_executable) => {
                new.item.mode = Item::FILE | if is_executable { 0o755 } else { 0o644 }
            }
            None => has_guessed_mode |= new.item.kind() == Item::FILE && new.item != old.item,
        }
        if old.is_only_intended || new.item != old.item {
            let letter = if old.is_only_intended { 'A' } else { 'M' };
            lines.push(format!("{letter} {}", status::name(&path)));
        }
        if new != old {
            let displaced = index.insert(new)?;
            lines.extend(
                displaced
                    .iter()
                    .map(|path| format!("D {}", status::name(path))),
            );
        }
    }
    let mut text = listed(&lines);
    if lines.is_empty() {
        text += "Nothing to stage.\n";
    } else {
        index.lock(repository)?.commit()?;
    }
    if has_swept && !finder.has_global_rules {
        text += &format!("* {GLOBAL_RULES_UNSEEN}\n");
    }
    if (has_guessed_mode || lines.is_empty())
        && executable.is_none()
        && repository.config.tracks_modes()
    {
        text += "* The executable bit cannot be seen: a file keeps its mode, and a new one is not executable, unless `executable` is given\n";
    }
    Ok(text)
}

/// Stores the working file, and gives its entry. None if the file is gone.
fn staged(repository: &Repository, index: &Staging, old: &Entry) -> Result<Option<Entry>> {
    let path = old.path.to_str().map_err(|_| "its name is not UTF-8")?;
    // Taken before the file is read, so that a later edit shows as one.
    let (found, now) = (
        repository.working_file(path)?,
        SystemTime::UNIX_EPOCH.elapsed()?,
    );
    let mut remarks = Remarks::default();
    let version = diff::working_version(repository, index.written, old, &mut remarks)?;
    let version = match (version, remarks.lines.pop()) {
        (None, Some(remark)) => bail!("{}", remark.trim_start_matches("Not compared: ")),
        (None, None) if old.item.id.is_null() => {
            bail!("its name is not UTF-8, or it has just gone")
        }
        (None, None) => return Ok(None),
        (Some(version), Some(_)) if version.item.kind() == Item::FILE => bail!(
            "it has CRLF line ends, and whether git converts them depends on core.autocrlf, \
             which this repository does not set\n{AUTO_CRLF_HINT}"
        ),
        (Some(version), _) => version,
    };
    if version.item == old.item && !old.is_only_intended {
        return Ok(Some(old.clone()));
    }
    let mut new = Entry::new(old.path.clone(), version.item);
    if let (Source::Working(conversion), Some(found)) = (version.source, found) {
        if matches!(conversion, Conversion::Lfs) {
            bail!("its filter \"lfs\" cannot be run");
        }
        store(repository, &version, path, found.len())?;
        new.size = found.len() as u32;
        if diff::modified(&found) + CLOCK_STEP < now {
            new.modified = diff::modified(&found);
        }
    }
    Ok(Some(new))
}

fn store(repository: &Repository, version: &Version, path: &str, size: u64) -> Result<()> {
    let (id, file) = (version.item.id, repository.work_tree()?.join(path));
    let Some(object) = version.contents(repository)? else {
        // It has an id, so it needs no converting.
        return objects::store_as(repository, id, Kind::Blob, size, File::open(file)?);
    };
    let config = &repository.config;
    let is_strict =
        config.is_on("core.safecrlf") == Some(true) && !config.is("core.safecrlf", "warn");
    if is_strict && version.item.kind() == Item::FILE {
        let attributes = repository.attributes.borrow();
        let returns = |data: Vec<u8>| data.iter().filter(|byte| **byte == b'\r').count();
        if returns(diff::to_working(
            repository,
            &attributes,
            path,
            &object.data,
        )?) != returns(fs::read(file)?)
        {
            bail!("a checkout would change its line ends, which core.safecrlf forbids");
        }
    }
    objects::store_as(
        repository,
        id,
        Kind::Blob,
        object.data.len() as u64,
        &object.data[..],
    )
}

/// Makes the index match HEAD at these paths.
pub fn unstage(repository: &Repository, paths: &[String]) -> Result<String> {
    let (head, mut index) = (Head::read(repository)?, Staging::read(repository)?);
    let empty = repository.store.hash.empty_tree();
    let tree = head.id.map_or(Ok(empty), |id| {
        Commit::read(repository, id).map(|it| it.tree)
    })?;
    let mut wanted = BTreeMap::<BString, Option<Item>>::new();
    for path in inner_paths(repository, paths)? {
        let committed = diff::between_trees(repository, empty, tree, path.as_bytes())?;
        let staged: Vec<_> = index.within(path.as_bytes()).collect();
        if committed.is_empty() && staged.is_empty() && !path.is_empty() {
            return Err(Error::not_found(format!(
                "{path:?} is neither staged nor committed"
            )));
        }
        for entry in staged {
            wanted.entry(entry.path.clone()).or_default();
        }
        let committed = committed.into_iter().filter_map(|change| change.new);
        wanted.extend(committed.map(|version| (version.path, Some(version.item))));
    }

    let (mut dropped, mut names) = (Vec::new(), Vec::new());
    let before = index.entries.clone();
    for (path, item) in wanted {
        let old = before.get(&path);
        if old.map(|it| (it.item, it.is_only_intended)) == item.map(|item| (item, false)) {
            continue;
        }
        dropped.extend(old);
        names.push(status::name(&path));
        match item {
            None => drop(index.entries.remove(&path)),
            Some(item) => {
                let is_skipped = old.is_some_and(|old| old.is_skipped);
                let displaced = index.insert(Entry {
                    is_skipped,
                    ..Entry::new(path, item)
                })?;
                dropped.extend(displaced.iter().filter_map(|path| before.get(path)));
            }
        }
    }
    if names.is_empty() {
        return Ok("Nothing to unstage.\n".into());
    }
    check_nothing_is_lost(repository, &index, &dropped, tree)?;
    let lock = index.lock(repository)?;
    let _head = head.lock(repository, "")?;
    lock.commit()?;
    Ok(format!("Unstaged:\n{}", listed(&names)))
}

/// Staged contents that match neither the working file nor HEAD exist nowhere else.
fn check_nothing_is_lost(
    repository: &Repository,
    index: &Staging,
    dropped: &[&Entry],
    tree: ObjectId,
) -> Result<()> {
    let mut lost = BTreeSet::new();
    for entry in dropped
        .iter()
        .filter(|it| !it.is_only_intended && it.item.kind() != Item::SUBMODULE)
    {
        let working =
            diff::working_version(repository, index.written, entry, &mut Remarks::default())?;
        let is_same = |item: Item| item.id == entry.item.id;
        if !working.is_some_and(|it| is_same(it.item))
            && !repository
                .store
                .lookup(tree, &entry.path)?
                .is_some_and(is_same)
        {
            lost.insert(status::name(&entry.path));
        }
    }
    if !lost.is_empty() {
        bail!(
            "the staged contents of these files differ from the working files, and would be \
             lost. To give them up, add the files first:\n{}",
            listed(&Vec::from_iter(lost))
        );
    }
    Ok(())
}
