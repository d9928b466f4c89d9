//! Looks for databases, by a short search.

use std::collections::VecDeque;
use std::fs;
use std::path::{Path, PathBuf};

use toolcrib_sdk::data;

use crate::database::{EXAMPLE, OWN_FOLDER};
use crate::files::is_database;

const EXTENSIONS: [&str; 5] = ["db", "db3", "s3db", "sqlite", "sqlite3"];
const MOST_ENTRIES: usize = 10_000;
const MOST_DATABASES: usize = 200;

#[data(output)]
pub struct Databases {
    pub databases: Vec<String>,
    // What may be missing from the list, and why.
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<&'static str>,
}

pub fn databases() -> Databases {
    let grants = toolcrib_sdk::granted_paths();
    let mut note = grants.is_empty().then_some(
        "No folder is granted. To query your own databases, run `toolcrib grant sqlite --read FOLDER`.",
    );
    let mut folders = VecDeque::from([PathBuf::from(OWN_FOLDER)]);
    folders.extend(grants.iter().map(|grant| PathBuf::from(&grant.path)));
    let (mut databases, mut seen) = (Vec::new(), 0);
    'search: while let Some(folder) = folders.pop_front() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            seen += 1;
            if seen > MOST_ENTRIES || databases.len() == MOST_DATABASES {
                note =
                    Some("The search stopped early. Any other database can be named by its path.");
                break 'search;
            }
            let (Ok(kind), path) = (entry.file_type(), entry.path()) else {
                continue;
            };
            if kind.is_dir() && !entry.file_name().to_string_lossy().starts_with('.') {
                folders.push_back(path);
            } else if kind.is_file() && is_candidate(&path) && is_database(&path) {
                databases.push(path.display().to_string());
            }
        }
    }
    databases.sort();
    databases.dedup();
    databases.push(EXAMPLE.into());
    Databases { databases, note }
}

fn is_candidate(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    path.starts_with(OWN_FOLDER)
        || EXTENSIONS
            .iter()
            .any(|it| extension.eq_ignore_ascii_case(it))
}
