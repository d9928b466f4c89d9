//! A PDF as Markdown, under a heading for each page.
//!
//! This calls anydoc's PDF reader directly, because anydoc drops the page numbers and refuses a whole
//! document for one scanned page.

mod excerpt;
mod rows;

use std::collections::HashMap;

use pdf_inspector::extractor::{ItemType, group_into_lines_preserving_all_text};
use pdf_inspector::{PageMarkdown, PdfError, TextItem};
use toolcrib_sdk::{Error, Result, bail};

use crate::document::Text;

const WHOLE_PAGE: [f32; 4] = [-1e5, -1e5, 1e5, 1e5];
/// A longer document is converted this many pages at a time.
const EXCERPT_PAGES: usize = 32;

pub fn markdown(bytes: &[u8], enough: usize) -> Result<Text> {
    // The reader repairs some files that do not load here, and explains the rest.
    let long = lopdf::Document::load_mem(bytes)
        .ok()
        .filter(|it| !it.is_encrypted() && it.page_iter().nth(EXCERPT_PAGES).is_some());
    let Some(document) = long else {
        let pages = pages(bytes)?;
        return Ok(with_headings(&pages, pages.len()).into());
    };
    let ids: Vec<_> = document.page_iter().collect();
    let (mut excerpts, mut converted, mut characters) = (ids.chunks(EXCERPT_PAGES), Vec::new(), 0);
    while characters <= enough
        && let Some(ids) = excerpts.next()
    {
        let pages = pages(&excerpt::of(&document, ids)?)?;
        characters += pages.iter().map(|page| page.chars().count()).sum::<usize>();
        converted.extend(pages);
    }
    Ok(Text {
        is_whole: excerpts.next().is_none(),
        ..with_headings(&converted, ids.len()).into()
    })
}

fn with_headings(pages: &[String], count: usize) -> String {
    let sections = (1..)
        .zip(pages)
        .map(|(number, text)| format!("## Page {number} of {count}\n\n{text}"));
    sections.collect::<Vec<_>>().join("\n\n")
}

fn pages(bytes: &[u8]) -> Result<Vec<String>> {
    let found = pdf_inspector::extract_pages_markdown_mem(bytes, None).map_err(explained)?;
    let mut pages = found.pages;
    if pages.is_empty() {
        bail!("the PDF is damaged: no page can be found");
    }
    check_rows(bytes, &mut pages).map_err(explained)?;
    read_scans(bytes, &mut pages).map_err(explained)?;
    Ok(pages
        .iter()
        .map(|page| page.markdown.trim().into())
        .collect())
}

/// A page whose tables do not agree with its lines becomes those lines.
fn check_rows(bytes: &[u8], pages: &mut [PageMarkdown]) -> Result<(), PdfError> {
    let mut by_page = HashMap::<u32, Vec<TextItem>>::new();
    for item in pdf_inspector::extract_text_with_positions_mem(bytes)? {
        if matches!(item.item_type, ItemType::Text) {
            by_page.entry(item.page).or_default().push(item);
        }
    }
    for page in pages {
        let items = by_page.remove(&(page.page + 1)).unwrap_or_default();
        page.markdown = rows::parted(&page.markdown, &items).unwrap_or_else(|| {
            let lines = group_into_lines_preserving_all_text(items);
            lines.iter().map(|line| line.text() + "\n").collect()
        });
    }
    Ok(())
}

/// The reader gives no Markdown for a page that looks scanned, though it may have text as well.
fn read_scans(bytes: &[u8], pages: &mut [PageMarkdown]) -> Result<(), PdfError> {
    let regions: Vec<_> = (pages.iter().filter(|page| page.needs_ocr))
        .map(|page| (page.page, vec![WHOLE_PAGE]))
        .collect();
    if regions.is_empty() {
        return Ok(());
    }
    for found in pdf_inspector::extract_text_in_regions_mem(bytes, &regions)? {
        let (Some(page), [region]) = (pages.get_mut(found.page as usize), &found.regions[..])
        else {
            continue;
        };
        let lines: Vec<_> = (region.text.lines())
            .filter(|line| !line.starts_with("[Image: "))
            .collect();
        page.markdown = match lines.join("\n").trim() {
            "" => "[No text on this page. A scan needs OCR, which this tool lacks.]".into(),
            text if region.needs_ocr => format!("[This page's fonts may be misread.]\n\n{text}"),
            text => format!("[Any text in this page's pictures is left out.]\n\n{text}"),
        };
    }
    Ok(())
}

fn explained(error: PdfError) -> Error {
    match error {
        PdfError::Encrypted => Error::new("the PDF needs a password"),
        error => Error::from(error).context("the PDF is damaged"),
    }
}
