//! Cuts a long reply into pages, and keeps it so that no request is sent twice for its rest.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::home::disk;
use crate::model::Content;
use crate::policy::text::clipped;
use crate::providers::memory::{Account, Reservation};
use crate::providers::openapi::operation::CURSOR;

const KEPT_FOR: Duration = Duration::from_secs(15 * 60);
const MOST_REPLIES: usize = 256;
/// The newest reply is kept whatever its size.
const MOST_BYTES: usize = 32 << 20;

/// Written as `ID:OFFSET`.
pub struct Cursor {
    /// The start of the text's digest.
    pub id: String,
    pub offset: usize,
}

impl Cursor {
    pub fn parse(text: &str) -> Option<Self> {
        let (id, offset) = text.split_once(':')?;
        Some(Self {
            id: id.into(),
            offset: offset.parse().ok()?,
        })
    }
}

pub fn id_of(text: &str) -> String {
    format!("{:.16}", disk::digest(text.as_bytes()))
}

/// The page at `cursor`, then how to get the next. None if no page starts there.
pub fn page(text: &str, cursor: &Cursor, size: usize) -> Option<Vec<Content>> {
    let page = clipped(text.get(cursor.offset..)?, size);
    let (start, end, total) = (cursor.offset, cursor.offset + page.len(), text.len());
    let note = match end < total {
        true => format!(
            "[Bytes {start} to {end} of {total}. For the rest, repeat this call with \
             \"{CURSOR}\": \"{}:{end}\". That does not run the operation again.]",
            cursor.id
        ),
        false => format!("[Bytes {start} to {end} of {total}. This is the last page.]"),
    };
    Some(vec![Content::text(page), Content::text(note)])
}

/// Whose reply it is: the caller's id, the tool, and the id of the text.
pub type Key = [String; 3];

#[derive(Default)]
pub struct Replies(Mutex<VecDeque<Kept>>);

struct Kept {
    key: Key,
    text: Arc<String>,
    since: Instant,
    _memory: Reservation,
}

impl Replies {
    pub fn keep(&self, key: Key, text: Arc<String>, account: &Arc<Account>) {
        let mut all = self.0.lock();
        all.retain(|kept| kept.key != key && kept.since.elapsed() < KEPT_FOR);
        let mut bytes = text.len() + all.iter().map(|kept| kept.text.len()).sum::<usize>();
        while (bytes > MOST_BYTES || all.len() >= MOST_REPLIES)
            && let Some(oldest) = all.pop_front()
        {
            bytes -= oldest.text.len();
        }
        if let Some(_memory) = account.reserve(text.len() as u64) {
            let since = Instant::now();
            all.push_back(Kept {
                key,
                text,
                since,
                _memory,
            });
        }
    }

    pub fn find(&self, key: &Key) -> Option<Arc<String>> {
        let mut all = self.0.lock();
        all.retain(|kept| kept.since.elapsed() < KEPT_FOR);
        let found = all.iter().find(|kept| kept.key == *key)?;
        Some(found.text.clone())
    }
}
