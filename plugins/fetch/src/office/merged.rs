//! Merged cells. Markdown has none, and a row must be right when read alone, so they are repeated.

use anydoc::model::{Block, CellSlot, Table, TableKind};
use toolcrib_sdk::{Result, bail};

const MAX_COPIED_BYTES: usize = 32 << 20;

/// Counts the bytes, since a small file can merge a long text over a million cells.
#[derive(Default)]
pub struct Copies(usize);

impl Copies {
    pub fn of(&mut self, text: &str) -> Result<String> {
        self.0 += text.len() + size_of::<String>();
        if self.0 > MAX_COPIED_BYTES {
            bail!("merged cells repeat more than {MAX_COPIED_BYTES} bytes of text");
        }
        Ok(text.into())
    }
}

/// Fills in the rows below the first, which anydoc leaves blank. It cannot render a changed model,
/// so this changes the Markdown that it made of these blocks.
pub fn repeat(markdown: &str, blocks: &[Block]) -> Result<String> {
    let tables: Vec<_> = blocks.iter().filter_map(rendered_table).collect();
    let mut paragraphs: Vec<_> = markdown.split("\n\n").map(String::from).collect();
    let is_table = |text: &&mut String| {
        text.starts_with("| ")
            && text
                .lines()
                .nth(1)
                .is_some_and(|it| it.starts_with("| --- |"))
    };
    let texts: Vec<_> = paragraphs.iter_mut().filter(is_table).collect();
    // Otherwise a code block holds something like a table, and the two lists do not pair up.
    if texts.len() == tables.len() {
        let mut copies = Copies::default();
        for (text, table) in texts.into_iter().zip(tables) {
            *text = filled(text, table, &mut copies)?;
        }
    }
    Ok(paragraphs.join("\n\n"))
}

fn rendered_table(block: &Block) -> Option<&Table> {
    let Block::Table(table) = block else {
        return None;
    };
    let is_shown = |slot: &CellSlot| !matches!(slot, CellSlot::Origin(cell) if cell.is_empty());
    let is_unwrapped = table.kind == TableKind::Layout && table.is_single_cell();
    (!is_unwrapped && table.grid.iter().flatten().any(is_shown)).then_some(table)
}

fn filled(markdown: &str, table: &Table, copies: &mut Copies) -> Result<String> {
    let mut lines: Vec<Vec<String>> = (markdown.lines())
        .map(|line| line.strip_prefix("| ").unwrap_or(line))
        .map(|line| line.strip_suffix(" |").unwrap_or(line))
        .map(|line| line.split(" | ").map(String::from).collect())
        .collect();
    // The second line is the rule. A table without a header gets an empty one.
    let line = |row: usize| match (table.header_rows, row) {
        (0, _) => row + 2,
        (_, 0) => 0,
        _ => row + 1,
    };
    for (row, slots) in table.grid.iter().enumerate() {
        for (column, slot) in slots.iter().enumerate() {
            if let CellSlot::Covered {
                origin_row,
                origin_col,
            } = *slot
                && origin_col == column
                && let Some(text) = lines.get(line(origin_row)).and_then(|it| it.get(column))
                && let text = copies.of(text)?
                && let Some(cell) = lines.get_mut(line(row)).and_then(|it| it.get_mut(column))
            {
                *cell = text;
            }
        }
    }
    let lines = lines
        .iter()
        .map(|cells| format!("| {} |", cells.join(" | ")));
    Ok(lines.collect::<Vec<_>>().join("\n"))
}
