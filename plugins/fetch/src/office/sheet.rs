//! A sheet's cells as a table.

use std::collections::BTreeSet;

use anydoc::model::{Block, CellSlot, Table, inlines_to_plain_text};
use toolcrib_sdk::Result;

use super::merged::Copies;
use crate::document::one_line;
use crate::table;

/// Row and column.
type Position = (u32, u32);
/// Those that are not empty, as [`table::cell`] gives them.
pub type Cells = Vec<(Position, String)>;

pub struct Merge {
    pub first: Position,
    pub last: Position,
}

/// Without the empty rows and columns: one stray cell far away must not make a huge grid.
pub fn markdown(mut cells: Cells, merges: &[Merge]) -> Result<String> {
    cells.sort_unstable_by_key(|(position, _)| *position);
    let columns: BTreeSet<_> = cells.iter().map(|((_, column), _)| *column).collect();
    let columns = Vec::from_iter(columns);
    let (mut numbers, mut rows) = (Vec::new(), Vec::new());
    for cells in cells.chunk_by_mut(|a, b| a.0.0 == b.0.0) {
        numbers.push(cells[0].0.0);
        let mut row = Vec::with_capacity(cells.len());
        for ((_, column), text) in cells {
            row.resize(
                columns.partition_point(|other| other < column),
                String::new(),
            );
            row.push(std::mem::take(text));
        }
        rows.push(row);
    }
    drop(cells);

    let mut copies = Copies::default();
    for Merge { first, last } in merges {
        let (Ok(top), Ok(left)) = (
            numbers.binary_search(&first.0),
            columns.binary_search(&first.1),
        ) else {
            continue;
        };
        let Some(text) = rows[top].get(left).filter(|it| !it.is_empty()).cloned() else {
            continue;
        };
        let bottom = numbers.partition_point(|row| *row <= last.0);
        // A title or remark across the table is no value of each column.
        let is_alone = rows[top].len() == left + 1 && left == 0;
        let right = match is_alone {
            true => left + 1,
            false => columns.partition_point(|column| *column <= last.1),
        };
        for row in rows.iter_mut().take(bottom).skip(top) {
            row.resize(row.len().max(right), String::new());
            for cell in row.iter_mut().take(right).skip(left) {
                *cell = copies.of(&text)?;
            }
        }
    }
    Ok(table::sheet(rows))
}

/// A workbook that anydoc has read. It names the sheets if there are several.
pub fn workbook(blocks: &[Block]) -> Result<String> {
    let sections = blocks.iter().map(|block| match block {
        Block::Table(table) => from_grid(table),
        Block::Heading { .. } => Ok(format!("## {}", one_line(&plain(block)))),
        _ => Ok(plain(block)),
    });
    Ok(sections.collect::<Result<Vec<_>>>()?.join("\n\n"))
}

fn from_grid(table: &Table) -> Result<String> {
    let (mut cells, mut merges) = (Cells::new(), Vec::new());
    for (row, slots) in (0..).zip(&table.grid) {
        for (column, slot) in (0..).zip(slots) {
            let CellSlot::Origin(cell) = slot else {
                continue;
            };
            let text = table::cell(&lines(&cell.blocks));
            if !text.is_empty() {
                cells.push(((row, column), text));
            }
            if cell.row_span > 1 || cell.col_span > 1 {
                merges.push(Merge {
                    first: (row, column),
                    last: (row + cell.row_span - 1, column + cell.col_span - 1),
                });
            }
        }
    }
    markdown(cells, &merges)
}

fn lines(blocks: &[Block]) -> String {
    blocks.iter().map(plain).collect::<Vec<_>>().join("\n")
}

fn plain(block: &Block) -> String {
    match block {
        Block::Paragraph(content) | Block::Heading { content, .. } => {
            inlines_to_plain_text(content)
        }
        Block::CodeBlock { text, .. } | Block::Math(text) => text.clone(),
        Block::BlockQuote(blocks) => lines(blocks),
        Block::List(list) => (list.items.iter().map(|item| lines(&item.blocks) + "\n")).collect(),
        Block::Table(_) | Block::Rule => String::new(),
    }
}
