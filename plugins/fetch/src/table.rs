//! Markdown tables, and CSV as one.

use std::collections::BTreeMap;

use toolcrib_sdk::{Result, bail};

use crate::document::Text;

/// In rising order of preference: where both fit, a comma is the likelier to be part of a value.
const DELIMITERS: [u8; 4] = *b"|,;\t";

/// Keeps the text inside its cell.
pub fn cell(text: &str) -> String {
    text.trim()
        .replace("\r\n", "\n")
        .replace(['\n', '\r'], "<br>")
        .replace('|', "\\|")
}

/// A table whose first row is the header, from cells that went through [`cell`].
pub fn markdown(rows: &[Vec<String>]) -> String {
    let width = rows.iter().map(Vec::len).max().unwrap_or(0);
    let mut text = String::new();
    for (index, row) in rows.iter().enumerate() {
        text += &format!("| {} |", row.join(" | "));
        // Only the header must be as wide as the table.
        if index == 0 {
            text += &format!(
                "{}\n|{}",
                "  |".repeat(width - row.len().max(1).min(width)),
                " --- |".repeat(width)
            );
        }
        text.push('\n');
    }
    text.pop();
    text
}

/// A sheet as people lay it out: perhaps a title in rows of one cell, then a table with gaps.
pub fn sheet(mut rows: Vec<Vec<String>>) -> String {
    let filled = |row: &[String]| row.iter().filter(|cell| !cell.is_empty()).count();
    rows.retain(|row| filled(row) > 0);
    for row in &mut rows {
        while row.pop_if(|cell| cell.is_empty()).is_some() {}
    }
    let is_title = |row: &&Vec<String>| row.len() == 1;
    let titles = Some(rows.iter().take_while(is_title).count()).filter(|count| *count < rows.len());
    let (titles, table) = rows.split_at(titles.unwrap_or(0));
    titles
        .iter()
        .map(|row| format!("{}\n\n", row[0]))
        .collect::<String>()
        + &markdown(table)
}

/// Keeps only the rows that make `enough` characters, so that a large file fits in memory.
pub fn from_csv(text: &str, enough: usize) -> Result<Text> {
    // Excel writes and obeys a first line such as `sep=;`.
    let (delimiter, text) = match text.as_bytes() {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => (*delimiter, &text[5..]),
        _ => (
            DELIMITERS
                .into_iter()
                .max_by_key(|it| fit(text, *it))
                .filter(|it| fit(text, *it) > 0)
                .unwrap_or(b','),
            text,
        ),
    };
    let (mut rows, mut last_start) = (Vec::new(), None);
    let (mut characters, mut width_of_rest) = (0, None);
    for record in records(text, delimiter) {
        let record = record?;
        let spans_lines = record
            .iter()
            .next_back()
            .is_some_and(|field| field.contains('\n'));
        last_start = record.position().filter(|_| spans_lines).cloned();
        if characters > enough {
            let filled = record
                .iter()
                .zip(1..)
                .filter(|(field, _)| !field.trim().is_empty());
            width_of_rest = width_of_rest.max(filled.map(|(_, column)| column).last());
            continue;
        }
        let row: Vec<_> = record.iter().map(cell).collect();
        characters += row.iter().map(|cell| cell.chars().count()).sum::<usize>();
        rows.push(row);
    }
    if let Some(start) =
        last_start.filter(|start| text[start.byte() as usize..].matches('"').count() % 2 == 1)
    {
        bail!(
            "the CSV row at line {} opens a quote that never closes",
            start.line()
        );
    }
    // This row lies past the page. It keeps the header as wide, and so every index the same, on all pages.
    rows.extend(width_of_rest.map(|width| vec!["…".to_owned(); width]));
    Ok(Text {
        is_whole: width_of_rest.is_none(),
        ..sheet(rows).into()
    })
}

fn records(text: &str, delimiter: u8) -> impl Iterator<Item = csv::Result<csv::StringRecord>> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(delimiter)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes())
        .into_records()
}

/// How many of the first rows this delimiter splits into the same number of cells. It must split
/// most rows, or it is only a character that some values hold.
fn fit(text: &str, delimiter: u8) -> usize {
    let mut rows_by_width = BTreeMap::<usize, usize>::new();
    for record in records(text, delimiter).take(200).flatten() {
        *rows_by_width.entry(record.len()).or_default() += 1;
    }
    let unsplit = rows_by_width.remove(&1).unwrap_or(0);
    let split: usize = rows_by_width.values().sum();
    rows_by_width
        .into_values()
        .max()
        .filter(|_| 2 * split >= unsplit)
        .unwrap_or(0)
}
