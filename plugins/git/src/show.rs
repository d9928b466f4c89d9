//! Writes out one commit, tag, file or folder.

use gix_hash::ObjectId;
use gix_object::{Kind, TagRef};
use toolcrib_sdk::{Error, Result};

use crate::diff::{self, Side};
use crate::history::{self, Commit};
use crate::page::Page;
use crate::refs;
use crate::repository::Repository;
use crate::store::Item;

pub fn show(
    repository: &Repository,
    revision: &str,
    options: &diff::Options,
    page: &mut Page,
) -> Result<()> {
    let mut id = match revision.split_once(':') {
        None => refs::resolve(repository, revision)?,
        Some(("", _)) => {
            let cause = "`:PATH` names a staged file; use `HEAD:PATH`, or diff with `staged`";
            return Err(Error::invalid_arguments(cause));
        }
        Some((name, path)) => {
            let tree = Commit::read(repository, refs::commit(repository, name)?)?.tree;
            let path = repository.inner_path(Some(path))?;
            let item = (repository.store.lookup(tree, &path)?)
                .ok_or_else(|| Error::not_found(format!("{name} has no {path:?}")))?;
            if item.kind() == Item::SUBMODULE {
                writeln!(page, "A submodule, at commit {}.", item.id);
                return Ok(());
            }
            item.id
        }
    };
    loop {
        let object = repository.store.object(id)?;
        match object.kind {
            Kind::Commit => return show_commit(repository, id, options, page),
            Kind::Blob => show_file(&object.data, page),
            Kind::Tree => {
                for (name, item) in repository.store.entries(id)? {
                    let mark = if item.kind() == Item::FOLDER { "/" } else { "" };
                    writeln!(page, "{}{mark}", diff::quoted("", &name));
                }
            }
            Kind::Tag => {
                let tag = TagRef::from_bytes(&object.data, id.kind())?;
                writeln!(page, "tag {}", tag.name);
                if let Some(tagger) = tag.tagger()? {
                    writeln!(page, "Tagger: {} <{}>", tagger.name, tagger.email);
                }
                write_message(&tag.message.to_string(), page);
                page.push("\n");
                id = tag.target();
                continue;
            }
        }
        return Ok(());
    }
}

fn show_file(bytes: &[u8], page: &mut Page) {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\0') {
        return writeln!(page, "A binary file of {} bytes.", bytes.len());
    }
    if is_malformed {
        page.push("[This file is not UTF-8. Bytes that could not be read are shown as �.]\n");
    }
    page.push(&text);
}

/// A merge is compared with its first parent.
fn show_commit(
    repository: &Repository,
    id: ObjectId,
    options: &diff::Options,
    page: &mut Page,
) -> Result<()> {
    let commit = Commit::read(repository, id)?;
    let details = commit.details(&history::mailmap(repository)?)?;
    writeln!(page, "commit {id}");
    if commit.parents.len() > 1 {
        let parents: Vec<_> = commit.parents.iter().map(|id| diff::short(*id)).collect();
        writeln!(page, "Merge: {}", parents.join(" "));
    }
    writeln!(page, "Author: {}\nDate:   {}", details.author, details.date);
    write_message(&details.message, page);
    page.push("\n");
    let old = Side::of_commit(repository, commit.parents.first().copied())?;
    diff::write(repository, old, Side::Tree(commit.tree), options, page)
}

/// The indent keeps a message from passing for a header or a patch.
fn write_message(message: &str, page: &mut Page) {
    page.push("\n");
    for line in message.trim_end().lines() {
        writeln!(page, "    {}", line.trim_end());
    }
}
