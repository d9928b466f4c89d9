//! The objects of a repository, loose or packed.

mod blocks;
pub mod index;
pub mod pack;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::path::PathBuf;
use std::rc::Rc;

use flate2::Decompress;
use gix_hash::{Kind as Hash, ObjectId};
use gix_object::bstr::BString;
use gix_object::{Kind, TreeRefIter};
use toolcrib_sdk::{Error, Result, bail};

use self::blocks::{Blocks, Cache, FileId};
use self::pack::{Entry, Pack, damaged};
use crate::repository::read_text;

/// A diff holds two objects and their deltas, within the default limit on memory.
pub const LARGEST_OBJECT: u64 = 32 << 20;
const CACHED_BYTES: usize = 32 << 20;
/// Git makes no chain longer than 4095.
const LONGEST_DELTA_CHAIN: usize = 5000;
const MOST_ALTERNATES: usize = 16;

pub struct Object {
    pub kind: Kind,
    pub data: Vec<u8>,
}

/// A file, folder, symlink or submodule in a tree.
#[derive(Clone, Copy, PartialEq)]
pub struct Item {
    pub mode: u32,
    pub id: ObjectId,
}

impl Item {
    pub const FOLDER: u32 = 0o040_000;
    pub const FILE: u32 = 0o100_000;
    pub const SYMLINK: u32 = 0o120_000;
    pub const SUBMODULE: u32 = 0o160_000;

    pub fn folder(id: ObjectId) -> Self {
        let mode = Self::FOLDER;
        Self { mode, id }
    }

    pub fn kind(self) -> u32 {
        self.mode & 0o170_000
    }
}

pub struct Store {
    pub hash: Hash,
    folders: Vec<PathBuf>,
    packs: Vec<Pack>,
    blocks: Blocks,
    inflater: RefCell<Decompress>,
    /// Neighbouring versions share their delta bases.
    unpacked: RefCell<Cache<(FileId, u64), Rc<Object>>>,
}

impl Store {
    pub fn open(folder: PathBuf, hash: Hash) -> Result<Self> {
        let (mut folders, mut packs, mut blocks) = (vec![folder], Vec::new(), Blocks::new());
        for next in 0..MOST_ALTERNATES {
            let Some(folder) = folders.get(next).cloned() else {
                break;
            };
            let alternates = read_text(&folder.join("info/alternates"))?;
            let is_path = |line: &&str| !line.is_empty() && !line.starts_with('#');
            folders.extend(alternates.lines().filter(is_path).map(|it| folder.join(it)));
            for entry in fs::read_dir(folder.join("pack")).into_iter().flatten() {
                let path = entry?.path();
                if path.extension().is_some_and(|it| it == "idx")
                    && path.with_extension("pack").exists()
                {
                    let pack = Pack::open(&mut blocks, path.clone(), hash);
                    packs.push(pack.map_err(|error| Error::from(error).context(path.display()))?);
                }
            }
        }
        Ok(Self {
            hash,
            folders,
            packs,
            blocks,
            inflater: Decompress::new(true).into(),
            unpacked: Cache::new(CACHED_BYTES).into(),
        })
    }

    pub fn object(&self, id: ObjectId) -> Result<Rc<Object>> {
        let limit = LARGEST_OBJECT >> 20;
        let too_large = || {
            Error::new(format!(
                "object {id} is over {limit} MiB, too large to read"
            ))
        };
        self.unless_too_large(id)?.ok_or_else(too_large)
    }

    pub fn unless_too_large(&self, id: ObjectId) -> Result<Option<Rc<Object>>> {
        match self.read(id) {
            Ok(Some(object)) => Ok(Some(object)),
            Ok(None) => Err(Error::not_found(format!(
                "object {id} is not in this repository; a partial clone lacks some until git fetches them"
            ))),
            Err(error) if error.kind() == ErrorKind::FileTooLarge => Ok(None),
            Err(error) => bail!("cannot read object {id}: {error}"),
        }
    }

    pub fn contains(&self, id: ObjectId) -> io::Result<bool> {
        for pack in &self.packs {
            if pack.offset_of(&self.blocks, id)?.is_some() {
                return Ok(true);
            }
        }
        // A power cut can leave an empty file, which must be written again.
        let name = id.to_string();
        let file = |folder: &PathBuf| fs::metadata(folder.join(&name[..2]).join(&name[2..])).ok();
        Ok(self.folders.iter().filter_map(file).any(|it| it.len() > 0))
    }

    fn read(&self, id: ObjectId) -> io::Result<Option<Rc<Object>>> {
        for pack in &self.packs {
            if let Some(offset) = pack.offset_of(&self.blocks, id)? {
                return self.unpack(pack, offset).map(Some);
            }
        }
        let name = id.to_string();
        for folder in &self.folders {
            match File::open(folder.join(&name[..2]).join(&name[2..])) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => return read_loose(file?).map(|object| Some(object.into())),
            }
        }
        // Git knows the empty tree whether or not it is stored.
        let (kind, data) = (Kind::Tree, Vec::new());
        Ok(id.is_empty_tree().then(|| Object { kind, data }.into()))
    }

    fn unpack(&self, pack: &Pack, mut offset: u64) -> io::Result<Rc<Object>> {
        let (mut cache, mut inflater) = (self.unpacked.borrow_mut(), self.inflater.borrow_mut());
        let keep = |cache: &mut Cache<_, _>, offset, kind, data: Vec<u8>| {
            let size = data.len() + 128;
            let object = Rc::new(Object { kind, data });
            cache.insert((pack.data, offset), object.clone(), size);
            object
        };
        let mut deltas = Vec::new();
        let mut object = loop {
            if let Some(object) = cache.get((pack.data, offset)) {
                break object;
            }
            let (entry, bytes) = pack.entry(&self.blocks, offset, &mut inflater)?;
            let base = match entry {
                Entry::Whole(kind) => break keep(&mut cache, offset, kind, bytes),
                Entry::DeltaOnOffset(base) => Some(base).filter(|&base| base < offset),
                // Only these can point forwards, so a cycle, which would fill the memory, has one.
                Entry::DeltaOnId(base) => (pack.offset_of(&self.blocks, base)?)
                    .filter(|base| deltas.iter().all(|(seen, _)| seen != base)),
            };
            deltas.push((offset, bytes));
            let base = base.filter(|_| deltas.len() <= LONGEST_DELTA_CHAIN);
            offset = base.ok_or_else(|| damaged("a chain of deltas"))?;
        };
        while let Some((offset, delta)) = deltas.pop() {
            let data = pack::apply_delta(&object.data, &delta)?;
            object = keep(&mut cache, offset, object.kind, data);
        }
        Ok(object)
    }

    /// The objects whose ids begin with these hex digits, in lower case and at least two.
    pub fn starting_with(&self, prefix: &str) -> Result<BTreeSet<ObjectId>> {
        let width = self.hash.len_in_hex();
        let lowest = ObjectId::from_hex(format!("{prefix:0<width$}").as_bytes())?;
        let mut found = BTreeSet::new();
        for pack in &self.packs {
            let mut position = pack.seek(&self.blocks, lowest)?;
            while let Some(id) = pack.id_at(&self.blocks, position)?
                && id.to_string().starts_with(prefix)
            {
                found.insert(id);
                position += 1;
            }
        }
        let first = &prefix[..2];
        for folder in &self.folders {
            for entry in fs::read_dir(folder.join(first)).into_iter().flatten() {
                let name = format!("{first}{}", entry?.file_name().display());
                if name.starts_with(prefix) {
                    found.extend(ObjectId::from_hex(name.as_bytes()));
                }
            }
        }
        Ok(found)
    }

    pub fn entries(&self, tree: ObjectId) -> Result<Vec<(BString, Item)>> {
        let object = self.object(tree)?;
        TreeRefIter::from_bytes(&object.data, self.hash)
            .map(|entry| Ok(entry.map(|it| (it.filename.into(), item(&it)))?))
            .collect()
    }

    /// What lies at a path in a tree. An empty path is the tree itself.
    pub fn lookup(&self, tree: ObjectId, path: impl AsRef<[u8]>) -> Result<Option<Item>> {
        let mut at = Item::folder(tree);
        for name in path
            .as_ref()
            .split(|byte| *byte == b'/')
            .filter(|name| !name.is_empty())
        {
            if at.kind() != Item::FOLDER {
                return Ok(None);
            }
            let object = self.object(at.id)?;
            let mut entries = TreeRefIter::from_bytes(&object.data, self.hash);
            match entries.find(|entry| entry.as_ref().map_or(true, |it| it.filename == name)) {
                Some(entry) => at = item(&entry?),
                None => return Ok(None),
            }
        }
        Ok(Some(at))
    }
}

fn item(entry: &gix_object::tree::EntryRef<'_>) -> Item {
    Item {
        mode: u32::from(entry.mode.kind() as u16),
        id: entry.oid.into(),
    }
}

fn read_loose(file: File) -> io::Result<Object> {
    let mut reader = BufReader::new(flate2::read::ZlibDecoder::new(file));
    let mut header = Vec::new();
    (&mut reader).take(64).read_until(0, &mut header)?;
    let (kind, size, _) = gix_object::decode::loose_header(&header).map_err(|_| damaged("it"))?;
    let mut data = Vec::with_capacity(pack::within_limit(size)?);
    if reader.take(size + 1).read_to_end(&mut data)? as u64 != size {
        return Err(damaged("it"));
    }
    Ok(Object { kind, data })
}
