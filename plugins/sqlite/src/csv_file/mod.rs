//! Loads a CSV file into a table: one pass chooses the columns' types, and a second fills it.

mod column;
mod number;
mod records;

use std::collections::HashSet;
use std::path::Path;

use csv::StringRecord;
use rusqlite::Connection;
use rusqlite::config::DbConfig;
use toolcrib_sdk::{Result, bail};

use self::column::{Survey, Type};
use self::number::{Decimal, is_number};
use self::records::{Layout, excerpt};
use crate::files::{Stamp, is_database};
use crate::statements::quoted;

// Within these, a table loads under the default limits of memory, fuel and time.
const MOST_BYTES: u64 = 100_000_000;
const MOST_ROWS: usize = 2_000_000;
const MOST_CELLS: usize = 10_000_000;
/// SQLite's own limit.
const MOST_COLUMNS: usize = 2000;
const TOO_LARGE: &str =
    "Import it into a database with `.import --csv` in the sqlite3 command, and query that";
const MOST_NOTES: usize = 10;

#[derive(Clone, Copy)]
pub struct Options {
    pub has_header: bool,
    /// Without, the table is left empty.
    pub with_rows: bool,
}

pub fn is_csv(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    let is_named_so = ["csv", "tsv", "tab"]
        .iter()
        .any(|it| extension.eq_ignore_ascii_case(it));
    is_named_so && !is_database(path)
}

/// Makes the table `csv`, and returns what a user must know about how the file was read.
pub fn load(connection: &Connection, path: &Path, options: Options) -> Result<Option<String>> {
    let stamp = Stamp::read(path)?;
    if stamp.length > MOST_BYTES {
        bail!("it is over {} MB. {TOO_LARGE}", MOST_BYTES / 1_000_000);
    }
    let mut layout = Layout::of(path)?;
    if !options.has_header {
        layout.titles.clear();
    }
    let table = Table::survey(path, &layout, options.has_header)?;
    // Otherwise a misspelt "column name" would be taken for a string.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
    let define = |(name, kind): &(String, Type)| format!("{} {}", quoted(name), kind.name());
    let columns: Vec<_> = table.columns.iter().map(define).collect();
    connection.execute_batch(&format!("CREATE TABLE csv({})", columns.join(", ")))?;
    if options.with_rows {
        table.fill(connection, path, &layout, options.has_header)?;
    }
    if Stamp::read(path)? != stamp {
        bail!("it changed while it was read; try again");
    }
    let mut notes = table.notes;
    if notes.len() > MOST_NOTES {
        let more = notes.split_off(MOST_NOTES).len();
        notes.push(format!("{more} more such notes are left out"));
    }
    Ok((!notes.is_empty()).then(|| notes.join(". ") + "."))
}

struct Table {
    columns: Vec<(String, Type)>,
    notes: Vec<String>,
}

impl Table {
    fn survey(path: &Path, layout: &Layout, has_header: bool) -> Result<Self> {
        let mut header = (!has_header).then(StringRecord::new);
        let (mut surveys, mut rows) = (Vec::<Survey>::new(), 0);
        let (mut total, mut first_wide) = (None, None);
        layout.each_row(path, |row, line| {
            if row.len() > MOST_COLUMNS {
                bail!("the row near line {line} has over {MOST_COLUMNS} columns");
            }
            surveys.resize_with(surveys.len().max(row.len()), Survey::default);
            let Some(header) = &header else {
                header = Some(row.clone());
                return Ok(());
            };
            rows += 1;
            if rows > MOST_ROWS || rows * surveys.len() > MOST_CELLS {
                bail!("it has over {MOST_ROWS} rows or {MOST_CELLS} cells. {TOO_LARGE}");
            }
            for (survey, cell) in surveys.iter_mut().zip(row) {
                survey.add(cell, line);
            }
            if has_header
                && row
                    .iter()
                    .skip(header.len())
                    .any(|it| !it.trim().is_empty())
            {
                first_wide.get_or_insert(line);
            }
            total = is_total(row).then_some(rows);
            Ok(())
        })?;
        let Some(header) = header.filter(|_| !surveys.is_empty()) else {
            bail!("it is empty");
        };
        let is_named = |index| header.get(index).is_some_and(|it| !it.trim().is_empty());
        while surveys.last().is_some_and(|it| !it.has_values) && !is_named(surveys.len() - 1) {
            surveys.pop();
        }

        let mut notes = Vec::new();
        if let Some(title) = layout.titles.first() {
            notes.push(format!(
                "The rows above the header are left out, from {title:?} on"
            ));
        }
        if header.iter().any(is_number) {
            notes.push(
                "The first row names the columns. If it is data, pass csv_header=false".into(),
            );
        }
        if let Some(line) = first_wide {
            notes.push(format!(
                "The row near line {line} has more cells than the header"
            ));
        }
        if let Some(row) = total {
            notes.push(format!(
                "The last row looks like a total. Leave it out with rowid < {row}"
            ));
        }
        let shown = |decimal| surveys.iter().any(|it| it.decimal() == Some(decimal));
        let usual = match (shown(Decimal::Point), shown(Decimal::Comma)) {
            (false, true) => Some(Decimal::Comma),
            (true, false) => Some(Decimal::Point),
            (false, false) if layout.delimiter == b',' => Some(Decimal::Point),
            _ => None,
        };
        let mut columns = Vec::new();
        for (name, survey) in names(&header, surveys.len()).into_iter().zip(&surveys) {
            let (kind, note) = survey.conclude(usual);
            notes.extend(note.map(|note| format!("Column {:?} {note}", excerpt(&name))));
            columns.push((name, kind));
        }
        Ok(Self { columns, notes })
    }

    fn fill(
        &self,
        connection: &Connection,
        path: &Path,
        layout: &Layout,
        mut skips: bool,
    ) -> Result<()> {
        let placeholders = vec!["?"; self.columns.len()].join(",");
        let mut insert = connection.prepare(&format!("INSERT INTO csv VALUES ({placeholders})"))?;
        connection.execute_batch("BEGIN")?;
        layout.each_row(path, |row, _| {
            if std::mem::take(&mut skips) {
                return Ok(());
            }
            for (index, (_, kind)) in self.columns.iter().enumerate() {
                let value = kind.value(row.get(index).unwrap_or_default());
                insert.raw_bind_parameter(index + 1, value)?;
            }
            Ok(insert.raw_execute().map(drop)?)
        })?;
        Ok(connection.execute_batch("COMMIT")?)
    }
}

/// A spreadsheet's row of totals would double every sum.
fn is_total(row: &StringRecord) -> bool {
    let label = row
        .iter()
        .find_map(|cell| cell.split([' ', ':']).find(|word| !word.is_empty()));
    let labels = ["total", "totals", "grand", "sum", "summe", "gesamt"];
    label.is_some_and(|word| labels.iter().any(|it| word.eq_ignore_ascii_case(it)))
}

/// A different name for each column. The first to have a name in the header keeps it.
fn names(header: &StringRecord, count: usize) -> Vec<String> {
    let tidy = |name: &str| name.split_whitespace().collect::<Vec<_>>().join(" ");
    let written: HashSet<_> = header
        .iter()
        .map(|it| tidy(it).to_ascii_lowercase())
        .collect();
    let mut taken = HashSet::new();
    let name = |index: usize| {
        let own = tidy(header.get(index).unwrap_or_default());
        if !own.is_empty() && taken.insert(own.to_ascii_lowercase()) {
            return own;
        }
        let (stem, mut number) = match own.as_str() {
            "" => ("column", index + 1),
            own => (own, 2),
        };
        loop {
            let name = format!("{stem}_{number}");
            let key = name.to_ascii_lowercase();
            if !written.contains(&key) && taken.insert(key) {
                return name;
            }
            number += 1;
        }
    };
    (0..count).map(name).collect()
}
