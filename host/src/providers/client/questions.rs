//! Before 2026-07-28 a server asks its questions in the middle of a call. The catalog takes them as
//! the end of a round, so the call is parked here until the next round brings the answers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::{Value, json};

use super::Inbox;
use super::inbox::Question;
use super::peer::Request;
use crate::model::{InputRequest, InputRequired, Object};
use crate::policy::{Denial, Incidents, Settings};
use crate::providers::CallContext;

/// On one connection. A client need not come back, so the oldest gives way.
const MOST_PARKED: usize = 32;
const LONGEST_PARKED: Duration = Duration::from_secs(15 * 60);

/// What to tell a server that the client can be asked, as JSON. With no call, it is all that some
/// client may offer. Servers ask for roots unprompted, so those are named only under their grant.
pub fn capabilities(settings: &Settings, call: Option<&CallContext>) -> String {
    let mut offered: Object = match call.map(CallContext::client_capabilities) {
        Some(none) if none == "{}" => return none,
        Some(declared) => serde_json::from_str(&declared).unwrap_or_default(),
        None => Object::from_iter([
            ("elicitation".into(), json!({ "form": {}, "url": {} })),
            ("sampling".into(), json!({})),
            ("roots".into(), json!({})),
        ]),
    };
    offered.retain(|key, _| match key.as_str() {
        "roots" => settings.grants.roots,
        key => matches!(key, "elicitation" | "sampling"),
    });
    Value::Object(offered).to_string()
}

/// Refuses the questions that cannot reach the user, so that the server can go on without them.
pub fn refuse_unanswerable(
    questions: &mut Vec<Question>,
    inbox: &Inbox,
    settings: &Settings,
    call: &CallContext,
    incidents: &Incidents,
) {
    let declared: Value = serde_json::from_str(&call.client_capabilities()).unwrap_or_default();
    questions.retain(|question| {
        let (feature, _) = question.method.split_once('/').unwrap_or_default();
        let denial = match feature {
            "sampling" if !settings.grants.sampling => Some(Denial::Sampling),
            "roots" if !settings.grants.roots => Some(Denial::Roots),
            _ => None,
        };
        let reason = match denial {
            Some(denial) => {
                incidents.deny(denial);
                format!("This server has no grant for {feature}")
            }
            None if declared[feature].is_null() => format!("The client does not offer {feature}"),
            None => return true,
        };
        inbox.refuse(&question.id, &reason);
        false
    });
}

/// The calls of one connection that wait for their user, oldest first.
#[derive(Default)]
pub struct ParkedCalls(Mutex<VecDeque<Parked>>);

struct Parked {
    state: String,
    since: Instant,
    inbox: Inbox,
    /// The ids of the questions that have no answer yet. An answer's key is its index here.
    asked: Vec<String>,
    request: Option<Request>,
}

impl Drop for Parked {
    fn drop(&mut self) {
        for id in &self.asked {
            self.inbox.refuse(id, "The user did not answer");
        }
    }
}

impl ParkedCalls {
    pub fn park(
        &self,
        mut request: Request,
        questions: Vec<Question>,
        inbox: &Inbox,
    ) -> InputRequired {
        request.park();
        let split = |(index, Question { id, method, params })| {
            let key = key(index);
            (
                id,
                InputRequest {
                    key,
                    method,
                    params,
                },
            )
        };
        let (asked, requests) = questions.into_iter().enumerate().map(split).unzip();
        let state = unique_state();
        let mut parked = self.0.lock();
        if parked.len() == MOST_PARKED {
            parked.pop_front();
        }
        parked.push_back(Parked {
            state: state.clone(),
            since: Instant::now(),
            inbox: inbox.clone(),
            asked,
            request: Some(request),
        });
        InputRequired {
            requests,
            state: Some(state),
        }
    }

    /// Gives the server the answers of `call`. None if nothing is parked under its state.
    pub fn resume(&self, call: &Arc<CallContext>) -> Option<Request> {
        let mut parked = {
            let mut all = self.0.lock();
            let index = all
                .iter()
                .position(|it| Some(&it.state) == call.state.as_ref())?;
            all.remove(index)?
        };
        let mut request = parked.request.take()?;
        request.resume(call);
        for (index, id) in std::mem::take(&mut parked.asked).into_iter().enumerate() {
            match call.answers.iter().find(|answer| answer.key == key(index)) {
                Some(answer) => parked.inbox.answer(&id, &answer.value),
                None => parked.asked.push(id),
            }
        }
        Some(request)
    }

    /// Cancels those that have waited too long, and says whether any are left.
    pub fn expire(&self) -> bool {
        let mut parked = self.0.lock();
        parked.retain(|it| it.since.elapsed() < LONGEST_PARKED);
        !parked.is_empty()
    }
}

fn key(index: usize) -> String {
    format!("question-{index}")
}

/// The catalog's callers cannot forge a state. It only must not match one from another connection.
fn unique_state() -> String {
    use std::hash::{BuildHasher, RandomState};
    format!("parked-{:x}", RandomState::new().hash_one(Instant::now()))
}
