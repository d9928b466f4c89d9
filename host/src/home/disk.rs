//! File operations that stay safe when several processes share a home, or one is killed.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use parking_lot::RwLock;
use tempfile::NamedTempFile;

use crate::policy::Size;

const DRAFT_PREFIX: &str = ".toolcrib-draft-";

/// Shared by the threads that are in `replace`.
static WRITING: RwLock<()> = RwLock::new(());

/// Turns "not found" into `None`.
pub fn found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// What a folder holds. One that does not exist holds nothing.
pub fn list(folder: &Path) -> io::Result<Vec<fs::DirEntry>> {
    found(folder.read_dir())?.into_iter().flatten().collect()
}

/// The context for an error, such as `cannot read /a/b`.
pub fn cannot(verb: &str, path: &Path) -> impl Fn() -> String + Copy {
    move || format!("cannot {verb} {}", path.display())
}

/// Makes a folder, and those above it, for this user alone.
pub fn make_private_folder(path: &Path) -> io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

/// Options under which a new file is for this user alone.
pub fn private_file() -> OpenOptions {
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    options
}

/// Waits for a lock that lasts, across processes, until the file is dropped.
pub fn lock(path: &Path) -> io::Result<File> {
    let open = || {
        private_file()
            .write(true)
            .create(true)
            .truncate(false)
            .open(path)
    };
    let file = match found(open())? {
        Some(file) => file,
        None => make_private_folder(folder_of(path)).and_then(|()| open())?,
    };
    file.lock()?;
    Ok(file)
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Reads a text file of at most `limit` bytes, which may start with a byte-order mark.
pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    // Opening a FIFO would block.
    if !fs::metadata(path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    let too_large = || io::Error::other(format!("it is larger than {}", Size(limit)));
    decode(&read_at_most(File::open(path)?, limit)?.ok_or_else(too_large)?)
}

/// None if there are more than `limit` bytes.
pub fn read_at_most(source: impl Read, limit: u64) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= limit).then_some(bytes))
}

pub fn decode(bytes: &[u8]) -> io::Result<String> {
    match encoding_rs::UTF_8.decode(bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into_owned()),
        _ => Err(io::Error::other("it is not UTF-8 text; save it as UTF-8")),
    }
}

/// Replaces a file in one step, through any symlink. It keeps its mode; a new file is private.
pub fn replace(path: &Path, contents: &[u8]) -> io::Result<()> {
    let _writing = WRITING.read();
    Draft::new(&resolve(path).target, contents)?.commit()
}

/// Lets other threads finish the files that they are writing. Call it before the process exits.
pub fn finish_writes() {
    std::mem::forget(WRITING.try_write_for(Duration::from_secs(5)));
}

/// Removes the drafts that no process holds any longer.
pub fn remove_abandoned_drafts(folder: &Path) {
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name.to_string_lossy().starts_with(DRAFT_PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(draft) = File::open(entry.path())
            && draft.try_lock_shared().is_ok()
        {
            fs::remove_file(entry.path()).ok();
        }
    }
}

fn locked_draft_in(folder: &Path) -> io::Result<NamedTempFile> {
    loop {
        let mut name = tempfile::Builder::new();
        let file = name
            .prefix(DRAFT_PREFIX)
            .suffix(".tmp")
            .tempfile_in(folder)?;
        // Where locks do not work, no draft is taken for abandoned either.
        file.as_file().lock().ok();
        // Another process may have removed it before it was locked.
        if file.path().try_exists()? {
            return Ok(file);
        }
    }
}

/// A hidden file, whole on disk, that is ready to replace another.
///
/// It is locked while it lives. If its process is killed, the next write to its folder removes it.
pub struct Draft {
    file: NamedTempFile,
    target: PathBuf,
}

impl Draft {
    pub fn new(target: &Path, contents: &[u8]) -> io::Result<Self> {
        make_private_folder(folder_of(target))?;
        remove_abandoned_drafts(folder_of(target));
        let mut file = locked_draft_in(folder_of(target))?;
        // The plain file's errors leave out the draft's random name.
        file.as_file_mut().write_all(contents)?;
        if let Some(old) = found(fs::metadata(target))? {
            file.as_file().set_permissions(old.permissions())?;
            // Under sudo, the file must stay its owner's. Others cannot give a file away.
            #[cfg(unix)]
            {
                use std::os::unix::fs::{MetadataExt, fchown};
                let _ = fchown(file.as_file(), Some(old.uid()), Some(old.gid()));
            }
        }
        file.as_file().sync_all()?;
        Ok(Self {
            file,
            target: target.into(),
        })
    }

    /// For a file that holds no secret, and that a server under another user may load.
    pub fn readable_by_all(self) -> io::Result<Self> {
        #[cfg(unix)]
        self.file
            .as_file()
            .set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
        Ok(self)
    }

    pub fn commit(self) -> io::Result<()> {
        self.file.persist(&self.target)?;
        Ok(())
    }
}

/// `edited` with the line ends of `original`.
pub fn with_line_ends_of(original: &str, edited: String) -> String {
    if original.contains("\r\n") {
        edited.replace("\r\n", "\n").replace('\n', "\r\n")
    } else {
        edited
    }
}

pub struct Resolved {
    pub target: PathBuf,
    /// Each symlink on the way. Whoever can replace one decides where the path leads.
    pub links: Vec<PathBuf>,
}

/// Follows the symlinks in an absolute path, whose end need not exist.
pub fn resolve(path: &Path) -> Resolved {
    let mut resolved = Resolved {
        target: PathBuf::new(),
        links: Vec::new(),
    };
    resolved.walk(path);
    resolved
}

impl Resolved {
    fn walk(&mut self, path: &Path) {
        /// More than any system follows, so a loop leads nowhere.
        const MOST_LINKS: usize = 64;
        for part in path.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir => drop(self.target.pop()),
                _ => self.target.push(part),
            }
            if matches!(part, Component::Normal(_))
                && self.links.len() < MOST_LINKS
                && let Ok(next) = fs::read_link(&self.target)
            {
                self.links.push(self.target.clone());
                self.target.pop();
                self.walk(&next);
            }
        }
    }
}

/// SHA-256, in lower-case hex.
pub fn digest(bytes: &[u8]) -> String {
    hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes))
}
