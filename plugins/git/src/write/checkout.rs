//! Takes the index and the working files from one tree to another, and keeps uncommitted work.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::path::Path;

use gix_hash::ObjectId;
use gix_object::bstr::{BString, ByteSlice};
use toolcrib_sdk::{Error, Result, bail};

use super::files::{Temporary, at, changed_meanwhile};
use super::index::{Staging, check_path};
use super::{AUTO_CRLF_HINT, listed};
use crate::diff::{self, Attributes, Conversion, quoted};
use crate::repository::{Repository, parents};
use crate::store::Item;
use crate::store::index::Entry;

/// Files are moved while the locks are held, which must end well before the call's time does.
const MOST_FILES: usize = 10_000;

/// One path that differs between the trees.
struct Step {
    path: String,
    old: Option<Item>,
    new: Option<Item>,
    /// The working file, as it was when it was found to match `old`.
    found: Option<Metadata>,
    contents: Option<Temporary>,
    /// The old file, for if the switch has to be undone.
    backup: Option<Temporary>,
    is_removed: bool,
    is_placed: bool,
}

pub struct Checkout {
    steps: Vec<Step>,
    /// Those that stand where a file must go, each before the folders in it.
    folders: Vec<String>,
}

impl Checkout {
    /// Changes `index`, and writes the new files aside. Nothing in the repository changes yet.
    pub fn prepare(
        repository: &Repository,
        index: &mut Staging,
        old: ObjectId,
        new: ObjectId,
    ) -> Result<Self> {
        let mut this = Self {
            steps: Vec::new(),
            folders: Vec::new(),
        };
        let mut in_the_way = BTreeSet::<BString>::new();
        let changes = diff::between_trees(repository, old, new, b"")?;
        if changes.len() > MOST_FILES {
            bail!("the branches differ in over {MOST_FILES} files; switch with git");
        }
        for change in changes {
            let path = change.path();
            let [old, new] = [&change.old, &change.new].map(|it| it.as_ref().map(|it| it.item));
            let entry = index.entries.get(path);
            let staged = entry.map(|entry| entry.item);
            if entry.is_some_and(|it| it.is_only_intended) || (staged != old && staged != new) {
                in_the_way.insert(path.into());
            } else if staged == old {
                match Step::plan(repository, path, old, new).map_err(|error| cannot(path, error))? {
                    Some(step) => this.steps.push(step),
                    None => drop(in_the_way.insert(path.into())),
                }
            }
        }

        let mut removed = BTreeSet::new();
        for step in this.steps.iter().filter(|step| step.new.is_none()) {
            index.entries.remove(step.path.as_bytes().as_bstr());
            removed.extend(step.found.as_ref().map(|_| step.path.as_str()));
        }
        for step in &this.steps {
            let Some(item) = step.new else { continue };
            let mut entry = Entry::new(step.path.as_str().into(), item);
            if let Some(old) = index.entries.get(&entry.path) {
                (entry.is_skipped, entry.is_assumed_unchanged) =
                    (old.is_skipped, old.is_assumed_unchanged);
            }
            in_the_way.extend(index.insert(entry)?);
            if step.old.is_none() {
                let found = occupants(repository, &step.path, &mut this.folders)?.into_iter();
                in_the_way.extend(
                    found
                        .filter(|it| !removed.contains(it.as_str()))
                        .map(BString::from),
                );
            }
        }
        if !in_the_way.is_empty() {
            let names: Vec<_> = in_the_way.iter().map(|path| quoted("", path)).collect();
            bail!(
                "switching would overwrite these uncommitted, untracked or ignored files. Commit \
                 or move them first:\n{}",
                listed(&names)
            );
        }

        // The new files follow the new `.gitattributes`.
        let removed = removed.into_iter().map(|path| (path.as_bytes(), None));
        let staged = index
            .entries
            .values()
            .map(|entry| (&entry.path[..], Some(entry.item)));
        let files = removed
            .chain(staged)
            .filter(|(path, _)| path.ends_with(b".gitattributes"));
        let files: HashMap<_, _> = files.map(|(path, item)| (path.to_vec(), item)).collect();
        let mut attributes = Attributes::with_files(files);
        for step in &mut this.steps {
            let written = step.write_aside(repository, &mut attributes);
            let written = written.map_err(|error| cannot(step.path.as_bytes(), error))?;
            if let (Some(file), Some(entry)) = (
                written,
                index.entries.get_mut(step.path.as_bytes().as_bstr()),
            ) {
                (entry.modified, entry.size) = (diff::modified(&file), file.len() as u32);
            }
        }
        Ok(this)
    }

    /// Moves the files into place, then calls `finish`. If either fails, the old files come back.
    pub fn apply(
        mut self,
        repository: &Repository,
        finish: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let top = repository.work_tree()?;
        let Err(error) = self.replace_files(repository, top).and_then(|()| finish()) else {
            remove_empty_parents(top, self.steps.iter().filter(|step| step.is_removed));
            return Ok(());
        };
        let mut stuck = Vec::new();
        let is_new = |step: &&Step| step.is_placed && (step.is_removed || step.found.is_none());
        for step in self.steps.iter().filter(is_new) {
            if fs::remove_file(top.join(&step.path)).is_err() {
                stuck.push(step.path.clone());
            }
        }
        remove_empty_parents(top, self.steps.iter().filter(is_new));
        for step in self
            .steps
            .into_iter()
            .filter(|it| it.is_placed || it.is_removed)
        {
            if step
                .backup
                .is_some_and(|it| it.move_to(&top.join(&step.path)).is_err())
            {
                stuck.push(step.path);
            }
        }
        match stuck.is_empty() {
            true => Err(error.context("the switch failed, and was undone")),
            false => bail!(
                "the switch failed: {error}\nThese files could not be put back; `git restore` can:\n{}",
                listed(&stuck)
            ),
        }
    }

    fn replace_files(&mut self, repository: &Repository, top: &Path) -> Result<()> {
        // A file that replaces another takes its permissions, so one that loses its executable bit
        // is removed first.
        for step in &mut self.steps {
            let keeps_mode = step.old.zip(step.new).is_some_and(|(old, new)| {
                old.mode == new.mode || !repository.config.tracks_modes()
            });
            if step.found.is_some() && !keeps_mode {
                step.check_unchanged(top)?;
                let (backup, file) = (Temporary::name(repository), top.join(&step.path));
                fs::rename(&file, backup.path()).map_err(at(&file))?;
                (step.backup, step.is_removed) = (Some(backup), true);
            }
        }
        for folder in self.folders.iter().rev() {
            _ = fs::remove_dir(top.join(folder));
        }
        for step in &mut self.steps {
            if let Some(contents) = step.contents.take() {
                step.check_unchanged(top)?;
                contents.move_to(&top.join(&step.path))?;
                step.is_placed = true;
            }
        }
        Ok(())
    }
}

impl Step {
    /// None if the working file has changes.
    fn plan(
        repository: &Repository,
        path: &[u8],
        old: Option<Item>,
        new: Option<Item>,
    ) -> Result<Option<Self>> {
        let path = path.to_str().map_err(|_| "its name is not UTF-8")?;
        let kinds = [old, new].map(|item| item.map(Item::kind));
        let is_submodule = kinds == [Some(Item::SUBMODULE); 2];
        for item in old.into_iter().chain(new) {
            check_path(path.as_bytes(), item)?;
            match item.kind() {
                Item::SYMLINK => {
                    bail!("it is a symlink, which a plugin cannot make or move; switch with git")
                }
                Item::SUBMODULE if !is_submodule => {
                    bail!("it is a submodule on only one side; switch with git")
                }
                _ => {}
            }
        }
        if is_submodule && repository.config.is_on("submodule.recurse") == Some(true) {
            bail!("it is a submodule, and submodule.recurse is set; switch with git");
        }
        let is_executable = |item: Option<Item>| item.is_some_and(|it| it.mode & 0o100 != 0);
        if is_executable(new) && !is_executable(old) && repository.config.tracks_modes() {
            bail!("it must become executable, which a plugin cannot do; switch with git");
        }
        let mut found = None;
        if let Some(old) = old.filter(|_| !is_submodule) {
            found = repository.working_file(path)?;
            let is_clean = match &found {
                Some(file) => file.is_file() && holds(repository, path, old.id)?,
                None => new.is_none(),
            };
            if !is_clean {
                return Ok(None);
            }
        }
        Ok(Some(Self {
            path: path.into(),
            old,
            new,
            found,
            contents: None,
            backup: None,
            is_removed: false,
            is_placed: false,
        }))
    }

    fn write_aside(
        &mut self,
        repository: &Repository,
        attributes: &mut Attributes,
    ) -> Result<Option<Metadata>> {
        let Some(item) = self.new.filter(|item| item.kind() == Item::FILE) else {
            return Ok(None);
        };
        check_no_filter(repository, attributes, &self.path)?;
        // Git for Windows, which tracks no modes, converts line ends unless it is told not to.
        if repository.config.auto_crlf().is_none() && !repository.config.tracks_modes() {
            return Err(unknown_line_ends());
        }
        let stored = repository.store.object(item.id)?;
        let (contents, mut file) = Temporary::create(repository)?;
        file.write_all(&diff::to_working(
            repository,
            attributes,
            &self.path,
            &stored.data,
        )?)?;
        self.contents = Some(contents);
        if self.found.is_some() {
            let (backup, mut copy) = Temporary::create(repository)?;
            io::copy(
                &mut File::open(repository.work_tree()?.join(&self.path))?,
                &mut copy,
            )?;
            self.backup = Some(backup);
        }
        Ok(Some(file.metadata()?))
    }

    /// This also stops two new names that the filesystem takes for one.
    fn check_unchanged(&self, top: &Path) -> Result<()> {
        let state = |file: &Metadata| (diff::modified(file), file.len());
        let now = fs::symlink_metadata(top.join(&self.path)).ok();
        match now.as_ref().map(state) == self.found.as_ref().filter(|_| !self.is_removed).map(state)
        {
            true => Ok(()),
            false => Err(changed_meanwhile(&quoted("", self.path.as_bytes()))),
        }
    }
}

fn cannot(path: &[u8], error: Error) -> Error {
    error.context(format!("cannot switch, because of {}", quoted("", path)))
}

fn unknown_line_ends() -> Error {
    Error::new(format!(
        "its line ends depend on core.autocrlf, which this repository does not set\n{AUTO_CRLF_HINT}"
    ))
}

fn check_no_filter(repository: &Repository, attributes: &mut Attributes, path: &str) -> Result<()> {
    match attributes
        .get(repository, path.as_bytes(), "filter")?
        .as_ref()
        .as_bstr()
    {
        Some(filter) => bail!("its filter {filter:?} cannot be run; switch with git"),
        None => Ok(()),
    }
}

/// Whether the working file has the staged contents. It is read, whatever its time and flags say.
fn holds(repository: &Repository, path: &str, staged: ObjectId) -> Result<bool> {
    check_no_filter(repository, &mut repository.attributes.borrow_mut(), path)?;
    let matches = |conversion: Conversion| {
        conversion
            .hash(repository, path)
            .map(|(id, _)| id == staged)
    };
    let text = |auto_crlf| Conversion::Text { auto_crlf, staged };
    let auto_crlf = repository.config.auto_crlf();
    if matches(Conversion::None)? || matches(text(auto_crlf == Some(true)))? {
        return Ok(true);
    }
    match auto_crlf.is_none() && matches(text(true))? {
        true => Err(unknown_line_ends()),
        false => Ok(false),
    }
}

/// The files that stand at, above or under the path of a new one. Notes the folders under it.
fn occupants(
    repository: &Repository,
    path: &str,
    folders: &mut Vec<String>,
) -> Result<Vec<String>> {
    if let Some(above) = parents(path).find(|folder| !repository.is_folder(folder)) {
        return Ok(repository
            .working_file(above)?
            .map(|_| above.into())
            .into_iter()
            .collect());
    }
    let found = repository.working_file(path)?;
    let mut pending = Vec::from_iter(found.map(|it| (path.to_owned(), it.is_dir())));
    let mut files = Vec::new();
    while let Some((path, is_folder)) = pending.pop() {
        if !is_folder {
            files.push(path);
            continue;
        }
        for entry in fs::read_dir(repository.work_tree()?.join(&path))? {
            let entry = entry?;
            pending.push((
                format!("{path}/{}", entry.file_name().display()),
                entry.file_type()?.is_dir(),
            ));
        }
        folders.push(path);
    }
    Ok(files)
}

fn remove_empty_parents<'a>(top: &Path, steps: impl Iterator<Item = &'a Step>) {
    let folders: BTreeSet<_> = steps.flat_map(|step| parents(&step.path)).collect();
    for folder in folders.into_iter().rev() {
        _ = fs::remove_dir(top.join(folder));
    }
}
