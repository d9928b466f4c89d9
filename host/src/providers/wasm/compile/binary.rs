//! A plugin's bytes, and what can be told from them without compiling.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::path::Path;

use anyhow::{Context, bail, ensure};
use bytesize::ByteSize;
use wasi_preview1_component_adapter_provider as adapters;
use wasmparser::{Parser, Payload};

use super::Transient;
use crate::home::{disk, system};

pub struct Binary {
    pub bytes: Vec<u8>,
    /// SHA-256, in lower-case hex.
    pub digest: String,
}

impl Binary {
    pub fn read(path: &Path, most: u64) -> anyhow::Result<Self> {
        Self::read_from(&Self::open(path)?, most)
    }

    pub fn open(path: &Path) -> anyhow::Result<File> {
        let facts = std::fs::metadata(path).map_err(unreadable)?;
        // Opening a FIFO would block for good.
        ensure!(facts.is_file(), "it is not a regular file");
        File::open(path).map_err(unreadable)
    }

    pub fn read_from(mut file: &File, most: u64) -> anyhow::Result<Self> {
        let facts = file.metadata().map_err(unreadable)?;
        let mut bytes = Vec::new();
        if facts.len() <= most {
            let room = bytes.try_reserve(facts.len() as usize);
            room.map_err(|error| unreadable(error.into()))?;
            file.rewind().map_err(unreadable)?;
            file.take(most.saturating_add(1))
                .read_to_end(&mut bytes)
                .map_err(unreadable)?;
        }
        ensure!(
            facts.len().max(bytes.len() as u64) <= most,
            "it is larger than the limit of {}\nhint: raise `plugin_size` under [server] in the config",
            ByteSize(most),
        );
        Ok(Self {
            digest: disk::digest(&bytes),
            bytes,
        })
    }

    /// Catches the usual accidents, such as a file that is still being written.
    pub(super) fn check_whole(&self) -> anyhow::Result<()> {
        ensure!(!self.bytes.is_empty(), "it is empty");
        ensure!(
            self.bytes.starts_with(b"\0asm"),
            "it is not a WebAssembly file"
        );
        for payload in Parser::new(0).parse_all(&self.bytes) {
            payload.context("it is truncated or damaged")?;
        }
        Ok(())
    }

    /// The bytes as a component. A preview 1 command gets the official adapter.
    pub(super) fn component(&self) -> anyhow::Result<Cow<'_, [u8]>> {
        if Parser::is_component(&self.bytes) {
            return Ok(Cow::Borrowed(&self.bytes));
        }
        let mut is_command = false;
        for payload in Parser::new(0).parse_all(&self.bytes) {
            match payload? {
                Payload::ExportSection(exports) => {
                    is_command = exports
                        .into_iter()
                        .flatten()
                        .any(|item| item.name == "_start");
                }
                Payload::ImportSection(imports) => {
                    for import in imports.into_imports() {
                        let wasmparser::Import { module, name, .. } = import?;
                        if module != adapters::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME {
                            bail!("it imports `{module}::{name}`, which toolcrib does not offer");
                        }
                    }
                }
                _ => {}
            }
        }
        ensure!(
            is_command,
            "it is a core module with no `_start`, so neither a component nor a WASI command\n\
             hint: build it for wasm32-wasip2"
        );
        let adapted = wit_component::ComponentEncoder::default()
            .module(&super::go::make_room_for_adapter(&self.bytes)?)
            .and_then(|encoder| {
                let name = adapters::WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME;
                encoder
                    .adapter(name, adapters::WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)?
                    .encode()
            });
        Ok(Cow::Owned(
            adapted.context("cannot adapt it from WASI preview 1")?,
        ))
    }
}

fn unreadable(error: io::Error) -> anyhow::Error {
    let kind = error.kind();
    let error = anyhow::Error::from(error).context("cannot read it");
    match kind {
        // Mending these changes the file's stamp, so it is read again then.
        ErrorKind::NotFound | ErrorKind::PermissionDenied => error,
        ErrorKind::OutOfMemory => {
            let hint = system::address_space_hint();
            Transient::error(error, hint.as_deref().unwrap_or("free some memory"))
        }
        _ => Transient::error(error, "check the disk that holds it"),
    }
}

/// The parts of a component that matter before and beside compiling.
#[derive(Default)]
pub struct Outline<'a> {
    pub imports: Vec<String>,
    pub package_docs: Option<&'a [u8]>,
    pub largest_code_section: &'a [u8],
}

impl<'a> Outline<'a> {
    pub fn of(component: &'a [u8]) -> anyhow::Result<Self> {
        let mut outline = Self::default();
        let mut depth = 0;
        let mut names = Vec::new();
        for payload in Parser::new(0).parse_all(component) {
            match payload? {
                Payload::Version { .. } => depth += 1,
                Payload::End(_) => depth -= 1,
                Payload::ComponentImportSection(imports) if depth == 1 => {
                    for import in imports {
                        outline.imports.push(import?.name.name.to_owned());
                    }
                }
                Payload::ComponentExportSection(exports) if depth == 1 => {
                    names.extend(
                        exports
                            .into_iter()
                            .flatten()
                            .map(|item| item.name.name.to_owned()),
                    );
                }
                Payload::CustomSection(section) if section.name() == "package-docs" => {
                    outline.package_docs = Some(section.data());
                }
                Payload::CodeSectionStart {
                    unchecked_range: range,
                    ..
                } if let Some(code) = component.get(range.start as usize..range.end as usize)
                    && code.len() > outline.largest_code_section.len() =>
                {
                    outline.largest_code_section = code;
                }
                _ => {}
            }
        }
        for name in outline.imports.iter().chain(&names) {
            if name.starts_with("wasi:") && name.contains("@0.3.") {
                bail!("it uses `{name}`, from WASI 0.3; toolcrib serves WASI 0.2");
            }
            if name.starts_with("toolcrib:plugin/") && !name.contains("@0.1.") {
                bail!("it uses `{name}`; this toolcrib serves toolcrib:plugin@0.1");
            }
        }
        Ok(outline)
    }
}
