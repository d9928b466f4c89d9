//! Finds a repository's parts on disk.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use gix_hash::{Kind, ObjectId};
use toolcrib_sdk::{Error, GrantedPath, Result, bail};

use crate::config::Config;
use crate::diff::Attributes;
use crate::store::Store;

pub struct Repository {
    /// None in a bare repository.
    pub work_tree: Option<PathBuf>,
    /// Holds HEAD and the index.
    pub git_dir: PathBuf,
    /// Holds the refs and objects. In a linked worktree it is not `git_dir`.
    pub common_dir: PathBuf,
    pub config: Config,
    pub attributes: RefCell<Attributes>,
    pub store: Store,
    /// The commits at which a shallow clone's history stops.
    pub shallow: HashSet<ObjectId>,
    /// What `is_folder` has found.
    folders: RefCell<HashMap<String, bool>>,
}

/// What git leaves in its folder while an operation waits for the user.
const UNFINISHED: [(&str, &str); 7] = [
    ("rebase-merge", "rebase"),
    ("rebase-apply", "rebase or `git am`"),
    ("MERGE_HEAD", "merge"),
    ("SQUASH_MSG", "squash merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
];

/// The innermost grant that covers `path`. Trying a path outside them would be reported as a denial.
pub fn grant_of(path: &Path) -> Option<GrantedPath> {
    static GRANTS: LazyLock<Vec<GrantedPath>> = LazyLock::new(toolcrib_sdk::granted_paths);
    let covering = GRANTS.iter().filter(|grant| path.starts_with(&grant.path));
    covering.max_by_key(|grant| grant.path.len()).cloned()
}

/// The folders above a path in the repository, from the outermost, and without the top.
pub fn parents(path: &str) -> impl Iterator<Item = &str> {
    path.match_indices('/').map(|(at, _)| &path[..at])
}

/// None if there is no such file.
pub fn read_optional(path: &Path) -> Result<Option<Vec<u8>>> {
    use ErrorKind::{IsADirectory, NotADirectory, NotFound};
    match fs::read(path) {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => Ok(None),
        Err(error) => Err(Error::from(error).context(path.display())),
    }
}

/// Empty if there is no such file.
pub fn read_text(path: &Path) -> Result<String> {
    let bytes = read_optional(path)?.unwrap_or_default();
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

impl Repository {
    pub fn open(path: Option<&str>) -> Result<Self> {
        let (work_tree, git_dir) = discover(&starting_folder(path)?)?;
        let common_dir = match read_text(&git_dir.join("commondir"))?.trim() {
            "" => git_dir.clone(),
            other => reachable(&git_dir.join(other))?,
        };
        let config = Config::read(&common_dir, &git_dir)?;
        if config.get("extensions.refstorage") == Some("reftable") {
            bail!(
                "this repository keeps its refs in the reftable format, which is not supported\n\
                 hint: `git refs migrate --ref-format=files` converts it"
            );
        }
        let hash = match config.get("extensions.objectformat") == Some("sha256") {
            true => Kind::Sha256,
            false => Kind::Sha1,
        };
        let shallow = read_text(&common_dir.join("shallow"))?;
        let shallow = shallow.lines().map(|id| ObjectId::from_hex(id.as_bytes()));
        Ok(Self {
            store: Store::open(common_dir.join("objects"), hash)?,
            shallow: shallow.flatten().collect(),
            work_tree,
            git_dir,
            common_dir,
            config,
            attributes: RefCell::default(),
            folders: RefCell::default(),
        })
    }

    pub fn work_tree(&self) -> Result<&Path> {
        match &self.work_tree {
            Some(work_tree) => Ok(work_tree),
            None => {
                bail!("a bare repository has no index or working files; diff needs `from` and `to`")
            }
        }
    }

    /// None if there is nothing at `path`. As for git, there is nothing behind a symlink.
    pub fn working_file(&self, path: &str) -> Result<Option<Metadata>> {
        if !parents(path).all(|folder| self.is_folder(folder)) {
            return Ok(None);
        }
        match fs::symlink_metadata(self.work_tree()?.join(path)) {
            Ok(found) => Ok(Some(found)),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// False if it is missing, or is a file or a symlink. Other faults show when it is used.
    pub fn is_folder(&self, path: &str) -> bool {
        let mut known = self.folders.borrow_mut();
        if let Some(&is_folder) = known.get(path) {
            return is_folder;
        }
        let found = self
            .work_tree
            .as_ref()
            .map(|top| fs::symlink_metadata(top.join(path)));
        let is_folder = found.is_some_and(|found| match found {
            Ok(found) => found.is_dir(),
            Err(error) => error.kind() != ErrorKind::NotFound,
        });
        known.insert(path.into(), is_folder);
        is_folder
    }

    /// The operation, such as a merge, that git has begun and not finished.
    pub fn unfinished(&self) -> Option<&'static str> {
        let found = UNFINISHED
            .iter()
            .find(|(name, _)| self.git_dir.join(name).exists());
        found.map(|(_, operation)| *operation)
    }

    /// A path from the repository's top, with no `.` or spare slash. Empty for everything.
    pub fn inner_path(&self, path: Option<&str>) -> Result<String> {
        let path = path.unwrap_or_default();
        let top = self.work_tree.as_deref().unwrap_or(&self.git_dir);
        let expanded = PathBuf::from(toolcrib_sdk::expand_home(path));
        let inner = expanded.strip_prefix(top).unwrap_or(&expanded);
        let inner = inner.to_string_lossy();
        let names: Vec<_> = (inner.split('/').filter(|name| !matches!(*name, "" | "."))).collect();
        if inner.starts_with('/') || inner.contains('*') || names.contains(&"..") {
            return Err(Error::invalid_arguments(format!(
                "{path:?} must be one file or folder within {}, with no wildcard or `..`",
                top.display()
            )));
        }
        Ok(names.join("/"))
    }
}

const HINT: &str = "hint: toolcrib grant git --read REPOSITORY";

fn starting_folder(path: Option<&str>) -> Result<PathBuf> {
    let grants = toolcrib_sdk::granted_paths();
    let folders = grants.iter().filter(|grant| !grant.is_file);
    let folders: Vec<_> = folders.map(|grant| grant.path.as_str()).collect();
    match (path, &folders[..]) {
        (Some(path), _) if path.starts_with(['/', '~']) => {
            reachable(&PathBuf::from(toolcrib_sdk::expand_home(path)))
        }
        (_, []) => bail!("no repository is granted\n{HINT}"),
        (path, [only]) => reachable(&Path::new(only).join(path.unwrap_or_default())),
        _ => Err(Error::invalid_arguments(format!(
            "`repo` must be an absolute path in one of: {}",
            folders.join(", ")
        ))),
    }
}

fn reachable(path: &Path) -> Result<PathBuf> {
    // The whole path is tried first, so that a refusal names it, not the first folder on the way.
    (fs::metadata(path).and_then(|_| fs::canonicalize(path)))
        .map_err(|error| Error::from(error).context(format!("cannot open {}", path.display())))
}

/// The work tree and the git directory of the repository that holds `start`.
fn discover(start: &Path) -> Result<(Option<PathBuf>, PathBuf)> {
    for folder in start
        .ancestors()
        .take_while(|folder| grant_of(folder).is_some())
    {
        let dot_git = folder.join(".git");
        if dot_git.join("HEAD").is_file() {
            return Ok((Some(folder.into()), dot_git));
        }
        if let Some(target) = read_text(&dot_git)?.strip_prefix("gitdir:") {
            return Ok((Some(folder.into()), reachable(&folder.join(target.trim()))?));
        }
        if folder.join("HEAD").is_file() && folder.join("objects").is_dir() {
            return Ok((None, folder.into()));
        }
    }
    Err(Error::not_found(format!(
        "{} is not in a git repository, or the repository's top folder is not granted\n{HINT}",
        start.display()
    )))
}
