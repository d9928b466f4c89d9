//! The tasks extension: a call that takes long goes on in the background, and its caller polls.
//!
//! rmcp's `TaskManager` knows no callers and has no bounds.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rmcp::ErrorData;
use rmcp::model::{
    CallToolResponse, CreateTaskResult, DetailedTask, InputRequests, InputResponses,
    TASKS_EXTENSION_ID, Task, TaskPayload, TaskStatus,
};
use rmcp::task_manager::current_timestamp;
use serde_json::{Value, json};
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use super::client::ClientHandle;
use super::content::ToolOutput;
use super::message::{self, Verbatim};
use super::question::Continuation;
use super::rounds::{self, Asker, Rounds, Step};
use super::target::Tool;
use crate::catalog::Snapshot;
use crate::policy::Caller;

/// How long a call may take before it becomes a task.
const TASK_AFTER: Duration = Duration::from_secs(2);
/// The same for a tool that says it is slow.
const SLOW_TOOL_TASK_AFTER: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A task is stopped and forgotten this long after it was made.
const LIFETIME: Duration = Duration::from_secs(3600);

/// What one caller, and all together, may have stored.
const PER_CALLER: Quota = Quota {
    tasks: 100,
    bytes: 64 << 20,
};
const OVERALL: Quota = Quota {
    tasks: 10_000,
    bytes: 256 << 20,
};

struct Quota {
    tasks: usize,
    bytes: usize,
}

/// Oldest first.
#[derive(Default)]
pub struct Tasks(Mutex<Vec<Arc<StoredTask>>>);

struct StoredTask {
    id: String,
    caller: Arc<Caller>,
    tool: String,
    client: Arc<ClientHandle>,
    state: Mutex<State>,
    answered: Notify,
    stopped: CancellationToken,
    forgotten: CancellationToken,
}

struct State {
    task: Task,
    /// The result or error as JSON, which takes far less memory than its tree.
    outcome: String,
    /// What the task counts against the quotas: its input, its answers and its outcome.
    bytes: usize,
    /// Whether the client has seen how the task ended.
    is_collected: bool,
    /// Counts the questions, so that no key is used twice in a task.
    round: usize,
    open: InputRequests,
    answers: InputResponses,
}

impl State {
    fn enter(&mut self, status: TaskStatus) {
        if !self.task.status.is_terminal() {
            self.task.status = status;
            self.task.last_updated_at = current_timestamp();
        }
    }
}

/// How long `call` may run before it becomes a task, if it can become one.
pub async fn task_after(call: &Rounds<Tool>) -> Result<Option<Duration>, ErrorData> {
    // Earlier versions lack the extension, and their clients simply wait.
    if call.client.version.has_initialize() {
        return Ok(None);
    }
    let takes_tasks = call.client.takes_tasks();
    let mut snapshot = call.server.catalog.snapshot();
    // Start-up loading may still bring the tool, and with it what it says of tasks.
    if takes_tasks
        && snapshot
            .tool(&call.target.name, &call.request.caller)
            .is_none()
    {
        call.server.ready().await;
        snapshot = call.server.catalog.snapshot();
    }
    let tool = snapshot.tool(&call.target.name, &call.request.caller);
    let support = tool.and_then(|tool| tool.descriptor.get("execution")?["taskSupport"].as_str());
    match (support, takes_tasks) {
        (Some("required"), false) => Err(rounds::missing_capability(
            format!(
                "{} runs as a task, and this client does not offer tasks.",
                call.target.name
            ),
            json!({ "extensions": { TASKS_EXTENSION_ID: {} } }),
        )),
        (Some("forbidden"), _) | (_, false) => Ok(None),
        (Some(_), true) => Ok(Some(SLOW_TOOL_TASK_AFTER)),
        (None, true) => Ok(Some(TASK_AFTER)),
    }
}

/// Runs a round of `call`, and makes a task of it if it outlasts `task_after`.
pub async fn run(
    mut call: Rounds<Tool>,
    continuation: Option<Continuation>,
    answers: InputResponses,
    task_after: Duration,
    done: impl FnOnce(ToolOutput) -> CallToolResponse,
) -> Result<CallToolResponse, ErrorData> {
    let (server, client) = (call.server.clone(), call.client.clone());
    let (caller, tool) = (call.request.caller.clone(), call.target.name.clone());
    let input = call.target.arguments.footprint()
        + client.meta().values().map(footprint).sum::<usize>()
        + answers.values().map(footprint).sum::<usize>();
    let mut round = Box::pin(async move {
        let step = call.step(continuation, answers).await;
        (call, step)
    });
    let (call, step) = match tokio::time::timeout(task_after, &mut round).await {
        Ok(ended) => ended,
        Err(_) => match server
            .tasks
            .admit(StoredTask::new(caller, tool, client), input)
        {
            // With no room for a task, the client waits as one without tasks would.
            None => round.await,
            Some(stored) => {
                stored.client.detach();
                let task = stored.state.lock().task.clone();
                let running = server.running_tasks.token();
                tokio::spawn(async move {
                    let work = async {
                        let _running = running;
                        let (mut call, step) = round.await;
                        call.converse(step?, &*stored).await
                    };
                    server.tasks.keep(&stored, work).await;
                });
                return Ok(CreateTaskResult::new(task).into());
            }
        },
    };
    Ok(match step? {
        Step::Done(output) => done(output),
        Step::Ask(question) => call.suspend(*question).await.into(),
    })
}

/// Roughly the memory that `value` takes.
fn footprint(value: &Value) -> usize {
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(footprint).sum(),
            Value::Object(members) => members
                .iter()
                .map(|(key, value)| key.len() + footprint(value))
                .sum(),
            _ => 0,
        }
}

impl Tasks {
    /// Makes room among the caller's own collected tasks, never among another's.
    fn make_room(all: &mut Vec<Arc<StoredTask>>, caller: &Caller, wanted: &Quota) -> bool {
        if wanted.bytes > PER_CALLER.bytes {
            return false;
        }
        loop {
            let fits = |quota: &Quota, everyone: bool| {
                let counted = all
                    .iter()
                    .filter(|stored| everyone || stored.caller.id == caller.id);
                let sizes = counted.map(|stored| stored.state.lock().bytes);
                let (tasks, bytes) = sizes.fold((0, 0), |(n, sum), size| (n + 1, sum + size));
                tasks + wanted.tasks <= quota.tasks && bytes + wanted.bytes <= quota.bytes
            };
            if fits(&PER_CALLER, false) && fits(&OVERALL, true) {
                return true;
            }
            let finished = |stored: &Arc<StoredTask>| {
                stored.caller.id == caller.id && stored.state.lock().is_collected
            };
            match all.iter().position(finished) {
                Some(oldest) => all.remove(oldest).forgotten.cancel(),
                None => return false,
            }
        }
    }

    fn admit(&self, stored: StoredTask, bytes: usize) -> Option<Arc<StoredTask>> {
        let mut all = self.0.lock();
        stored.state.lock().bytes = bytes;
        let stored = Arc::new(stored);
        let has_room = Self::make_room(&mut all, &stored.caller, &Quota { tasks: 1, bytes });
        has_room.then(|| {
            all.push(stored.clone());
            stored
        })
    }

    /// Runs the task, and holds its outcome until it expires.
    async fn keep(
        &self,
        stored: &StoredTask,
        work: impl Future<Output = Result<ToolOutput, ErrorData>>,
    ) {
        let life = async {
            if let Some(outcome) = stored.stopped.run_until_cancelled(work).await {
                self.finish(stored, outcome);
            }
            stored.forgotten.cancelled().await;
        };
        let _ = tokio::time::timeout(LIFETIME, life).await;
        self.0.lock().retain(|other| other.id != stored.id);
    }

    fn finish(&self, stored: &StoredTask, outcome: Result<ToolOutput, ErrorData>) {
        let (mut status, mut outcome) = match outcome {
            Ok(ToolOutput { result, structured }) => {
                let mut json = Vec::new();
                message::tool_result(&result, structured.as_ref(), &mut json);
                let json = String::from_utf8(json).expect("JSON is UTF-8");
                (TaskStatus::Completed, json)
            }
            Err(error) => (TaskStatus::Failed, json!(error).to_string()),
        };
        let mut all = self.0.lock();
        // Its input and answers went with the call.
        stored.state.lock().bytes = 0;
        let wanted = Quota {
            tasks: 0,
            bytes: outcome.len(),
        };
        if !Self::make_room(&mut all, &stored.caller, &wanted) {
            let problem = "the call ended, but there is no room to store its result";
            (status, outcome) = (
                TaskStatus::Failed,
                json!(ErrorData::internal_error(problem, None)).to_string(),
            );
        }
        let mut state = stored.state.lock();
        state.enter(status);
        state.bytes = outcome.len();
        state.outcome = outcome;
    }

    /// Another caller's task is as unknown as one that never was. So is one begun with other rights,
    /// such as a token with more scopes, unless the caller can still see its tool.
    fn find(&self, id: &str, viewer: &Viewer<'_>) -> Result<Arc<StoredTask>, ErrorData> {
        let stored = self.0.lock().iter().find(|stored| stored.id == id).cloned();
        let is_own = |stored: &Arc<StoredTask>| {
            *stored.caller == *viewer.caller
                || stored.caller.id == viewer.caller.id
                    && viewer.snapshot.tool(&stored.tool, viewer.caller).is_some()
        };
        stored.filter(is_own).ok_or_else(|| {
            ErrorData::invalid_params(
                format!("there is no task {id:.64}; it may have expired"),
                None,
            )
        })
    }

    /// A task that has ended comes with its result or error beside it.
    pub fn get(
        &self,
        id: &str,
        viewer: &Viewer<'_>,
    ) -> Result<(DetailedTask, Option<Verbatim>), ErrorData> {
        let stored = self.find(id, viewer)?;
        let mut state = stored.state.lock();
        state.is_collected = state.task.status.is_terminal();
        let mut task = state.task.clone();
        let mut verbatim = None;
        let mut outcome = |key| {
            let json = state.outcome.clone();
            verbatim = Some(Verbatim { key, json });
            Default::default()
        };
        let payload = match task.status {
            TaskStatus::Completed => TaskPayload::Completed {
                result: outcome("result"),
            },
            TaskStatus::Failed => TaskPayload::Failed {
                error: outcome("error"),
            },
            TaskStatus::Cancelled => TaskPayload::Cancelled,
            TaskStatus::InputRequired => TaskPayload::InputRequired {
                input_requests: state.open.clone(),
            },
            _ => {
                task.status_message = stored.client.status();
                TaskPayload::Working
            }
        };
        Ok((DetailedTask::new(task, payload), verbatim))
    }

    /// Answers to what is not being asked are ignored.
    pub fn update(
        &self,
        id: &str,
        viewer: &Viewer<'_>,
        mut answers: InputResponses,
    ) -> Result<(), ErrorData> {
        let stored = self.find(id, viewer)?;
        let mut all = self.0.lock();
        answers.retain(|key, _| stored.state.lock().open.contains_key(key));
        rounds::check_answers(&answers)?;
        let bytes = answers.values().map(footprint).sum();
        if !Self::make_room(&mut all, &stored.caller, &Quota { tasks: 0, bytes }) {
            return Err(ErrorData::invalid_params(
                "there is no room to store answers this large",
                None,
            ));
        }
        let mut state = stored.state.lock();
        state.bytes += bytes;
        for (key, answer) in answers {
            state.open.remove(&key);
            state.answers.insert(key, answer);
            if state.open.is_empty() {
                state.enter(TaskStatus::Working);
                stored.answered.notify_one();
            }
        }
        Ok(())
    }

    pub fn cancel(&self, id: &str, viewer: &Viewer<'_>) -> Result<(), ErrorData> {
        let stored = self.find(id, viewer)?;
        let mut state = stored.state.lock();
        state.enter(TaskStatus::Cancelled);
        state.is_collected = true;
        stored.stopped.cancel();
        Ok(())
    }
}

/// Who asks after a task, and what they can see now.
pub struct Viewer<'a> {
    pub caller: &'a Caller,
    pub snapshot: Arc<Snapshot>,
}

impl StoredTask {
    fn new(caller: Arc<Caller>, tool: String, client: Arc<ClientHandle>) -> Self {
        let (id, now) = (super::random_id(), current_timestamp());
        let task = Task::new(&id, TaskStatus::Working, &now, &now)
            .with_ttl_ms(LIFETIME.as_millis() as u64)
            .with_poll_interval_ms(POLL_INTERVAL.as_millis() as u64);
        let state = State {
            task,
            outcome: String::new(),
            bytes: 0,
            round: 0,
            is_collected: false,
            open: InputRequests::new(),
            answers: InputResponses::new(),
        };
        Self {
            id,
            caller,
            tool,
            client,
            state: Mutex::new(state),
            answered: Notify::new(),
            stopped: CancellationToken::new(),
            forgotten: CancellationToken::new(),
        }
    }
}

impl Asker for StoredTask {
    async fn ask(&self, requests: InputRequests) -> Result<InputResponses, String> {
        if requests.is_empty() {
            return Ok(InputResponses::new());
        }
        let prefix = {
            let mut state = self.state.lock();
            state.round += 1;
            let prefix = format!("{}-", state.round);
            state.open = requests
                .into_iter()
                .map(|(key, request)| (format!("{prefix}{key}"), request))
                .collect();
            state.enter(TaskStatus::InputRequired);
            prefix
        };
        tokio::select! {
            biased;
            () = self.answered.notified() => {}
            () = self.client.gone() => return Err("the server is stopping".into()),
        }
        let answers = std::mem::take(&mut self.state.lock().answers);
        Ok(answers
            .into_iter()
            .map(|(key, answer)| (key[prefix.len()..].to_owned(), answer))
            .collect())
    }
}
