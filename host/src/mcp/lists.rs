//! The lists of tools, prompts and templates, in pages.

use std::collections::HashMap;
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::Tool;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::model::Listed;

/// Large, because some clients never ask for a second page.
const PAGE_SIZE: usize = 1000;
const CURSOR_PREFIX: &str = "after:";

/// One page of a sorted list, and the cursor of the next. A cursor holds a name and not a position,
/// so a reload between pages repeats and skips nothing.
pub fn page<'a>(
    entries: &'a [Arc<Listed>],
    cursor: Option<&str>,
) -> Result<(&'a [Arc<Listed>], Option<String>), ErrorData> {
    let start = match cursor {
        None => 0,
        Some(cursor) => {
            let decoded = BASE64_URL_SAFE_NO_PAD.decode(cursor).unwrap_or_default();
            let last = decoded
                .strip_prefix(CURSOR_PREFIX.as_bytes())
                .ok_or_else(|| {
                    ErrorData::invalid_params("the cursor is not one that this server gave", None)
                })?;
            entries.partition_point(|entry| entry.name.as_bytes() <= last)
        }
    };
    let rest = &entries[start..];
    if rest.len() <= PAGE_SIZE {
        return Ok((rest, None));
    }
    let next = format!("{CURSOR_PREFIX}{}", rest[PAGE_SIZE - 1].name);
    Ok((
        &rest[..PAGE_SIZE],
        Some(BASE64_URL_SAFE_NO_PAD.encode(next)),
    ))
}

/// An entry as rmcp's type. One that a strict client would reject, and the whole list with it,
/// loses its decorations or is left out.
pub fn typed<T: DeserializeOwned>(entry: &Listed) -> Option<T> {
    let mut descriptor = entry.descriptor.clone();
    let error = match T::deserialize(&descriptor) {
        Ok(typed) => return Some(typed),
        Err(error) => error,
    };
    tracing::warn!("{} describes {} wrongly: {error}", entry.plugin, entry.name);
    descriptor.retain(|key, _| !matches!(key.as_str(), "icons" | "annotations" | "_meta"));
    serde_json::from_value(Value::Object(descriptor)).ok()
}

/// Spares each `tools/list` a deep copy of every schema.
#[derive(Default)]
pub struct ToolCache(Mutex<Converted>);

#[derive(Default)]
struct Converted {
    generation: u64,
    by_name: HashMap<String, (Arc<Listed>, Option<Tool>)>,
}

impl ToolCache {
    pub fn get(&self, generation: u64, entries: &[Arc<Listed>]) -> Vec<Tool> {
        let mut cache = self.0.lock();
        if cache.generation != generation {
            cache.generation = generation;
            cache
                .by_name
                .retain(|_, (entry, _)| Arc::strong_count(entry) > 1);
        }
        let tools = entries
            .iter()
            .filter_map(|entry| match cache.by_name.get(&entry.name) {
                Some((cached, tool)) if Arc::ptr_eq(cached, entry) => tool.clone(),
                _ => {
                    let tool = typed::<Tool>(entry);
                    cache
                        .by_name
                        .insert(entry.name.clone(), (entry.clone(), tool.clone()));
                    tool
                }
            });
        tools.collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entries(numbers: std::ops::Range<usize>) -> Vec<Arc<Listed>> {
        let entry = |number| Listed {
            plugin: "p".into(),
            name: format!("t{number:04}"),
            descriptor: Default::default(),
        };
        numbers.map(entry).map(Arc::new).collect()
    }

    #[test]
    fn the_next_page_starts_after_the_last_name_even_if_the_list_changed() {
        let before = entries(0..1500);
        let (first, cursor) = page(&before, None).unwrap();
        assert_eq!(first.len(), PAGE_SIZE);

        let after = entries(700..1500);
        let (second, cursor) = page(&after, cursor.as_deref()).unwrap();
        assert_eq!(
            (second[0].name.as_str(), second.len(), cursor),
            ("t1000", 500, None)
        );
    }

    #[test]
    fn a_full_last_page_has_no_cursor() {
        assert_eq!(page(&entries(0..PAGE_SIZE), None).unwrap().1, None);
    }
}
