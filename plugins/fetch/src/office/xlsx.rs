//! XLSX, read as a stream. anydoc holds a tree of each sheet, which limits it to a tenth of the
//! cells, and it leaves out hidden rows and formulas that have no saved value.

use std::io::Cursor;

use calamine::{DataRef, ExcelDateTime, Reader, SheetType, SheetVisible, Style, Xlsx};
use ssfmt::{FormatOptions, NumberFormat};
use toolcrib_sdk::Result;

use super::sheet::{self, Cells, Merge};
use crate::document::one_line;
use crate::table;

type Workbook<'a> = Xlsx<Cursor<&'a [u8]>>;

pub fn markdown(bytes: &[u8]) -> Result<String> {
    let mut workbook = Workbook::new(Cursor::new(bytes))?;
    let mut sections = Vec::new();
    for sheet in workbook.sheets_metadata().to_vec() {
        if sheet.typ == SheetType::WorkSheet {
            let hidden = if sheet.visible == SheetVisible::Visible {
                ""
            } else {
                " (hidden)"
            };
            let merges: Vec<_> = (workbook.merge_cells_by_sheet_name(&sheet.name)?.iter())
                .map(|it| Merge {
                    first: it.start,
                    last: it.end,
                })
                .collect();
            let table = sheet::markdown(cells(&mut workbook, &sheet.name)?, &merges)?;
            sections.push(format!("## {}{hidden}\n\n{table}", one_line(&sheet.name)));
        }
    }
    Ok(sections.join("\n\n"))
}

fn cells(workbook: &mut Workbook, sheet: &str) -> Result<Cells> {
    let (mut cells, mut has_empty) = (Cells::new(), false);
    let mut reader = workbook.worksheet_cells_reader(sheet)?;
    let formats: Vec<_> = reader.styles().iter().map(number_format).collect();
    while let Some((cell, style)) = reader.next_cell_with_style_id()? {
        let text = match (cell.get_value(), formats.get(style)) {
            (DataRef::Float(number), Some(Some(format))) => formatted(*number, format),
            (DataRef::Int(number), Some(Some(format))) => formatted(*number as f64, format),
            (value, _) => shown(value.clone()),
        };
        match table::cell(&text) {
            text if text.is_empty() => has_empty |= *cell.get_value() == DataRef::Empty,
            text => cells.push((cell.get_position(), text)),
        }
    }
    drop(reader);
    // Programs other than spreadsheets save a formula without its value.
    if has_empty {
        let mut reader = workbook.worksheet_cells_reader(sheet)?;
        while let Some(cell) = reader.next_cell_with_formula()? {
            if let (DataRef::Empty, Some(formula)) = (cell.value, cell.formula) {
                cells.push((cell.pos, table::cell(&format!("={formula}"))));
            }
        }
    }
    Ok(cells)
}

/// None where the plain value says as much.
fn number_format(style: &Style) -> Option<NumberFormat> {
    let code = &style.number_format.as_ref()?.format_code;
    let format = NumberFormat::parse(code).ok()?;
    (!code.eq_ignore_ascii_case("general") && code != "@").then_some(format)
}

fn formatted(number: f64, format: &NumberFormat) -> String {
    // The library holds the digits in an integer, which a larger number would overflow.
    if number.abs() >= 1e15 {
        return number.to_string();
    }
    // 1.005 is stored as a little less, and a spreadsheet rounds it up.
    let nudged = match number.fract() != 0.0 {
        true => number.abs().next_up().copysign(number),
        false => number,
    };
    let text = format.format(nudged, &FormatOptions::default());
    // Some formats show the sign only by colour.
    let lacks_sign = number < 0.0 && !text.contains(['-', '\u{2212}', '(']);
    let sign = if lacks_sign { "-" } else { "" };
    format!("{sign}{}", text.trim())
}

fn shown(value: DataRef) -> String {
    match value {
        DataRef::Empty => String::new(),
        DataRef::String(text) | DataRef::DateTimeIso(text) | DataRef::DurationIso(text) => text,
        DataRef::SharedString(text) => text.into(),
        DataRef::Int(number) => number.to_string(),
        // Spreadsheets show 15 digits, which hides the noise in 0.1 + 0.2.
        DataRef::Float(number) if number.fract() != 0.0 => format!("{number:.14e}")
            .parse()
            .unwrap_or(number)
            .to_string(),
        DataRef::Float(number) => number.to_string(),
        DataRef::Bool(truth) => truth.to_string().to_uppercase(),
        DataRef::DateTime(time) => date(time),
        DataRef::Error(error) => error.to_string(),
    }
}

fn date(time: ExcelDateTime) -> String {
    let days = time.as_f64();
    if time.is_duration() || days < 1.0 {
        let (sign, seconds) = (
            if days < 0.0 { "-" } else { "" },
            (days.abs() * 86_400.0).round() as u64,
        );
        return format!(
            "{sign}{:02}:{:02}:{:02}",
            seconds / 3600,
            seconds / 60 % 60,
            seconds % 60
        );
    }
    match time.to_ymd_hms_milli() {
        (year, month, day, 0, 0, 0, _) => format!("{year}-{month:02}-{day:02}"),
        (year, month, day, hour, minute, second, _) => {
            format!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}")
        }
    }
}
