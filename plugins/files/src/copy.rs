//! Copying a file or a tree to a name that is free.

use std::fs;
use std::io::{self, ErrorKind};

use toolcrib_sdk::{Result, bail};

use crate::disk::{self, Entry, identity};
use crate::glob::Excluded;
use crate::paths::{at, below, join, parent, reason};
use crate::tally::{Sample, Tally};
use crate::walk::{Next, Walk};
use crate::write::{check_is_free, missing_folder};

/// WASI can neither read nor set permissions.
const NOT_KEPT: &str = "Times and permissions are not copied: a copy is not executable, and is as readable as any new file.";

pub fn path(source: &str, destination: &str) -> Result<String> {
    let found = fs::metadata(source).map_err(at(source))?;
    check_is_free(destination)?;
    let cannot_create = |error: io::Error| match error.kind() {
        ErrorKind::NotFound => missing_folder(destination),
        _ => at(destination)(error),
    };
    if !found.is_dir() {
        let file = disk::File::open(source).map_err(at(source))?;
        file.copy_to(destination).map_err(cannot_create)?;
        return Ok(format!("Copied {source} to {destination}. {NOT_KEPT}"));
    }
    let (plan, mut missed) = plan(source, destination)?;
    fs::create_dir(destination).map_err(cannot_create)?;
    let mut tally = Tally {
        files: 0,
        folders: 1,
    };
    let mut missed_folder: Option<&str> = None;
    for (done, entry) in plan.iter().enumerate() {
        if missed_folder.is_some_and(|folder| below(folder, &entry.name).is_some()) {
            continue;
        }
        let (from, to) = (join(source, &entry.name), join(destination, &entry.name));
        match copy_entry(entry, &from, &to) {
            Ok(()) if entry.is_dir() => tally.folders += 1,
            Ok(()) => tally.files += 1,
            // The host reports a full disk in its own words, so no list of what is missing
            // would reach the caller.
            Err(error) if is_out_of_room(&error) => {
                undo(destination, &plan[..done]);
                return Err(at(&to)(error));
            }
            Err(error) => {
                missed.push(&format!("{from}: {}", reason(&from, &error)));
                missed_folder = entry.is_dir().then_some(&entry.name);
            }
        }
    }
    if missed.count > 0 {
        // An error, so that nobody deletes the source on the strength of it.
        bail!(
            "The copy is incomplete. Copied {tally} to {destination}. {NOT_KEPT}\nNot copied:\n{missed}"
        );
    }
    Ok(format!("Copied {tally} to {destination}. {NOT_KEPT}"))
}

/// Every entry, named from `source`, and the folders that could not be listed.
fn plan(source: &str, destination: &str) -> Result<(Vec<Entry>, Sample)> {
    // Names would not tell: a symlink or a second grant can lead into the source.
    let holder = identity(parent(destination), true).ok();
    let is_holder = |path: &str| holder.is_some() && holder == identity(path, true).ok();
    let mut is_inside = is_holder(source);
    let (mut plan, nothing) = (Vec::new(), Excluded::default());
    let mut walk = Walk::new(source, &nothing);
    walk.run(|visit| {
        is_inside |= visit.entry.is_dir() && is_holder(visit.path);
        plan.push(visit.entry.renamed(visit.relative));
        if is_inside { Next::Stop } else { Next::Enter }
    })?;
    if is_inside {
        bail!("cannot copy {source} into itself, at {destination}");
    }
    Ok((plan, walk.failures.into_iter().collect()))
}

fn copy_entry(entry: &Entry, from: &str, to: &str) -> io::Result<()> {
    if entry.is_dir() {
        fs::create_dir(to)
    } else if entry.is_file() {
        disk::File::open(from)?.copy_to(to)
    } else if entry.is_symlink() {
        Err(io::Error::other("a symlink, which a plugin cannot make"))
    } else {
        Err(io::Error::other("a pipe, socket or device"))
    }
}

fn is_out_of_room(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded
    )
}

/// Some of the entries were never made.
fn undo(destination: &str, entries: &[Entry]) {
    for entry in entries.iter().rev() {
        let path = join(destination, &entry.name);
        let _ = if entry.is_dir() {
            fs::remove_dir(path)
        } else {
            fs::remove_file(path)
        };
    }
    let _ = fs::remove_dir(destination);
}
