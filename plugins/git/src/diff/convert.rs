//! Turns a working file into what `git add` would store.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use gix_filter::Pipeline;
use gix_filter::eol::{AutoCrlf, Configuration, Mode};
use gix_filter::pipeline::convert::to_worktree::{self, UnknownEncoding};
use gix_filter::pipeline::{CrlfRoundTripCheck, Options};
use gix_hash::{Kind as Hash, ObjectId};
use gix_object::Kind;
use gix_object::bstr::BStr;
use toolcrib_sdk::Result;

use super::Attributes;
use crate::repository::Repository;
use crate::store::LARGEST_OBJECT;

const LFS_VERSION: &str = "version https://git-lfs.github.com/spec/v1\n";
const LONGEST_LFS_POINTER: u64 = 1024;

#[derive(Clone, Copy)]
pub enum Conversion {
    /// The bytes of a file, or the text of a symlink.
    None,
    Lfs,
    /// Line endings, `ident` and `working-tree-encoding`, as the attributes say.
    Text {
        /// Whether `core.autocrlf` is `true` or `input`, which are the same in this direction.
        auto_crlf: bool,
        /// Git leaves CRLF alone in a file that was staged with it.
        staged: ObjectId,
    },
}

impl Conversion {
    /// None if it is too large to read.
    pub fn read(self, repository: &Repository, path: &str) -> Result<Option<Vec<u8>>> {
        let file = repository.work_tree()?.join(path);
        let found = fs::symlink_metadata(&file)?;
        Ok(Some(match self {
            _ if found.is_symlink() => fs::read_link(file)?.into_os_string().into_encoded_bytes(),
            Self::Lfs => lfs_pointer(&file, found.len())?,
            _ if found.len() > LARGEST_OBJECT => return Ok(None),
            _ => self.apply(repository, path, fs::read(file)?)?,
        }))
    }

    /// The id that the file would be stored under, and its size there.
    pub fn hash(self, repository: &Repository, path: &str) -> Result<(ObjectId, u64)> {
        let hash = repository.store.hash;
        if let Some(data) = self.read(repository, path)? {
            return Ok((
                gix_object::compute_hash(hash, Kind::Blob, &data)?,
                data.len() as u64,
            ));
        }
        let file = repository.work_tree()?.join(path);
        let (size, mut start) = (fs::metadata(&file)?.len(), Vec::new());
        File::open(&file)?.take(1 << 16).read_to_end(&mut start)?;
        let changes = |data: &[u8]| {
            self.apply(repository, path, data.into())
                .map(|it| it != data)
        };
        // The first CRLF may come later.
        let has_return = || -> io::Result<_> {
            Ok(
                (BufReader::with_capacity(1 << 16, File::open(&file)?).skip_until(b'\r')? as u64)
                    < size,
            )
        };
        if changes(&start)? || (changes(&[&start[..], b"\r\n"].concat())? && has_return()?) {
            return Err("it is too large to convert".into());
        }
        let header = gix_object::encode::loose_header(Kind::Blob, size);
        Ok((hash_of_file(hash, &header, &file)?, size))
    }

    fn apply(self, repository: &Repository, path: &str, data: Vec<u8>) -> Result<Vec<u8>> {
        let Self::Text { auto_crlf, staged } = self else {
            return Ok(data);
        };
        let options = Options {
            // `core.eol` only decides what a checkout writes.
            eol_config: Configuration {
                auto_crlf: match auto_crlf {
                    true => AutoCrlf::Input,
                    false => AutoCrlf::Disabled,
                },
                eol: None,
            },
            crlf_roundtrip_check: CrlfRoundTripCheck::Skip,
            ..Options::default()
        };
        let mut pipeline = Pipeline::new(Default::default(), repository.store.hash, options);
        let attributes = repository.attributes.borrow();
        let mut converted = Vec::new();
        pipeline
            .convert_to_git(
                &data[..],
                Path::new(path),
                &mut |path, outcome| attributes.fill(path, outcome),
                &mut |buffer| {
                    let object = repository.store.unless_too_large(staged).ok().flatten();
                    Ok(object.map(|object| buffer.clone_from(&object.data)))
                },
            )?
            .read_to_end(&mut converted)?;
        Ok(converted)
    }
}

/// What a checkout writes for a stored file. `attributes` must have been asked about `path`.
pub fn to_working(
    repository: &Repository,
    attributes: &Attributes,
    path: &str,
    data: &[u8],
) -> Result<Vec<u8>> {
    let config = &repository.config;
    let eol_config = Configuration {
        auto_crlf: match config.auto_crlf() {
            _ if config.is("core.autocrlf", "input") => AutoCrlf::Input,
            Some(true) => AutoCrlf::Enabled,
            _ => AutoCrlf::Disabled,
        },
        eol: config.is("core.eol", "crlf").then_some(Mode::CrLf),
    };
    let options = Options {
        eol_config,
        ..Options::default()
    };
    let mut pipeline = Pipeline::new(Default::default(), repository.store.hash, options);
    let options = to_worktree::Options {
        unknown_encoding: UnknownEncoding::Fail,
        ..Default::default()
    };
    let (fill, mut converted) = (
        &mut |path: &BStr, outcome: &mut _| attributes.fill(path, outcome),
        Vec::new(),
    );
    (pipeline.convert_to_worktree(data, path.into(), fill, options)?)
        .read_to_end(&mut converted)?;
    Ok(converted)
}

pub fn is_lfs_pointer(data: &[u8]) -> bool {
    data.is_empty()
        || (data.starts_with(LFS_VERSION.as_bytes()) && data.len() as u64 <= LONGEST_LFS_POINTER)
}

fn lfs_pointer(file: &Path, size: u64) -> Result<Vec<u8>> {
    if size <= LONGEST_LFS_POINTER {
        let data = fs::read(file)?;
        if is_lfs_pointer(&data) {
            return Ok(data);
        }
    }
    let id = hash_of_file(Hash::Sha256, &[], file)?;
    Ok(format!("{LFS_VERSION}oid sha256:{id}\nsize {size}\n").into())
}

fn hash_of_file(hash: Hash, header: &[u8], file: &Path) -> Result<ObjectId> {
    let mut writer = gix_hash::io::Write::new(io::sink(), hash);
    writer.hash.update(header);
    io::copy(&mut File::open(file)?, &mut writer)?;
    Ok(writer.hash.try_finalize()?)
}
