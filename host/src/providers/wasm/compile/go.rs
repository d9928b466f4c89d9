//! Lets a Go command share its memory with the preview 1 adapter.
//!
//! The adapter takes its stack and state from the module's `cabi_realloc`, or else by growing the
//! memory. Go exports no allocator, and its heap runs over all that lies above its data, whoever
//! grew it. So the recorded end of the data moves up, and a new `cabi_realloc` hands out the gap.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::bail;
use wasmparser::{BinaryReader, DataKind, Operator, Parser, Payload, TypeRef};

const PAGE: u32 = 1 << 16;
/// One page for the adapter's stack, one for its state.
const GAP: u32 = 2 * PAGE;
/// How far past the data Go's linker sizes the memory.
const FIRST_HEAP: u64 = 1 << 20;
const ALLOCATOR: &str = "cabi_realloc";
/// Types, functions, globals, exports and code.
const EXTENDED_SECTIONS: [u8; 5] = [1, 3, 6, 7, 10];

/// In Go's `moduledata`, this many ascending addresses run from `noptrdata` to `end`.
const BOUNDS: usize = 11;

#[derive(Default)]
struct Survey {
    is_go: bool,
    has_allocator: bool,
    types: u32,
    functions: u32,
    globals: u32,
    /// Its first size, in bytes.
    memory: u64,
    /// Each place in the file that looks like `moduledata.end`, with its value.
    data_ends: Vec<(usize, u32)>,
    sections: Vec<(u8, Range<usize>)>,
}

/// Any module but one from the Go compiler is returned as it is.
pub(super) fn make_room_for_adapter(module: &[u8]) -> anyhow::Result<Cow<'_, [u8]>> {
    let survey = survey(module)?;
    if !survey.is_go || survey.has_allocator {
        return Ok(Cow::Borrowed(module));
    }
    let has_section = |id: &u8| survey.sections.iter().any(|(found, _)| found == id);
    let is_complete = EXTENDED_SECTIONS.iter().all(has_section);
    // Unpatched, the program's heap and the adapter would overwrite each other.
    let (&[(place, end)], true) = (&*survey.data_ends, is_complete) else {
        bail!(
            "it is a Go program whose memory layout toolcrib does not know, so it would corrupt its heap\n\
             hint: serve the file as `go build` wrote it; if it is that, look for a newer toolcrib"
        );
    };
    let mut patched = module.to_vec();
    patched[place..place + 4].copy_from_slice(&(end + GAP).to_le_bytes());

    let gap = end.next_multiple_of(PAGE);
    let mut out = module[..8].to_vec();
    for (id, range) in &survey.sections {
        let mut contents = Cow::Borrowed(&patched[range.clone()]);
        if let Some(item) = addition(*id, &survey, gap) {
            let mut reader = BinaryReader::new(&contents, 0);
            let count = reader.read_var_u32()?.saturating_add(1);
            let items = &contents[reader.current_position()..];
            contents = [&leb(count), items, &item].concat().into();
        }
        out.push(*id);
        out.extend(leb(u32::try_from(contents.len())?));
        out.extend_from_slice(&contents);
    }
    Ok(Cow::Owned(out))
}

/// The entry that the allocator adds to the end of a section.
fn addition(section: u8, survey: &Survey, gap: u32) -> Option<Vec<u8>> {
    const I32: u8 = 0x7f;
    const END: u8 = 0x0b;
    let constant = |value| [&[0x41][..], &leb(value)].concat();
    let next = |opcode: u8| [&[opcode][..], &leb(survey.globals)].concat();
    let parts: Vec<Vec<u8>> = match section {
        // (func (param i32 i32 i32 i32) (result i32))
        1 => vec![vec![0x60, 4, I32, I32, I32, I32, 1, I32]],
        3 => vec![leb(survey.types).into()],
        // (global $next (mut i32) (i32.const gap))
        6 => vec![vec![I32, 1], constant(gap), vec![END]],
        7 => vec![
            leb(ALLOCATOR.len() as u32).into(),
            ALLOCATOR.into(),
            vec![0],
            leb(survey.functions).into(),
        ],
        10 => {
            let (get, set) = (next(0x23), next(0x24));
            let body = [
                &[0][..], // no locals
                &get,     // the result
                &get,
                &[0x20, 3, 0x6a], // plus the size
                &set,
                &get,
                &constant(gap + GAP),
                &[0x4b, 0x04, 0x40, 0x00, END], // past the gap: trap
                &[END],
            ]
            .concat();
            vec![leb(body.len() as u32).into(), body]
        }
        _ => return None,
    };
    Some(parts.concat())
}

/// LEB128 at its full width, where signed and unsigned agree below 2^31.
fn leb(value: u32) -> [u8; 5] {
    std::array::from_fn(|index| {
        let more = if index < 4 { 0x80 } else { 0 };
        (value >> (7 * index)) as u8 & 0x7f | more
    })
}

fn survey(module: &[u8]) -> anyhow::Result<Survey> {
    let mut survey = Survey::default();
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        if let Some((id, range)) = payload.as_section() {
            survey
                .sections
                .push((id, range.start as usize..range.end as usize));
        }
        match payload {
            Payload::CustomSection(section) if section.name() == "producers" => {
                survey.is_go |= memchr::memmem::find(section.data(), b"Go cmd/compile").is_some();
            }
            Payload::CustomSection(section) if section.name() == "go:buildid" => {
                survey.is_go = true
            }
            Payload::TypeSection(groups) => {
                for group in groups {
                    survey.types += group?.types().len() as u32;
                }
            }
            Payload::GlobalSection(globals) => {
                survey.globals = survey.globals.saturating_add(globals.count());
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    survey.memory = memory?.initial.saturating_mul(PAGE.into());
                }
            }
            Payload::FunctionSection(functions) => {
                survey.functions = survey.functions.saturating_add(functions.count());
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    match import?.ty {
                        TypeRef::Func(_) => survey.functions += 1,
                        TypeRef::Global(_) => survey.globals += 1,
                        _ => {}
                    }
                }
            }
            Payload::ExportSection(exports) => {
                let mut exports = exports.into_iter().flatten();
                survey.has_allocator = exports.any(|export| export.name == ALLOCATOR);
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    survey.data_ends.extend(data_end(&segment?, survey.memory));
                }
            }
            _ => {}
        }
    }
    Ok(survey)
}

fn data_end(segment: &wasmparser::Data<'_>, memory: u64) -> Option<(usize, u32)> {
    let DataKind::Active { offset_expr, .. } = &segment.kind else {
        return None;
    };
    let Ok(Operator::I32Const { value }) = offset_expr.get_operators_reader().read() else {
        return None;
    };
    let padding = (value.cast_unsigned().wrapping_neg() % 8) as usize;
    let (words, _) = segment.data.get(padding..)?.as_chunks::<8>();
    words.windows(BOUNDS + 1).enumerate().find_map(|(at, run)| {
        let word = |index: usize| u64::from_le_bytes(run[index]);
        let (start, end) = (word(0), word(BOUNDS - 1));
        // After `end` comes an address below all the data.
        let is_found = end < memory.min(1 << 30)
            && (u64::from(GAP)..=FIRST_HEAP).contains(&(memory - end))
            && (0..BOUNDS).map(word).is_sorted()
            && (1..start).contains(&word(BOUNDS));
        let data = segment.range.end as usize - segment.data.len();
        is_found.then_some((data + padding + 8 * (at + BOUNDS - 1), end as u32))
    })
}
