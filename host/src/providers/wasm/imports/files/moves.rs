//! Renaming files and folders.

use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path};

use cap_std::fs::Dir;

use super::changes::{Change, Target, true_name};
use super::layout::Area;
use super::quota::ENTRY_COST;
use super::sys::{self, Open};
use super::tree::Tree;
use super::{ErrorCode, Result, protected};

impl Tree {
    pub async fn rename(&mut self, old_path: &str, new_path: &str) -> Result<()> {
        let old = self.target(old_path, false, Change::Remove).await?;
        let is_folder = old.found.as_ref().is_some_and(|found| found.is_dir());
        let change = if is_folder {
            Change::PlaceFolder
        } else {
            Change::Write
        };
        let new = self.target(new_path, false, change).await?;
        let moved = old.existing()?;
        if moved.is_symlink() {
            // Under a new name it is a new symlink, and may point somewhere new.
            return Err(self.call.forbid(format!("move the symlink {old_path}")));
        }
        if !moved.is_file() || new.found.as_ref().is_some_and(|found| !found.is_file()) {
            self.check_no_grant_moves(&old, old_path)?;
            self.check_no_grant_moves(&new, new_path)?;
            self.redirects.clear();
        }
        match (old.spot.area, new.spot.area) {
            (Area::Grant(_), Area::Grant(_)) if is_folder => {
                let (from, to) = (true_name(&old.spot)?, true_name(&new.spot)?);
                if let Some(reason) = why_folder_must_stay(&from, &to).await? {
                    return Err(self.call.forbid(format!("move {old_path}, {reason}")));
                }
            }
            (Area::Grant(_), Area::Grant(_)) => {}
            (from, to) if from == to => {}
            (Area::Scratch, _) if moved.is_file() => {
                return self.copy_over(&old, moved.len(), &new).await;
            }
            _ => return Err(ErrorCode::CrossDevice),
        }
        if let Some(replaced) = (new.found.as_ref()).filter(|it| it.is_file() && moved.is_file()) {
            let file = sys::open_child(&old.folder, &old.name, Open::READ)?;
            sys::copy_access(&file, &new.folder, &new.name, replaced);
        }
        let renamed = old.folder.rename(&*old.name, &new.folder, &*new.name);
        self.call.note_full_disk(new.spot.area, renamed)
    }

    /// Moves a file out of `/tmp` in one step. The guest of a single-file grant cannot make the
    /// temporary file beside it that this takes.
    ///
    /// Where it can, the copy gets a name only once it is whole, so that a kill leaves nothing.
    /// Otherwise the sweep of `/tmp` finds it.
    async fn copy_over(&mut self, old: &Target, size: u64, new: &Target) -> Result<()> {
        let (call, area) = (self.call.clone(), new.spot.area);
        let cost = size.saturating_add(ENTRY_COST);
        call.charge(area, cost, cost)?;
        let source = sys::open_child(&old.folder, &old.name, Open::READ)?;
        let name = format!(".{}.tmp", sys::random_name());
        if let Some(scratch) = &self.scratch {
            let recorded = scratch.record_temporary(&new.spot.host_path().with_file_name(&name));
            recorded.map_err(|error| call.home_failed(error))?;
        }
        let _temporary = Temporary(&new.folder, &name);

        let unnamed = sys::open_unnamed(&new.folder);
        let is_unnamed = unnamed.is_some();
        let named = || sys::open_child(&new.folder, name.as_ref(), Open::CREATE_NEW);
        let mut copy = call.note_full_disk(area, unnamed.map_or_else(named, Ok))?;
        let replaced = new.found.as_ref().filter(|found| found.is_file());
        if let Some(replaced) = replaced {
            sys::copy_access(&copy, &new.folder, &new.name, replaced);
        }
        call.note_full_disk(area, io::copy(&mut source.take(size), &mut copy))?;
        // A power cut must not leave an empty file in the old one's place. A network filesystem,
        // which has no unnamed files, may report a failed write no sooner than this.
        if replaced.is_some() || !is_unnamed {
            call.note_full_disk(area, copy.sync_data())?;
        }

        // That can have taken long, and a call that was stopped meanwhile must change nothing.
        tokio::task::yield_now().await;
        call.check_not_revoked()?;
        if is_unnamed {
            call.note_full_disk(area, sys::link(&copy, &new.folder, name.as_ref()))?;
        }
        drop(copy);
        call.note_full_disk(area, new.folder.rename(&name, &new.folder, &*new.name))?;
        Ok(old.folder.remove_file(&*old.name)?)
    }
}

/// Removes a file that an error or a cancelled call would leave behind.
struct Temporary<'a>(&'a Dir, &'a str);

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        let _ = self.0.remove_file(self.1);
    }
}

/// A folder may not carry along what could not be moved by itself. The reason follows its path.
async fn why_folder_must_stay(from: &Path, to: &Path) -> io::Result<Option<String>> {
    let mut folders = vec![Path::new("").to_owned()];
    while let Some(folder) = folders.pop() {
        // A large tree takes a while, and the call may be cancelled.
        tokio::task::yield_now().await;
        for entry in fs::read_dir(from.join(&folder))? {
            let entry = entry?;
            let (within, kind) = (folder.join(entry.file_name()), entry.file_type()?);
            let (before, after) = (entry.path(), to.join(&within));
            if protected::stays_in_place(&before) || protected::stays_in_place(&after) {
                return Ok(Some(format!(
                    "which holds {}: that can make git or an MCP client run commands",
                    within.display()
                )));
            }
            if kind.is_symlink() && !leads_to_the_same(&fs::read_link(&before)?, &within, from, to)
            {
                return Ok(Some(format!(
                    "because the symlink {} in it would then point somewhere else",
                    within.display()
                )));
            }
            if kind.is_dir() {
                folders.push(within);
            }
        }
    }
    Ok(None)
}

/// Whether a symlink to `target`, at `link` within a folder, survives that folder's move.
fn leads_to_the_same(target: &Path, link: &Path, from: &Path, to: &Path) -> bool {
    if target.is_absolute() {
        return true;
    }
    let is_up = |part: &Component| *part == Component::ParentDir;
    let parts = || target.components().filter(|it| *it != Component::CurDir);
    let climbs = if parts().skip_while(is_up).any(|part| is_up(&part)) {
        // A `..` after a name, which may be a symlink itself, can lead anywhere.
        1
    } else {
        (parts().take_while(is_up).count() + 1).saturating_sub(link.iter().count())
    };
    climbs == 0 || from.ancestors().nth(climbs) == to.ancestors().nth(climbs)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symlink_survives_a_move_unless_it_climbs_to_another_folder() {
        for (link, target, to, survives) in [
            ("link", "file", "/elsewhere", true),
            ("bin/link", "./../lib/file", "/elsewhere", true),
            ("link", "../file", "/top/a/renamed", true),
            ("link", "../file", "/top/b/moved", false),
            ("link", "../../file", "/top/b/moved", true),
            ("bin/link", "../../file", "/top/moved", false),
            ("bin/link", "up/../file", "/top/moved", false),
        ] {
            let paths = [target, link, "/top/a/moved", to].map(Path::new);
            let found = leads_to_the_same(paths[0], paths[1], paths[2], paths[3]);
            assert_eq!(found, survives, "{link} -> {target}, moved to {to}");
        }
    }
}
