//! How much one result may hold.

use std::sync::LazyLock;

use toolcrib_sdk::Output;

/// About 8,000 tokens. Codex cuts the middle out of a result that has over 40,000 bytes as JSON.
const PAGE_BYTES: usize = 32_000;
/// What a caller can ask for. With escapes, the most still fits the default output limit.
const LEAST_BYTES: usize = 256;
const MOST_BYTES: usize = 4 << 20;

/// `FILES_MAX_BYTES`, or 0.
pub fn configured() -> usize {
    static BYTES: LazyLock<usize> = LazyLock::new(|| {
        let set = std::env::var("FILES_MAX_BYTES").ok();
        set.and_then(|bytes| bytes.parse().ok()).unwrap_or(0)
    });
    *BYTES
}

/// The size of a page: the caller's `maxBytes`, if it gave one.
#[derive(Clone, Copy)]
pub struct Room(pub Option<usize>);

impl Room {
    /// For a result of about `wanted` bytes. A small one never reads the environment.
    pub fn bytes(self, wanted: usize) -> usize {
        match self.0 {
            None | Some(0) if wanted <= PAGE_BYTES => PAGE_BYTES,
            None | Some(0) => PAGE_BYTES.max(configured()),
            Some(asked) => asked.clamp(LEAST_BYTES, MOST_BYTES.max(configured())),
        }
    }

    pub fn fits(self, bytes: usize) -> bool {
        bytes <= self.bytes(bytes)
    }
}

/// What a byte takes up in a JSON string.
fn json_length(byte: &u8) -> usize {
    match byte {
        b'"' | b'\\' | b'\n' | b'\r' | b'\t' => 2,
        ..b' ' => 6,
        _ => 1,
    }
}

/// Escapes may add a fifth to a page.
fn json_room(room: usize) -> usize {
    room.saturating_add(room / 5)
}

/// How much of a page this text takes: its length, or more if it has many escapes.
pub fn weight(text: &[u8]) -> usize {
    let as_json: usize = text.iter().map(json_length).sum();
    text.len().max(as_json - as_json / 6)
}

/// How many of these bytes fit in `room`, if each line is to get `per_line` more.
pub fn fitting<'a>(
    bytes: impl ExactSizeIterator<Item = &'a u8>,
    room: usize,
    per_line: usize,
) -> usize {
    if bytes.len() < room / (5 + per_line) {
        return bytes.len();
    }
    let (mut plain, mut as_json) = (per_line, per_line);
    let fits = |byte: &&u8| {
        let added = if **byte == b'\n' { per_line } else { 0 };
        plain += 1 + added;
        as_json += json_length(byte) + added;
        plain <= room && as_json <= json_room(room)
    };
    bytes.take_while(fits).count()
}

/// A result with remarks in blocks of their own, where they cannot pass for a file's text.
pub fn with_notes(text: String, notes: impl IntoIterator<Item = String>) -> Output {
    notes.into_iter().fold(Output::text(text), |output, note| {
        output.with(format!("[{note}]"))
    })
}

/// One page of a result that has a line per item.
pub struct Lines {
    pub text: String,
    json_length: usize,
    room: Room,
    offset: usize,
    limit: usize,
    seen: usize,
    is_cut: bool,
}

impl Lines {
    pub fn new(offset: Option<usize>, max_bytes: Option<usize>) -> Self {
        Self {
            text: String::new(),
            json_length: 0,
            room: Room(max_bytes),
            offset: offset.unwrap_or(0),
            limit: usize::MAX,
            seen: 0,
            is_cut: false,
        }
    }

    /// At most this many lines.
    pub fn limited(self, limit: Option<usize>) -> Self {
        Self {
            limit: limit.unwrap_or(usize::MAX),
            ..self
        }
    }

    fn is_at_limit(&self) -> bool {
        self.seen.saturating_sub(self.offset) >= self.limit
    }

    /// False once the page is full. Its first line always fits, so that paging gets on.
    pub fn push(&mut self, parts: &[&str]) -> bool {
        self.is_cut |= self.is_at_limit();
        if self.is_cut {
            return false;
        }
        if self.seen >= self.offset {
            let (start, is_first) = (self.text.len(), self.seen == self.offset);
            self.text += if is_first { "" } else { "\n" };
            self.text.extend(parts.iter().copied());
            let added = self.text.as_bytes()[start..].iter();
            self.json_length += added.map(json_length).sum::<usize>();
            let room = self.room.bytes(self.json_length);
            if !is_first && (self.text.len() > room || self.json_length > json_room(room)) {
                self.text.truncate(start);
                self.is_cut = true;
                return false;
            }
        }
        self.seen += 1;
        true
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    pub fn finish(self, notes: impl IntoIterator<Item = String>) -> Output {
        let cut = self.is_cut.then(|| {
            let bound = if self.is_at_limit() {
                "limit"
            } else {
                "maxBytes"
            };
            format!(
                "There is more: call again with offset={}. {bound} gives larger pages.",
                self.seen
            )
        });
        with_notes(self.text, notes.into_iter().chain(cut))
    }
}
