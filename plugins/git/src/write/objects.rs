//! Stores loose objects.

use std::io::{self, Read, Write};

use flate2::Compression;
use flate2::write::ZlibEncoder;
use gix_hash::ObjectId;
use gix_object::Kind;
use toolcrib_sdk::Result;

use super::files::{Temporary, changed_meanwhile};
use crate::repository::Repository;

pub fn store(repository: &Repository, kind: Kind, data: &[u8]) -> Result<ObjectId> {
    let id = gix_object::compute_hash(repository.store.hash, kind, data)?;
    store_as(repository, id, kind, data.len() as u64, data)?;
    Ok(id)
}

/// Fails unless the contents have this id.
pub fn store_as(
    repository: &Repository,
    id: ObjectId,
    kind: Kind,
    size: u64,
    mut contents: impl Read,
) -> Result<()> {
    if repository.store.contains(id)? {
        return Ok(());
    }
    let (temporary, file) = Temporary::create(repository)?;
    // The fastest level is git's own for loose objects.
    let mut writer =
        gix_hash::io::Write::new(ZlibEncoder::new(file, Compression::fast()), id.kind());
    writer.write_all(&gix_object::encode::loose_header(kind, size))?;
    io::copy(&mut contents, &mut writer)?;
    writer.inner.finish()?;
    if writer.hash.try_finalize()? != id {
        return Err(changed_meanwhile("the file"));
    }
    let name = id.to_string();
    temporary.move_to(&(repository.common_dir).join(format!(
        "objects/{}/{}",
        &name[..2],
        &name[2..]
    )))
}
