//! Gives each of a plugin's requests an instance, and a thread to run on.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::Semaphore;

use super::guest::Guest;
use super::kept::KeptInstances;
use super::lanes;
use super::state::State;
use crate::json::Json;
use crate::model::{
    Completion, CompletionQuery, Description, Page, PromptResult, ResourceContents, ToolResult,
};
use crate::policy::{Caller, Instance};
use crate::providers::wasm::engine::program::Program;
use crate::providers::wasm::kinds::{CallTool, GetPrompt, Job, ListResources, ReadResource};
use crate::providers::{CallContext, PluginContext, Provider, Reply, Runner, Stop};

/// On a busy machine a quick call or two can look slow, for having lost the core.
const SLOW_STREAK: u32 = 3;

impl Provider for Program {
    fn description(&self) -> &Arc<Description> {
        &self.description
    }

    fn runner(self: Arc<Self>, plugin: &Arc<PluginContext>) -> Box<dyn Runner> {
        Box::new(WasmRunner::new(self, plugin))
    }
}

pub struct WasmRunner {
    program: Arc<Program>,
    plugin: Arc<PluginContext>,
    kept: Option<Arc<KeptInstances>>,
    is_compiled: AtomicBool,
    /// How many calls in a row were not quick: the best guess at how long the next will take.
    slow_calls: AtomicU32,
}

fn could_not_start(error: impl Into<anyhow::Error>) -> Stop {
    Stop::Trap(format!("could not start: {:#}", error.into()))
}

impl WasmRunner {
    pub fn new(program: Arc<Program>, plugin: &Arc<PluginContext>) -> Self {
        let description = &program.description;
        let wanted = plugin.settings.instance.map(|it| it == Instance::Kept);
        // A command runs once, by its nature.
        let keep =
            !description.is_single_tool && wanted.unwrap_or(description.manifest.keep_instance);
        Self {
            kept: keep.then(|| KeptInstances::new(&program.sandbox)),
            plugin: plugin.clone(),
            is_compiled: AtomicBool::new(false),
            slow_calls: AtomicU32::new(0),
            program,
        }
    }

    /// Dropping the future stops the guest.
    pub async fn run<J: Job>(&self, job: J, mut call: CallContext) -> Reply<J::Output> {
        let slot = self.kept.as_ref().map(|kept| kept.slot(&call.caller.id));
        let mut guest = match slot.as_ref().and_then(|slot| slot.take()) {
            Some(guest) => guest,
            None => {
                let (runtime, linked) = self.program.link().await.map_err(could_not_start)?;
                let state = State::new(&self.program.sandbox.egress, &self.plugin, &call.caller);
                Guest::new(runtime, linked, state)
            }
        };
        let thread = guest.own_thread().clone();
        let work = async move {
            // A call that hangs in a file operation keeps its turn, which bounds how many can.
            let _turn = std::mem::take(&mut call.turn);
            let outcome = guest.call(job, call).await;
            match slot {
                Some(slot) if matches!(outcome, Ok(_) | Err(Stop::Failure(_))) => slot.put(guest),
                _ => drop(guest),
            }
            outcome
        };
        let mut streak = Streak {
            slow_calls: &self.slow_calls,
            was_quick: false,
        };
        let inline = self.slow_calls.load(Relaxed) < SLOW_STREAK;
        let running = lanes::run(&self.program.sandbox, inline, thread, work.boxed());
        let (outcome, busy) = running.await.map_err(could_not_start)?;
        streak.was_quick = busy < lanes::QUICK;
        outcome
    }
}

/// Counts a call when it is dropped, so that one that is stopped counts as slow.
struct Streak<'a> {
    slow_calls: &'a AtomicU32,
    was_quick: bool,
}

impl Drop for Streak<'_> {
    fn drop(&mut self) {
        let next = |before| match self.was_quick {
            true => (before > 0).then_some(0),
            false => (before < SLOW_STREAK).then_some(before + 1),
        };
        self.slow_calls.try_update(Relaxed, Relaxed, next).ok();
    }
}

#[async_trait]
impl Runner for WasmRunner {
    fn caller_queue(&self, caller: &Caller) -> Option<Arc<Semaphore>> {
        Some(self.kept.as_ref()?.slot(&caller.id).queue.clone())
    }

    fn prepare<'a>(&'a self, _: &'a CallContext) -> Option<BoxFuture<'a, Reply<()>>> {
        let compile = async {
            self.program.link().await.map_err(could_not_start)?;
            self.is_compiled.store(true, Relaxed);
            Ok(())
        };
        (!self.is_compiled.load(Relaxed)).then(|| compile.boxed())
    }

    async fn call_tool(
        &self,
        name: &str,
        arguments: &Json,
        call: CallContext,
    ) -> Reply<ToolResult> {
        let (name, arguments) = (name.to_owned(), arguments.text().to_owned());
        self.run(CallTool { name, arguments }, call).await
    }

    async fn list_resources(&self, cursor: Option<&str>, call: CallContext) -> Reply<Page> {
        self.run(ListResources(cursor.map(Into::into)), call).await
    }

    async fn read_resource(&self, uri: &str, call: CallContext) -> Reply<Vec<ResourceContents>> {
        self.run(ReadResource(uri.into()), call).await
    }

    async fn get_prompt(&self, name: &str, json: &str, call: CallContext) -> Reply<PromptResult> {
        let (name, arguments) = (name.to_owned(), json.to_owned());
        self.run(GetPrompt { name, arguments }, call).await
    }

    async fn complete(&self, query: CompletionQuery, call: CallContext) -> Reply<Completion> {
        self.run(query, call).await
    }
}
