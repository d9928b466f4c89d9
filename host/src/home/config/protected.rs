//! Keeps grants away from toolcrib itself.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use anyhow::{Result, bail};
use parking_lot::Mutex;

use crate::home::{Home, disk};
use crate::policy::{Config, Grants, Mount};

/// How long a granted path may take to resolve before its filesystem counts as hung.
const RESOLVE_WAIT: Duration = Duration::from_secs(3);

/// Grants that allow nothing, and hold only what no grant may reach or write.
pub fn find(home: &Home, config: &Config) -> Grants {
    let own_plugins = Home::at(home.root.clone()).plugins;
    let mut secret = vec![home.root.clone(), home.config.clone()];
    secret.extend(symlinks_in(&home.root).filter(|link| *link != own_plugins));
    secret.extend(home.value_files(config));
    // Under another TOOLCRIB_HOME, the usual home is protected too.
    secret.extend(crate::home::usual_root().filter(|folder| folder.exists()));

    let mut code = vec![home.plugins.clone(), own_plugins];
    code.dedup();
    let linked_plugins: Vec<PathBuf> = code.iter().flat_map(|folder| symlinks_in(folder)).collect();
    code.extend(linked_plugins);
    code.extend(std::env::current_exe());

    let (mut unreachable, mut unwritable) = (Vec::new(), Vec::new());
    for path in &secret {
        let resolved = disk::resolve(path);
        unreachable.push(resolved.target);
        unwritable.extend(resolved.links);
    }
    for path in &code {
        let resolved = disk::resolve(path);
        unwritable.push(resolved.target);
        unwritable.extend(resolved.links);
    }
    for list in [&mut unreachable, &mut unwritable] {
        list.sort();
        list.dedup_by(|later, earlier| later.starts_with(earlier));
    }
    Grants {
        unreachable: unreachable.into(),
        unwritable: unwritable.into(),
        ..Grants::default()
    }
}

fn symlinks_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().flatten();
    entries
        .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()))
        .map(|entry| entry.path())
}

/// A path's real name, and whether it is a file. None if its filesystem does not answer: that must
/// hold up neither the start nor a reload, which may carry a revoke.
fn look_up(path: &Path) -> Option<(PathBuf, bool)> {
    static HUNG: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());
    if HUNG.lock().contains(path) {
        return None;
    }
    let (answer, answered) = mpsc::channel();
    let asked = path.to_owned();
    let resolve = move || {
        let real = disk::resolve(&asked).target;
        let is_file = real.is_file();
        let mut hung = HUNG.lock();
        hung.remove(&asked);
        let _ = answer.send((real, is_file));
    };
    std::thread::Builder::new().spawn(resolve).ok()?;
    answered.recv_timeout(RESOLVE_WAIT).ok().or_else(|| {
        let mut hung = HUNG.lock();
        let late = answered.try_recv().ok();
        hung.extend(late.is_none().then(|| path.to_owned()));
        late
    })
}

/// This gives an early error. Each call checks the grant's real path again.
pub fn check(protected: &Grants, mount: &Mount) -> Result<()> {
    let (real, is_file) = look_up(&mount.host).unwrap_or_else(|| (mount.host.clone(), true));
    if let Some(reason) = protected.forbids(&real, mount.writable, !is_file) {
        bail!(
            "{} cannot be granted: {reason}\nhint: grant only the folders and files that the plugin needs",
            mount.host.display()
        );
    }
    Ok(())
}
