//! `requestState`: what a client carries between two rounds and cannot alter.

use std::collections::{HashMap, VecDeque};
use std::sync::OnceLock;
use std::time::Instant;

use anyhow::anyhow;
use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{RequestStateCodec, RequestStateError, SealOptions};
use serde::{Deserialize, Serialize};

use super::question::Continuation;
use super::session::ANSWER_TIMEOUT;
use super::{random_bytes, random_id};

/// Replicas that share this can finish each other's calls.
const KEY_VARIABLE: &str = "TOOLCRIB_SEALING_KEY";
/// For each caller. Beyond it, the oldest is forgotten and its question asked again.
const MAX_OPEN_APPROVALS: usize = 256;

#[derive(Default)]
pub struct Seal {
    codec: OnceLock<RequestStateCodec>,
    /// By caller, the tickets that this process gave out and has not had back, oldest first.
    tickets: Mutex<HashMap<String, VecDeque<(String, Instant)>>>,
}

#[derive(Serialize, Deserialize)]
struct Sealed {
    continuation: Continuation,
    /// A seal can be shown twice. This makes an approval count once, and only here.
    ticket: Option<String>,
}

impl Seal {
    pub fn from_environment() -> anyhow::Result<Self> {
        let Some(key) = std::env::var_os(KEY_VARIABLE) else {
            return Ok(Self::default());
        };
        // A key that came from a file often ends in a newline.
        let codec = RequestStateCodec::try_new(key.as_encoded_bytes().trim_ascii()).map_err(|_| {
            anyhow!("{KEY_VARIABLE} is shorter than 32 bytes\nhint: make one with `openssl rand -hex 32`")
        })?;
        Ok(Self {
            codec: codec.into(),
            ..Self::default()
        })
    }

    fn codec(&self) -> &RequestStateCodec {
        self.codec
            .get_or_init(|| RequestStateCodec::new_unchecked(random_bytes::<32>()))
    }

    /// `request` is whatever must be the same in the next round.
    pub fn close(&self, continuation: Continuation, caller: &str, request: &[u8]) -> String {
        let ticket = continuation.approval.is_some().then(|| self.issue(caller));
        let payload = serde_json::json!(Sealed {
            continuation,
            ticket
        })
        .to_string();
        let bound = binding(caller, request);
        let options = SealOptions::new()
            .associated_data(&bound)
            .ttl(ANSWER_TIMEOUT);
        self.codec().seal_with(payload.as_bytes(), &options)
    }

    /// None where the state rests on an approval that no longer counts: the call starts over.
    pub fn open(
        &self,
        state: &str,
        caller: &str,
        request: &[u8],
    ) -> Result<Option<Continuation>, ErrorData> {
        let opened = self
            .codec()
            .open_json_with(state, &binding(caller, request));
        let Sealed {
            continuation,
            ticket,
        } = opened.map_err(|error| {
            let problem = match error {
                RequestStateError::Expired => "has expired",
                _ => "was altered, or is from another request, caller or server",
            };
            let message = format!("the requestState {problem}; make the request again without it");
            ErrorData::invalid_params(message, None)
        })?;
        let counts = continuation.approval.is_none()
            || ticket.is_some_and(|ticket| self.redeem(caller, &ticket));
        Ok(counts.then_some(continuation))
    }

    fn issue(&self, caller: &str) -> String {
        let mut tickets = self.tickets.lock();
        tickets.retain(|_, open| {
            open.back()
                .is_some_and(|(_, at)| at.elapsed() < ANSWER_TIMEOUT)
        });
        let open = tickets.entry(caller.to_owned()).or_default();
        if open.len() == MAX_OPEN_APPROVALS {
            open.pop_front();
        }
        let ticket = random_id();
        open.push_back((ticket.clone(), Instant::now()));
        ticket
    }

    fn redeem(&self, caller: &str, ticket: &str) -> bool {
        let mut tickets = self.tickets.lock();
        let spent = tickets
            .get_mut(caller)
            .and_then(|open| open.remove(open.iter().position(|(issued, _)| issued == ticket)?));
        spent.is_some()
    }
}

fn binding(caller: &str, request: &[u8]) -> Vec<u8> {
    [
        &(caller.len() as u64).to_be_bytes(),
        caller.as_bytes(),
        request,
    ]
    .concat()
}

#[cfg(test)]
mod tests {
    use super::super::question::Approval;
    use super::*;

    fn continuation(approval: bool) -> Continuation {
        Continuation {
            plugin: "p".into(),
            state: Some("s".into()),
            approval: approval.then(|| Approval {
                digest: "d".into(),
                given: false,
            }),
            confirmations: Vec::new(),
        }
    }

    fn replica() -> Seal {
        Seal {
            codec: RequestStateCodec::new_unchecked([7; 32]).into(),
            ..Seal::default()
        }
    }

    #[test]
    fn state_opens_on_any_replica_for_its_own_caller_and_request() {
        let state = replica().close(continuation(false), "ann", b"call");
        assert_eq!(
            replica().open(&state, "ann", b"call").unwrap(),
            Some(continuation(false))
        );
        assert!(replica().open(&state, "bob", b"call").is_err());
        assert!(replica().open(&state, "annc", b"all").is_err());
        assert!(replica().open(&state, "ann", b"other").is_err());
        assert!(Seal::default().open(&state, "ann", b"call").is_err());
    }

    #[test]
    fn an_approval_counts_once_and_only_where_it_was_asked() {
        let asker = replica();
        let state = asker.close(continuation(true), "ann", b"call");
        assert_eq!(replica().open(&state, "ann", b"call").unwrap(), None);
        assert_eq!(
            asker.open(&state, "ann", b"call").unwrap(),
            Some(continuation(true))
        );
        assert_eq!(asker.open(&state, "ann", b"call").unwrap(), None);
    }

    #[test]
    fn one_caller_cannot_push_out_the_approvals_of_another() {
        let seal = replica();
        let state = seal.close(continuation(true), "ann", b"call");
        for _ in 0..2 * MAX_OPEN_APPROVALS {
            seal.close(continuation(true), "bob", b"call");
        }
        assert_eq!(seal.tickets.lock()["bob"].len(), MAX_OPEN_APPROVALS);
        assert!(seal.open(&state, "ann", b"call").unwrap().is_some());
    }
}
