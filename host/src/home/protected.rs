//! Keeps grants away from toolcrib itself.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::{Home, disk};
use crate::policy::{Config, Grants, Mount};

/// Grants that allow nothing, and hold only what no grant may reach or write.
pub fn find(home: &Home, config: &Config) -> Grants {
    let own_plugins = Home::at(home.root.clone()).plugins;
    let mut secret = vec![home.root.clone(), home.config.clone()];
    secret.extend(symlinks_in(&home.root).filter(|link| *link != own_plugins));
    secret.extend(home.value_files(config));
    // Under another TOOLCRIB_HOME, the usual home is as precious as ever.
    secret.extend(super::usual_root().filter(|folder| folder.exists()));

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

pub fn check(protected: &Grants, mount: &Mount) -> Result<()> {
    let real = disk::resolve(&mount.host).target;
    if let Some(reason) = protected.forbids(&real, mount.writable, !real.is_file()) {
        bail!(
            "{} cannot be granted: {reason}\nhint: grant only the folders and files that the plugin needs",
            mount.host.display()
        );
    }
    Ok(())
}
