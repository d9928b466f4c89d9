//! Searches the files of a commit.

use gix_object::bstr::{BString, ByteSlice};
use regex::bytes::{Regex, RegexBuilder};
use toolcrib_sdk::{Error, Result};

use crate::diff::{looks_like_text, quoted};
use crate::history::Commit;
use crate::page::{Page, excerpt};
use crate::refs;
use crate::repository::Repository;
use crate::store::{Item, LARGEST_OBJECT};

pub fn compile(pattern: &str, is_literal: bool, ignores_case: bool) -> Result<Regex> {
    if pattern.is_empty() || pattern.contains('\n') {
        return Err(Error::invalid_arguments(
            "`pattern` must be one line, and not empty",
        ));
    }
    let escaped = is_literal.then(|| regex::escape(pattern));
    let mut builder = RegexBuilder::new(escaped.as_deref().unwrap_or(pattern));
    builder
        .case_insensitive(ignores_case)
        .multi_line(true)
        .crlf(true);
    builder.build().map_err(|error| {
        Error::invalid_arguments(format!(
            "{error}\nTo search for plain text, pass `literal`."
        ))
    })
}

pub fn search(
    repository: &Repository,
    revision: &str,
    path: &str,
    regex: &Regex,
    page: &mut Page,
) -> Result<()> {
    let store = &repository.store;
    let tree = Commit::read(repository, refs::commit(repository, revision)?)?.tree;
    let start = (store.lookup(tree, path)?)
        .ok_or_else(|| Error::not_found(format!("{revision} has no {path:?}")))?;
    // These two mean the ends of a line there, but of the file here.
    let tries_whole_file = !["\\A", "\\z"]
        .iter()
        .any(|end| regex.as_str().contains(end));
    let mut pending = vec![(BString::from(path), start)];
    while let Some((path, item)) = pending.pop().filter(|_| !page.is_full()) {
        if item.kind() == Item::FOLDER {
            let slash: &[u8] = if path.is_empty() { b"" } else { b"/" };
            let entries = store.entries(item.id)?.into_iter().rev();
            pending.extend(entries.map(|(name, it)| ([&path, slash, &name].concat().into(), it)));
        }
        if item.kind() != Item::FILE {
            continue;
        }
        let name = quoted("", &path);
        let Some(file) = store.unless_too_large(item.id)? else {
            writeln!(
                page,
                "* Not searched: {name} is over {} MiB",
                LARGEST_OBJECT >> 20
            );
            continue;
        };
        if tries_whole_file && !regex.is_match(&file.data) {
            continue;
        }
        let diff = (repository.attributes.borrow_mut()).get(repository, &path, "diff")?;
        let is_text = (diff.as_ref().as_bool()).unwrap_or_else(|| looks_like_text(&file.data));
        for (number, line) in (1..).zip(file.data.lines()) {
            let Some(found) = regex.find(line) else {
                continue;
            };
            match is_text {
                true => writeln!(page, "{name}:{number}:{}", excerpt(line, found.start())),
                false => writeln!(page, "Binary file {name} matches"),
            }
            if !is_text || page.is_full() {
                break;
            }
        }
    }
    Ok(())
}
