//! Edits of a TOML document that keep its comments and layout.

use toml_edit::{Array, Decor, DocumentMut, Item, RawString, Table, TableLike, Value};

fn text(raw: Option<&RawString>) -> &str {
    raw.and_then(RawString::as_str).unwrap_or_default()
}

fn has_comment(decor: &Decor) -> bool {
    text(decor.prefix()).contains('#') || text(decor.suffix()).contains('#')
}

/// The table `[group.name]`. A new one goes at the end. None if that key holds no table.
pub fn table<'a>(
    document: &'a mut DocumentMut,
    group: &str,
    name: &str,
) -> Option<&'a mut dyn TableLike> {
    if document
        .get(group)
        .and_then(|group| group.get(name))
        .is_none()
    {
        let mut new = Table::new();
        if document.get(group).is_none_or(Item::is_table) {
            // Comments at the end of the file stay above what is added.
            let comments = document
                .trailing()
                .as_str()
                .unwrap_or_default()
                .trim_end()
                .to_owned();
            let mut last = 0;
            each_table(document, &mut |table| {
                last = last.max(table.position().unwrap_or(0))
            });
            new.set_position(Some(last + 1));
            if !comments.is_empty() {
                new.decor_mut().set_prefix(format!("{comments}\n\n"));
            }
            document.set_trailing("");
        }
        let mut implicit = Table::new();
        implicit.set_implicit(true);
        document
            .entry(group)
            .or_insert(implicit.into())
            .as_table_like_mut()?
            .insert(name, new.into());
    }
    document.get_mut(group)?.get_mut(name)?.as_table_like_mut()
}

/// Removes `[group.name]`, but not the comments above it, which may be about the whole file.
pub fn remove_table(document: &mut DocumentMut, group: &str, name: &str) {
    let group = document.get_mut(group).and_then(Item::as_table_like_mut);
    let Some(Item::Table(removed)) = group.and_then(|group| group.remove(name)) else {
        return;
    };
    let comments = text(removed.decor().prefix());
    if !comments.contains('#') {
        return;
    }
    let mut later = Vec::new();
    each_table(document, &mut |table| {
        later.extend(table.position().filter(|&at| Some(at) > removed.position()))
    });
    match later.into_iter().min() {
        Some(next) => each_table(document, &mut |table| {
            if table.position() == Some(next) {
                let prefix = format!("{comments}{}", text(table.decor().prefix()));
                table.decor_mut().set_prefix(prefix);
            }
        }),
        None => document.set_trailing(format!("{comments}{}", text(Some(document.trailing())))),
    }
}

/// Visits each table that has a header.
fn each_table(parent: &mut Table, visit: &mut dyn FnMut(&mut Table)) {
    for (_, item) in parent.iter_mut() {
        let tables: Vec<&mut Table> = match item {
            Item::Table(table) => vec![table],
            Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
            _ => continue,
        };
        for table in tables {
            if !table.is_implicit() && !table.is_dotted() {
                visit(table);
            }
            each_table(table, visit);
        }
    }
}

pub fn set(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    let mut value = value.into();
    if let Some(Item::Value(old)) = table.get_mut(key) {
        *value.decor_mut() = old.decor().clone();
        *old = value;
    } else {
        table.insert(key, value.into());
    }
}

/// Sets `key` in the table under `outer`, which is made inline if it is missing.
pub fn set_within(table: &mut dyn TableLike, outer: &str, key: &str, value: impl Into<Value>) {
    let outer = table
        .entry(outer)
        .or_insert(toml_edit::InlineTable::new().into());
    if let Some(inner) = outer.as_table_like_mut() {
        set(inner, key, value);
    }
    if let Some(inline) = outer
        .as_inline_table_mut()
        .filter(|inline| !inline.to_string().contains('\n'))
    {
        inline.fmt();
    }
}

/// Removes `key`. If a comment would go with it, it gets the value `neutral` instead.
pub fn unset(table: &mut dyn TableLike, key: &str, neutral: impl Into<Value>) {
    let is_commented = table.get_key_value(key).is_some_and(|(key, item)| {
        has_comment(key.leaf_decor())
            || item
                .as_value()
                .is_some_and(|value| has_comment(value.decor()))
    });
    if is_commented {
        set(table, key, neutral);
    } else {
        table.remove(key);
    }
}

/// Removes `key`, and hands the comments above it to the next key, if there is one.
pub fn remove(table: &mut dyn TableLike, key: &str) {
    let above = table
        .key(key)
        .map(|key| text(key.leaf_decor().prefix()).to_owned())
        .unwrap_or_default();
    let next = table
        .iter()
        .map(|(name, _)| name)
        .skip_while(|name| *name != key)
        .nth(1)
        .map(String::from);
    table.remove(key);
    if let Some(mut next) = next
        .filter(|_| above.contains('#'))
        .and_then(|next| table.key_mut(&next))
    {
        let prefix = format!("{above}{}", text(next.leaf_decor().prefix()));
        next.leaf_decor_mut().set_prefix(prefix);
    }
}

/// Appends to the list under `key`, on a line of its own if the others have theirs.
pub fn push(table: &mut dyn TableLike, key: &str, value: impl Into<Value>) {
    match (
        table.entry(key).or_insert(Array::new().into()),
        value.into(),
    ) {
        (Item::ArrayOfTables(tables), Value::InlineTable(new)) => tables.push(new.into_table()),
        (Item::Value(Value::Array(list)), new) => {
            let last_prefix = list
                .iter()
                .last()
                .map(|last| text(last.decor().prefix()).to_owned());
            let Some((_, indent)) = last_prefix
                .as_deref()
                .and_then(|prefix| prefix.rsplit_once('\n'))
            else {
                return list.push(new);
            };
            // What follows the last element is its comment.
            let mut after = String::new();
            if let Some(last) = list.iter_mut().last() {
                after += text(last.decor().suffix());
                last.decor_mut().set_suffix("");
            }
            after += text(Some(list.trailing()));
            list.push_formatted(new.decorated(format!("{}\n{indent}", after.trim_end()), ""));
            list.set_trailing_comma(true);
            list.set_trailing("\n");
        }
        _ => {}
    }
}

/// Removes one element from the list under `key`.
pub fn remove_from(table: &mut dyn TableLike, key: &str, index: usize) {
    match table.get_mut(key) {
        Some(Item::ArrayOfTables(tables)) => drop(tables.remove(index)),
        Some(Item::Value(Value::Array(list))) => {
            remove_element(list, index);
            if list.is_empty() && !text(Some(list.trailing())).contains('#') {
                unset(table, key, Array::new());
            }
        }
        _ => {}
    }
}

fn remove_element(list: &mut Array, index: usize) {
    let removed = list.remove(index);
    let (before, after) = (
        text(removed.decor().prefix()),
        text(removed.decor().suffix()),
    );
    let joined = |following: &str| {
        let following = format!("{after}{following}");
        if !before.contains('#') {
            return if index == 0 && !following.contains('\n') {
                before.into()
            } else {
                following
            };
        }
        if following.starts_with(['\r', '\n']) {
            format!("{}{following}", before.trim_end())
        } else {
            format!("{before}{}", following.trim_start_matches(' '))
        }
    };
    match list.get_mut(index) {
        Some(next) => {
            let prefix = joined(text(next.decor().prefix()));
            next.decor_mut().set_prefix(prefix);
        }
        None => list.set_trailing(joined(text(Some(list.trailing())))),
    }
}
