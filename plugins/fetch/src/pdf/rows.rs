//! Checking the PDF reader's Markdown against the lines of the page.
//!
//! The reader takes a row with few cells for the wrapped text of the row above, and the rows of a
//! table that it missed for one paragraph. Both give values to the wrong row.

use std::collections::HashSet;

use pdf_inspector::TextItem;

/// What the reader puts around a cell's words.
const MARKUP: [&str; 7] = ["<sup>", "</sup>", "<sub>", "</sub>", "<u>", "</u>", "*"];
/// So many words beside a table are the page's other column of text.
const PROSE_WORDS: usize = 5;

/// The pieces of text at one height, from left to right.
type Line<'a> = Vec<&'a TextItem>;
/// Where each column was last seen, for a word that two cells of a row start with.
type Centres = Vec<Option<f32>>;

/// With joined rows parted. None if a table has a row that is not on the page.
pub fn parted(markdown: &str, items: &[TextItem]) -> Option<String> {
    let lines = lines(items);
    let breaks = breaks(&lines);
    let (mut result, mut next, mut centres) = (Vec::new(), 0, Centres::new());
    for text in markdown.lines() {
        match text.strip_prefix('|').and_then(|row| row.strip_suffix('|')) {
            None if !text.starts_with('#') => result.push(with_breaks(text, &breaks)),
            Some(row) if row.contains(|c| !matches!(c, '-' | '|')) => {
                let cells: Vec<_> = row.split('|').collect();
                centres.resize(cells.len(), None);
                let (start, (parts, seen)) = ((next..lines.len()).chain(0..next))
                    .find_map(|start| Some((start, trace(&cells, &lines[start..], &centres)?)))?;
                (next, centres) = (start + parts.len(), seen);
                result.extend(rows(parts).iter().map(|row| format!("|{}|", row.join("|"))));
            }
            _ => result.push(text.to_owned()),
        }
    }
    // A header that was parted has the rule after its first row.
    let is_rule = |line: &String| line.starts_with("|---|");
    for table in result.chunk_by_mut(|a, b| a.starts_with('|') && b.starts_with('|')) {
        if let Some(rule @ 2..) = table.iter().position(is_rule) {
            table[1..=rule].rotate_right(1);
        }
    }
    Some(result.join("\n"))
}

fn lines(items: &[TextItem]) -> Vec<Line<'_>> {
    let mut items: Vec<&TextItem> = items
        .iter()
        .filter(|it| !it.text.trim().is_empty())
        .collect();
    items.sort_by(|a, b| b.line_y().total_cmp(&a.line_y()));
    let is_level =
        |a: &&TextItem, b: &&TextItem| a.line_y() - b.line_y() < a.font_size.max(b.font_size) / 4.0;
    let mut lines: Vec<Line> = items.chunk_by(is_level).map(<[_]>::to_vec).collect();
    for line in &mut lines {
        line.sort_by(|a, b| a.x.total_cmp(&b.x));
    }
    lines
}

/// The last word of each line with the two words that follow it.
fn breaks<'a>(lines: &[Line<'a>]) -> HashSet<[&'a str; 3]> {
    let (mut words, mut starts) = (Vec::<&str>::new(), Vec::new());
    for line in lines {
        starts.push(words.len());
        words.extend(line.iter().flat_map(|&item| item.text.split_whitespace()));
    }
    let word = |index: usize| words.get(index).copied().unwrap_or("");
    let starts = starts.into_iter().skip(1);
    // The second form is for a paragraph that ends with a line of one word.
    (starts.flat_map(|at| [word(at + 1), ""].map(|third| [word(at - 1), word(at), third])))
        .collect()
}

fn with_breaks(paragraph: &str, breaks: &HashSet<[&str; 3]>) -> String {
    let words: Vec<_> = paragraph.split(' ').collect();
    let bare = |index: usize| words.get(index).map_or("", |word| word.trim_matches('*'));
    let mut text = words[0].to_owned();
    for (at, word) in words.iter().enumerate().skip(1) {
        let is_break = breaks.contains(&[bare(at - 1), bare(at), bare(at + 1)]);
        text.push(if is_break { '\n' } else { ' ' });
        text.push_str(word);
    }
    text
}

/// The rest of the cell, if it starts with this word.
fn after<'a>(mut cell: &'a str, word: &str) -> Option<&'a str> {
    while !cell.starts_with(word) {
        cell = MARKUP
            .iter()
            .find_map(|it| cell.strip_prefix(*it))?
            .trim_start();
    }
    cell = &cell[word.len()..];
    while let Some(rest) = MARKUP
        .iter()
        .filter(|it| it.starts_with("</"))
        .find_map(|it| cell.strip_prefix(*it))
    {
        cell = rest;
    }
    Some(cell.trim_start())
}

/// What each line gave to each cell, if the first of these lines make up exactly this row.
fn trace<'a>(
    cells: &[&'a str],
    lines: &[Line],
    centres: &Centres,
) -> Option<(Vec<Vec<&'a str>>, Centres)> {
    let (mut rest, mut centres) = (cells.to_vec(), centres.clone());
    let mut parts = Vec::new();
    for line in lines {
        let (before, mut column) = (rest.clone(), 0);
        for item in line {
            let centre = item.x + item.width / 2.0;
            let distance = |at: &usize| centres[*at].map_or(f32::MAX, |it| (it - centre).abs());
            let words = item.text.split_whitespace();
            let whole = |at: usize| {
                words
                    .clone()
                    .try_fold(rest[at], |cell, word| after(cell, word))
            };
            let nearest = (column..rest.len())
                .filter(|at| whole(*at).is_some())
                .min_by(|a, b| distance(a).total_cmp(&distance(b)));
            if let Some(at) = nearest {
                let left = whole(at)?;
                (column, rest[at], centres[at]) = (at, left, Some(centre));
            } else if let Some((at, left)) = across(&rest, column, &item.text) {
                (column, rest) = (at, left);
            } else if words.count() < PROSE_WORDS {
                return None;
            }
        }
        if parts.is_empty() && before == rest {
            return None;
        }
        let taken = before.iter().zip(&rest);
        let taken = taken.map(|(&before, rest)| before[..before.len() - rest.len()].trim());
        parts.push(taken.collect());
        if rest.iter().all(|cell| cell.trim_matches('*').is_empty()) {
            return Some((parts, centres));
        }
    }
    None
}

/// For one piece of text that the reader has shared among several cells.
fn across<'a>(cells: &[&'a str], mut column: usize, text: &str) -> Option<(usize, Vec<&'a str>)> {
    let mut rest = cells.to_vec();
    for word in text.split_whitespace() {
        let (at, left) = (column..rest.len()).find_map(|at| Some((at, after(rest[at], word)?)))?;
        (column, rest[at]) = (at, left);
    }
    Some((column, rest))
}

/// Wrapped text continues a cell. So a line starts a row if it fills a cell that is empty above it,
/// puts a figure under a figure, or starts every cell with a capital or a figure.
fn rows(lines: Vec<Vec<&str>>) -> Vec<Vec<String>> {
    let is_figure =
        |text: &str| text.contains(char::is_numeric) && !text.contains(char::is_lowercase);
    let mut rows: Vec<Vec<String>> = Vec::new();
    for line in lines {
        let filled = || {
            line.iter()
                .copied()
                .enumerate()
                .filter(|(_, text)| !text.is_empty())
        };
        let is_new =
            filled().count() > 1 && !filled().any(|(_, it)| it.starts_with(char::is_lowercase));
        let continues = |row: &&mut Vec<String>| {
            !is_new
                && !filled().any(|(at, text)| {
                    row[at].is_empty() || (is_figure(&row[at]) && is_figure(text))
                })
        };
        match rows.last_mut().filter(continues) {
            Some(row) => filled().for_each(|(at, text)| row[at] += &format!(" {text}")),
            None => rows.push(line.iter().map(|text| text.to_string()).collect()),
        }
    }
    rows
}
