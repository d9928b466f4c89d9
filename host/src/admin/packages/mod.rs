//! Installs servers from npm and PyPI into the home, and deletes them.
//!
//! An install fills a folder of a new name, and then writes the record that names it. One that
//! fails or is killed so changes nothing that a server reads, and the next change deletes its folder.

mod installer;
mod npm;
mod pypi;
mod settings;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::home::{Home, disk};
use crate::providers::Environment;
use crate::providers::process::package::{PACKAGES, Package, Record, Registry, is_plain_name};
use installer::Installer;

/// For what an installer wrote, such as a lock file.
const LARGEST_FILE: u64 = 64 << 20;

pub struct Options {
    /// Runs npm's install scripts, and builds PyPI's source distributions.
    pub allows_scripts: bool,
    /// Which Python to install for, as uv's `--python` takes it.
    pub python: Option<String>,
    pub is_sandboxed: bool,
}

/// An installed version. No other command deletes it while this lives.
pub struct Installation {
    /// With its exact version.
    pub package: Package,
    pub record: Record,
    /// False if that version was there already.
    pub is_new: bool,
    _in_use: File,
}

/// What npm or uv has put in the folder.
struct Contents {
    version: String,
    runtime: PathBuf,
    programs: Vec<String>,
    skipped_scripts: Vec<String>,
}

/// Installs the version that `wanted` stands for, unless it is there.
pub async fn install(
    home: &Home,
    environment: &Environment,
    wanted: &Package,
    options: &Options,
) -> Result<Installation> {
    let (packages, _lock) = lock(home)?;
    let is_enough = |record: &Record| {
        let lacks_scripts = options.allows_scripts && !record.skipped_scripts.is_empty();
        record.missing(home).is_none() && !lacks_scripts
    };
    // A damaged record is replaced.
    let recorded = |package: &Package| Record::read(&package.record_file(home)?).ok()?;
    let earlier = recorded(wanted);
    if let Some(record) = earlier.clone().filter(is_enough) {
        return hold(home, wanted.clone(), record, false);
    }

    delete_unrecorded(&packages);
    let new_folder = |start: &str| {
        let made = tempfile::Builder::new().prefix(start).tempdir_in(&packages);
        made.with_context(|| format!("cannot write in {}", packages.display()))
    };
    let folder = new_folder(&format!("{:.40}-", wanted.base_name()))?;
    let scratch = new_folder("scratch-")?;
    if let Some(earlier) = earlier {
        // The same version gets the same dependencies.
        let name = match wanted.registry {
            Registry::Npm => npm::LOCK,
            Registry::Pypi => pypi::LOCK,
        };
        if let Ok(lock) = read(&packages.join(earlier.folder).join(name)) {
            fs::write(folder.path().join(name), lock)?;
        }
    }
    let installer = Installer {
        home,
        environment,
        folder: folder.path(),
        scratch: scratch.path(),
        is_sandboxed: options.is_sandboxed,
    };
    let contents = match wanted.registry {
        Registry::Npm => npm::install(&installer, wanted, options).await,
        Registry::Pypi => pypi::install(&installer, wanted, options).await,
    };
    let mut contents = contents.with_context(|| format!("cannot install {wanted}"))?;

    let package = Package {
        version: Some(contents.version),
        ..wanted.clone()
    };
    let file = (package.record_file(home))
        .with_context(|| format!("what was installed for {wanted} has no usable version"))?;
    let earlier = recorded(&package);
    if let Some(record) = earlier.clone().filter(is_enough) {
        return hold(home, package, record, false);
    }
    contents.programs.retain(|name| is_plain_name(name));
    package.choose_program(&contents.programs)?;
    let name = folder.path().file_name().unwrap_or_default();
    let record = Record {
        v: 1,
        folder: name.to_string_lossy().into(),
        runtime: contents.runtime,
        programs: contents.programs,
        skipped_scripts: contents.skipped_scripts,
    };
    disk::replace(&file, &serde_json::to_vec_pretty(&record)?)
        .with_context(|| format!("cannot write {}", file.display()))?;
    drop((folder.keep(), scratch));
    delete_unrecorded(&packages);
    hold(home, package, record, true)
}

fn hold(home: &Home, package: Package, record: Record, is_new: bool) -> Result<Installation> {
    let file = File::open(package.record_file(home).unwrap_or_default())?;
    file.lock_shared()?;
    Ok(Installation {
        package,
        record,
        is_new,
        _in_use: file,
    })
}

/// Deletes the version that `package` names, unless a plugin uses it. Says whether it did.
pub fn delete_if_unused(home: &Home, package: &str) -> Result<bool> {
    let file_of = |text: &str| text.parse::<Package>().ok()?.record_file(home);
    let Some(file) = file_of(package).filter(|file| file.exists()) else {
        return Ok(false);
    };
    let (packages, _lock) = lock(home)?;
    let Some(held) = disk::found(File::open(&file))? else {
        return Ok(false);
    };
    if held.try_lock().is_err() {
        return Ok(false);
    }
    // Under `--config`, the home's own config uses these packages too.
    for home in [home, &Home::at(home.root.clone())] {
        let tables = home.read_config()?.plugins.into_values();
        let mut used = tables.filter_map(|table| file_of(&table.package?));
        if used.any(|used| used == file) {
            return Ok(false);
        }
    }
    drop(held);
    fs::remove_file(&file).with_context(|| format!("cannot delete {}", file.display()))?;
    delete_unrecorded(&packages);
    Ok(true)
}

/// The folder of packages, once no other command is changing it.
fn lock(home: &Home) -> Result<(PathBuf, File)> {
    let packages = home.root.join(PACKAGES);
    let lock = disk::lock(&packages.join(".lock"))
        .with_context(|| format!("cannot write in {}", packages.display()))?;
    Ok((packages, lock))
}

/// Deletes the folders that no record names. What cannot be deleted now is tried again next time.
fn delete_unrecorded(packages: &Path) {
    let delete = || -> Result<()> {
        let (mut folders, mut recorded) = (Vec::new(), Vec::new());
        for entry in packages.read_dir()? {
            let entry = entry?;
            let path = entry.path();
            if entry.file_type()?.is_dir() {
                folders.push(path);
            } else if path.extension().is_some_and(|end| end == "json") {
                recorded.extend(Record::read(&path)?.map(|record| packages.join(record.folder)));
            }
        }
        for folder in folders.iter().filter(|folder| !recorded.contains(folder)) {
            fs::remove_dir_all(folder).ok();
        }
        Ok(())
    };
    delete().ok();
}

/// Reads a file that an installer wrote.
fn read(file: &Path) -> Result<String> {
    let read = || {
        ensure!(!file.is_symlink(), "it is a link");
        Ok(disk::read_text(file, LARGEST_FILE)?)
    };
    read().with_context(|| format!("cannot read {}", file.display()))
}
