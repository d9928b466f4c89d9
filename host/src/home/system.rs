//! The system's limits: disk space, open files, memory and threads.

use std::io;

/// Raises the limit on open files, or fails if it stays so low that libraries would panic.
pub fn require_open_files() -> anyhow::Result<()> {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, getrlimit};
        /// Each pool of threads, each compile and each plugin in use holds a few.
        const FEWEST: u64 = 64;
        allow_many_open_files();
        let too_few = getrlimit(Resource::Nofile).current.filter(|&n| n < FEWEST);
        if let Some(limit) = too_few {
            anyhow::bail!(
                "this process may open only {limit} files, and toolcrib needs {FEWEST} or more\n\
                 hint: {MORE_FILES}"
            );
        }
    }
    Ok(())
}

/// The usual soft limit of 1,024 would let a few calls at their own limits starve the rest.
#[cfg(unix)]
fn allow_many_open_files() {
    use rustix::process::{Resource, getrlimit, setrlimit};
    // macOS refuses "unlimited".
    let most = if cfg!(target_os = "macos") {
        10_240
    } else {
        1 << 20
    };
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit
        .current
        .map(|now| now.max(limit.maximum.unwrap_or(most).min(most)));
    setrlimit(Resource::Nofile, limit).ok();
}

#[cfg(unix)]
const MORE_FILES: &str = "raise the limit on open files (`ulimit -n`)";

/// What to do about an error, if it says that the system has run out of something.
///
/// It goes by the text, since the libraries on the way keep an error's words but not its type.
pub fn shortage_hint(error: &str) -> Option<String> {
    let says = |code| error.contains(&io::Error::from_raw_os_error(code).to_string());
    let full_disk = || Some("the disk is full; free some space on it".to_owned());
    #[cfg(unix)]
    {
        use rustix::io::Errno;
        let is = |errno: Errno| says(errno.raw_os_error());
        if is(Errno::NOSPC) || is(Errno::DQUOT) {
            full_disk()
        } else if is(Errno::MFILE) || is(Errno::NFILE) {
            Some(MORE_FILES.into())
        } else if is(Errno::NOMEM) {
            address_space_hint().or(Some("the machine is out of memory; free some".into()))
        } else if is(Errno::AGAIN) {
            // A thread needs address space for its stack, and counts as one of the user's processes.
            address_space_hint().or(Some("raise the limit on processes (`ulimit -u`)".into()))
        } else {
            None
        }
    }
    #[cfg(not(unix))]
    {
        const ERROR_DISK_FULL: i32 = 112;
        says(ERROR_DISK_FULL).then(full_disk).flatten()
    }
}

/// None unless this process's address space is limited.
pub fn address_space_hint() -> Option<String> {
    #[cfg(unix)]
    if let Some(bytes) = rustix::process::getrlimit(rustix::process::Resource::As).current {
        return Some(format!(
            "toolcrib may use only {} of address space; raise that limit (`ulimit -v`)",
            bytesize::ByteSize(bytes)
        ));
    }
    None
}
