//! Finds programs on the host's `PATH`.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Each puts scripts on `PATH` that choose a version, and answers `which NAME`.
const VERSION_MANAGERS: [&str; 6] = ["asdf", "jenv", "mise", "nodenv", "pyenv", "rbenv"];

/// The file that `program` runs: for a version manager's shim, the version that it would choose.
pub fn find(program: &Path) -> Result<PathBuf> {
    let found = locate(program)?;
    let Some((manager, root)) = manager_of(&found) else {
        return Ok(found);
    };
    let own = locate(&root.join("bin").join(manager));
    let output = Command::new(own.or_else(|_| locate(Path::new(manager)))?)
        .arg("which")
        .args(found.file_name())
        .env(format!("{}_ROOT", manager.to_uppercase()), root)
        // A file in the working directory must not choose the version.
        .current_dir("/")
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("cannot run {manager}"))?;
    ensure!(
        output.status.success(),
        "{manager} has no version of {} selected: {}",
        program.display(),
        String::from_utf8_lossy(&output.stderr).trim()
    );
    locate(Path::new(String::from_utf8_lossy(&output.stdout).trim()))
}

/// An absolute path as it is, or the first executable of this name on `PATH`.
pub fn locate(program: &Path) -> Result<PathBuf> {
    let name = program.display();
    if program.is_absolute() {
        program
            .metadata()
            .with_context(|| format!("cannot run {name}"))?;
        ensure!(is_executable(program), "{name} is not an executable file");
        return Ok(program.into());
    }
    ensure!(
        program.components().count() == 1,
        "the command {name} is a relative path\nhint: write its full path"
    );
    let endings: &[&str] = match cfg!(windows) && program.extension().is_none() {
        true => &["exe", "cmd", "bat"],
        false => &[""],
    };
    let files = host_path().into_iter().map(|folder| folder.join(program));
    files
        .flat_map(|file| endings.iter().map(move |it| file.with_added_extension(it)))
        .find(|file| is_executable(file))
        .with_context(|| {
            format!("{name} is not on toolcrib's PATH\nhint: install it, or write its full path")
        })
}

/// Without relative entries, which would run files from the working directory.
fn host_path() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = std::env::split_paths(&path);
    folders.filter(|folder| folder.is_absolute()).collect()
}

/// The manager that `file` is a shim of, and its root. It runs outside the sandbox, so it must be
/// the user's own and not a folder that a package has named like one.
fn manager_of(file: &Path) -> Option<(&'static str, &Path)> {
    let shims = file.parent().filter(|folder| folder.ends_with("shims"))?;
    let root = shims.parent()?;
    let name = root.file_name()?.to_str()?.trim_start_matches('.');
    let manager = VERSION_MANAGERS.into_iter().find(|it| *it == name)?;
    let is_users = root.parent() == crate::home::user_folder().as_deref()
        || host_path().iter().any(|folder| folder == shims);
    is_users.then_some((manager, root))
}

fn is_executable(file: &Path) -> bool {
    #[cfg(unix)]
    if rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_err() {
        return false;
    }
    file.is_file()
}
