//! The reader of `.wasm` files, and the patch for Go commands.

#![no_main]

#[allow(dead_code)]
#[path = "../../host/src/providers/wasm/compile/binary.rs"]
mod binary;
#[path = "../../host/src/providers/wasm/compile/go.rs"]
mod go;
#[allow(dead_code)]
#[path = "../../host/src/providers/wasm/compile/transient.rs"]
mod transient;

/// Only `Binary::read` uses these, and the bytes here come from no file.
mod home {
    pub mod disk {
        pub fn digest(_: &[u8]) -> String {
            unreachable!()
        }
    }

    pub mod system {
        pub fn address_space_hint() -> Option<String> {
            unreachable!()
        }

        pub fn shortage_hint(_: &str) -> Option<String> {
            unreachable!()
        }
    }
}

use binary::{Binary, Outline};
use libfuzzer_sys::fuzz_target;
use toolcrib_fuzz::{Result, Unstructured, bytes, damage, rarely, some, word};
use transient::Transient;
use wasmparser::types::EntityType;
use wasmparser::{Parser, Payload, ValType, Validator};

const PAGE: u64 = 1 << 16;

fuzz_target!(|data: &[u8]| {
    let u = &mut Unstructured::new(data);
    _ = u.choose(&[command, component]).and_then(|check| check(u));
});

fn leb(value: usize) -> Vec<u8> {
    match value {
        ..0x40 => vec![value as u8],
        _ => [vec![value as u8 | 0x80], leb(value >> 7)].concat(),
    }
}

fn sized(content: impl AsRef<[u8]>) -> Vec<u8> {
    [&leb(content.as_ref().len())[..], content.as_ref()].concat()
}

fn section(id: u8, items: &[Vec<u8>]) -> Vec<u8> {
    match items {
        [] => Vec::new(),
        _ => [vec![id], sized([leb(items.len()), items.concat()].concat())].concat(),
    }
}

fn custom(name: &str, data: &[u8]) -> Vec<u8> {
    [vec![0], sized([&sized(name)[..], data].concat())].concat()
}

/// A valid module that may look like Go's, and the length of its code section.
fn module(u: &mut Unstructured<'_>) -> Result<(Vec<u8>, usize)> {
    let pages = u.int_in_range(2..=40_u64)?;
    let mut types = vec![vec![0x60, 0, 0]];
    let function_or_group = [
        vec![0x60, 1, 0x7f, 0],
        vec![0x4e, 2, 0x60, 0, 0, 0x60, 0, 0],
    ];
    types.extend(some(u, 2, |u| u.choose(&function_or_group).cloned())?);
    let imports = some(u, 2, |u| {
        let kind = *u.choose(&[&[0, 0][..], &[3, 0x7f, 0]])?;
        Ok([sized("wasi_snapshot_preview1"), sized("a"), kind.to_vec()].concat())
    })?;
    let bodies = (0..u.int_in_range(1..=3)?)
        .map(|_| {
            Ok(sized(
                [vec![0_u8], vec![1; u.int_in_range(0..=200)?], vec![0x0b]].concat(),
            ))
        })
        .collect::<Result<Vec<_>>>()?;
    let globals = some(u, 2, |_| Ok(vec![0x7e, 1, 0x42, 0, 0x0b]))?;
    let start = word(u, "_start _start _start cabi_realloc main")?;
    let exports = [
        [sized(start), vec![0, 0]].concat(),
        [sized("memory"), vec![2, 0]].concat(),
    ];
    let segments = some(u, 2, |u| {
        let (address, end) = (
            u.int_in_range(0..=15)?,
            pages * PAGE - u.int_in_range(1..=PAGE * 2)?,
        );
        let bounds = (0..11)
            .rev()
            .map(|step| end.saturating_sub(step * 8))
            .chain([1]);
        let data = [
            bytes(u, 16)?,
            bounds.flat_map(u64::to_le_bytes).collect(),
            bytes(u, 4)?,
        ];
        Ok([vec![0, 0x41, address, 0x0b], sized(data.concat())].concat())
    })?;
    let mark = word(u, "go:buildid producers other")?;
    let parts = [
        b"\0asm\x01\0\0\0".to_vec(),
        custom(mark, b"Go cmd/compile"),
        section(1, &types),
        section(2, &imports),
        section(3, &vec![vec![0]; bodies.len()]),
        section(5, &[vec![0, pages as u8]]),
        section(6, &globals),
        section(7, &exports),
        section(10, &bodies),
        section(11, &segments),
    ];
    Validator::new().validate_all(&parts.concat()).unwrap();
    Ok((parts.concat(), 1 + bodies.concat().len()))
}

fn command(u: &mut Unstructured<'_>) -> Result<()> {
    let (mut bytes, _) = module(u)?;
    damage(u, &mut bytes)?;
    let digest = String::new();
    let binary = Binary { bytes, digest };
    let is_whole = binary.check_whole().is_ok();
    let is_valid = Validator::new().validate_all(&binary.bytes).is_ok();
    assert!(is_whole || !is_valid);
    if !is_whole || Parser::is_component(&binary.bytes) {
        return Ok(());
    }
    if let Ok(patched) = go::make_room_for_adapter(&binary.bytes)
        && is_valid
        && *patched != binary.bytes
    {
        check_patch(&binary.bytes, &patched);
    }
    // Adapting takes a thousand times as long as the rest.
    if u.arbitrary::<[u8; 2]>()? == [1, 1]
        && let Ok(adapted) = binary.component()
    {
        Outline::of(&adapted).unwrap();
    }
    Ok(())
}

/// The module stays valid, gains an allocator, and its data differs in one address.
fn check_patch(before: &[u8], after: &[u8]) {
    let types = Validator::new().validate_all(after).unwrap();
    let types = types.as_ref();
    let mut exports = types.core_exports().unwrap();
    let Some((_, EntityType::Func(allocator))) = exports.find(|(name, _)| *name == "cabi_realloc")
    else {
        panic!("no allocator");
    };
    let allocator = types[allocator].unwrap_func();
    assert_eq!(allocator.params(), [ValType::I32; 4]);
    assert_eq!(allocator.results(), [ValType::I32]);

    let data = |module: &[u8]| {
        let mut payloads = Parser::new(0).parse_all(module);
        let range = payloads.find_map(|payload| match payload.unwrap() {
            Payload::DataSection(section) => Some(section.range()),
            _ => None,
        });
        range.map(|range| module[range.start as usize..range.end as usize].to_vec())
    };
    let (before, after) = (data(before).unwrap(), data(after).unwrap());
    // Adding whole pages leaves an address's two lowest bytes as they are.
    let at = (0_usize..).find(|&at| before[at] != after[at]).unwrap() - 2;
    let address = |data: &[u8]| u64::from_le_bytes(*data[at..].first_chunk().unwrap());
    assert_eq!(address(&after), address(&before) + 2 * PAGE);
    assert_eq!(before[at + 8..], after[at + 8..]);
    // The adapter uses the gap before the program has grown its memory.
    assert!(address(&after).next_multiple_of(PAGE) <= types.memory_at(0).initial * PAGE);
}

/// A component with modules and components inside. Gives its own imports and its largest code.
fn nest(u: &mut Unstructured<'_>, depth: u8) -> Result<(Vec<u8>, Vec<String>, usize)> {
    let (mut file, mut imports, mut largest) = (b"\0asm\x0d\0\x01\0".to_vec(), Vec::new(), 0);
    for _ in 0..u.int_in_range(0..=4)? {
        match u.int_in_range(0..=3)? {
            0 => {
                let names = "a wasi:cli/exit@0.2.0 wasi:cli/exit@0.3.0 \
                    toolcrib:plugin/host@0.1.0 toolcrib:plugin/host@0.2.0";
                let name = word(u, names)?;
                file.extend(section(10, &[[vec![0], sized(name), vec![5, 0]].concat()]));
                imports.push(name.to_owned());
            }
            1 => file.extend(custom(word(u, "package-docs other")?, &bytes(u, 8)?)),
            2 if depth > 0 => {
                let (inner, _, code) = nest(u, depth - 1)?;
                file.extend([vec![4], sized(inner)].concat());
                largest = code.max(largest);
            }
            _ => {
                let (inner, code) = module(u)?;
                file.extend([vec![1], sized(inner)].concat());
                largest = code.max(largest);
            }
        }
    }
    Ok((file, imports, largest))
}

fn component(u: &mut Unstructured<'_>) -> Result<()> {
    let (mut bytes, imports, largest_code) = nest(u, 2)?;
    let is_whole = |bytes: &[u8]| {
        let (bytes, digest) = (bytes.to_vec(), String::new());
        Binary { bytes, digest }.check_whole().is_ok()
    };
    assert!(is_whole(&bytes));
    let is_foreign = |name: &String| name.contains("exit@0.3") || name.contains("host@0.2");
    match Outline::of(&bytes) {
        Ok(outline) => {
            assert!(!imports.iter().any(is_foreign));
            assert_eq!(outline.imports, imports);
            assert_eq!(outline.largest_code_section.len(), largest_code);
        }
        Err(_) => assert!(imports.iter().any(is_foreign)),
    }
    if rarely(u, 2)? {
        // A file that is still being written must not pass for a whole one.
        let (last, start) = ([vec![4], sized(nest(u, 1)?.0)].concat(), bytes.len());
        bytes.extend(&last[..u.int_in_range(1..=last.len() - 1)?]);
        assert!(!is_whole(&bytes), "cut in the section at {start}");
    }
    damage(u, &mut bytes)?;
    if is_whole(&bytes) {
        _ = Outline::of(&bytes);
    }
    Ok(())
}
