//! Which requests may run now, and the line that the others wait in.
//!
//! Requests for one tool share a lane, so a flood for a stuck tool holds up no other.

use std::collections::{BTreeMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};

use rmcp::model::{ClientRequest, RequestId};

use crate::catalog::CALL_TOOL;
use crate::mcp::message;

const PER_LANE: Load = Load {
    requests: 256,
    bytes: 16 << 20,
};
const RUNNING: Load = Load {
    requests: 4096,
    bytes: 64 << 20,
};
/// With this much in line, reading stops and the client has to wait.
const WAITING: Load = Load {
    requests: 10_000,
    bytes: 16 << 20,
};

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Lane(u64);

impl Lane {
    pub fn of(request: &ClientRequest) -> Self {
        let name = match request {
            ClientRequest::CallToolRequest(call) if call.params.name == CALL_TOOL => {
                let name = message::arguments(request).and_then(|json| json.root().get("name"));
                name.map_or("", |name| name.text().trim_matches('"'))
            }
            ClientRequest::CallToolRequest(call) => &call.params.name,
            ClientRequest::GetPromptRequest(get) => &get.params.name,
            ClientRequest::ReadResourceRequest(read) => {
                read.params.uri.split(':').next().unwrap_or_default()
            }
            request => request.method(),
        };
        let mut hasher = DefaultHasher::new();
        name.hash(&mut hasher);
        Self(hasher.finish())
    }
}

#[derive(Default, Clone, Copy)]
pub struct Load {
    pub requests: usize,
    pub bytes: usize,
}

impl Load {
    pub fn one(bytes: usize) -> Self {
        Self { requests: 1, bytes }
    }

    fn is_below(self, limit: Self) -> bool {
        self.requests < limit.requests && self.bytes < limit.bytes
    }

    fn add(&mut self, other: Self) {
        self.requests += other.requests;
        self.bytes += other.bytes;
    }

    fn remove(&mut self, other: Self) {
        self.requests -= other.requests;
        self.bytes -= other.bytes;
    }
}

/// A request as text, which is far smaller than its tree. A batch has no id.
type Waiting = (Option<RequestId>, Vec<u8>);

/// Neither map has an entry for a lane with nothing in it.
#[derive(Default)]
pub struct Admission {
    running: BTreeMap<Lane, Load>,
    running_total: Load,
    waiting: BTreeMap<Lane, VecDeque<Waiting>>,
    waiting_total: Load,
}

impl Admission {
    pub fn unanswered(&self) -> usize {
        self.running_total.requests + self.waiting_total.requests
    }

    pub fn has_room_in_line(&self) -> bool {
        self.waiting_total.is_below(WAITING)
    }

    /// Whether a new request may run without waiting.
    pub fn admits(&self, lane: Lane) -> bool {
        self.running_total.is_below(RUNNING)
            && self.has_room_in(lane)
            && !self.waiting.contains_key(&lane)
    }

    fn has_room_in(&self, lane: Lane) -> bool {
        self.running
            .get(&lane)
            .is_none_or(|load| load.is_below(PER_LANE))
    }

    pub fn started(&mut self, lane: Lane, load: Load) {
        self.running.entry(lane).or_default().add(load);
        self.running_total.add(load);
    }

    pub fn ended(&mut self, lane: Lane, load: Load) {
        self.running_total.remove(load);
        let left = self.running.entry(lane).or_default();
        left.remove(load);
        if left.requests == 0 {
            self.running.remove(&lane);
        }
    }

    pub fn wait(&mut self, lane: Lane, id: Option<RequestId>, text: &[u8]) {
        self.waiting_total.add(Load::one(text.len()));
        self.waiting
            .entry(lane)
            .or_default()
            .push_back((id, text.to_vec()));
    }

    /// A lane whose first waiting request may run now. Few lanes can be full, so this is quick.
    pub fn open_lane(&self) -> Option<Lane> {
        if !self.running_total.is_below(RUNNING) {
            return None;
        }
        self.waiting
            .keys()
            .copied()
            .find(|&lane| self.has_room_in(lane))
    }

    /// Takes a request out of line.
    pub fn take(&mut self, lane: Lane, place: usize) -> Option<Vec<u8>> {
        let line = self.waiting.get_mut(&lane)?;
        let (_, text) = line.remove(place)?;
        if line.is_empty() {
            self.waiting.remove(&lane);
        }
        self.waiting_total.remove(Load::one(text.len()));
        Some(text)
    }

    pub fn cancel(&mut self, id: &RequestId) {
        let found = self.waiting.iter().find_map(|(&lane, line)| {
            Some((
                lane,
                line.iter()
                    .position(|(waiting, _)| waiting.as_ref() == Some(id))?,
            ))
        });
        if let Some((lane, place)) = found {
            self.take(lane, place);
        }
    }

    pub fn cancel_all_waiting(&mut self) {
        self.waiting.clear();
        self.waiting_total = Load::default();
    }
}
