//! One instance of a plugin, and one call in it under the limits.

use std::sync::Arc;

use wasmtime::component::Instance;
use wasmtime::{AsContext, PoolConcurrencyLimitError, Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::lanes;
use super::state::{ActiveCall, State};
use crate::home::system;
use crate::policy::Limit;
use crate::policy::text::clipped;
use crate::providers::wasm::engine::runtime::{Linked, Runtime};
use crate::providers::wasm::kinds::{Entered, Job, Returned};
use crate::providers::{CallContext, Stop};

/// What the host copies out of a guest at once, unless the output limit needs more.
const USUAL_COPY_LIMIT: u64 = 32 << 20;

pub struct Guest {
    store: Store<State>,
    instance: Option<Instance>,
    linked: Arc<Linked>,
    /// An engine that is in use must not be replaced, or its clock would stop.
    _runtime: Arc<Runtime>,
}

impl Guest {
    pub fn new(runtime: Arc<Runtime>, linked: Arc<Linked>, state: State) -> Self {
        let output = state.plugin.settings.limits.output;
        let mut store = Store::new(&runtime.engine, state);
        store.limiter(|state| &mut state.meter);
        store.epoch_deadline_callback(|store| {
            report_usage(&store);
            // Tokio's own yield lets timers and I/O run first.
            Ok(UpdateDeadline::YieldCustom(
                1,
                Box::pin(tokio::task::yield_now()),
            ))
        });
        let copies = output.saturating_mul(linked.exports.bytes_per_byte());
        store.set_hostcall_fuel(
            copies
                .max(USUAL_COPY_LIMIT)
                .try_into()
                .unwrap_or(usize::MAX),
        );
        Self {
            store,
            instance: None,
            linked,
            _runtime: runtime,
        }
    }

    pub fn own_thread(&self) -> &lanes::OwnThread {
        self.store.data().files.own_thread()
    }

    /// After a trap or a limit, the guest must not be called again.
    pub async fn call<J: Job>(
        &mut self,
        job: J,
        mut context: CallContext,
    ) -> Result<J::Output, Stop> {
        let usage = context.usage.clone();
        let state = self.store.data_mut();
        usage.follow(&state.incidents);
        state.files.begin_call(context.read_only);
        state.net.begin_call(context.traceparent.take());
        state.call = Some(ActiveCall {
            context,
            panic: None,
        });

        let returned = self.enter(job).await;

        report_usage(&self.store);
        self.store.data_mut().files.end_call();
        let outcome = match (usage.noted().limit, returned) {
            (Some(limit), _) => Err(Stop::Limit(limit)),
            (None, Ok(answer)) => answer.map_err(Stop::Failure),
            (None, Err(error)) => Err(self.explain(&error)),
        };
        let state = self.store.data_mut();
        state.call = None;
        if let Some(prints) = state.prints() {
            prints.end_call();
        }
        outcome
    }

    /// Gives a call's worth of fuel, and starts the guest unless it has been.
    async fn instance(&mut self) -> wasmtime::Result<Instance> {
        self.store
            .set_fuel(self.store.data().plugin.settings.limits.fuel)?;
        self.store.set_epoch_deadline(1);
        if let Some(instance) = self.instance {
            return Ok(instance);
        }
        let instance = self.linked.pre.instantiate_async(&mut self.store).await?;
        Ok(*self.instance.insert(instance))
    }

    async fn enter<J: Job>(&mut self, job: J) -> Returned<J::Output> {
        let instance = self.instance().await?;
        job.run(Entered {
            store: &mut self.store,
            instance,
            exports: &self.linked.exports,
        })
        .await
    }

    fn explain(&self, error: &wasmtime::Error) -> Stop {
        let state = self.store.data();
        let cause = error.root_cause().to_string();
        let summary = match error.downcast_ref::<Trap>() {
            Some(Trap::OutOfFuel) => return Stop::Limit(Limit::Fuel),
            Some(Trap::StackOverflow) => "crashed: stack overflow".into(),
            Some(Trap::HostcallFuelExhausted) => return Stop::Limit(Limit::Output),
            _ if let Some(hint) = system::shortage_hint(&cause) => {
                return Stop::Trap(format!("was stopped by the system: {cause}\nhint: {hint}"));
            }
            _ if error.is::<PoolConcurrencyLimitError>() => {
                return Stop::Trap(
                    "could not start: the server is busy. Try again shortly.".into(),
                );
            }
            _ => match (
                state.call.as_ref().and_then(|call| call.panic.as_ref()),
                error.downcast_ref(),
            ) {
                (Some(message), _) => format!("panicked: {message}"),
                (None, Some(I32Exit(status))) => format!("exited with status {status}"),
                (None, None) => format!("crashed: {cause}"),
            },
        };
        state
            .plugin
            .warn(&with_trace(&summary, error.downcast_ref()));
        // Without an SDK to report it, a panic's message is only on stderr.
        let printed = state
            .prints()
            .filter(|_| !self.linked.exports.reports_panics());
        match printed
            .map(|prints| prints.stderr_tail())
            .filter(|tail| !tail.is_empty())
        {
            Some(tail) => Stop::Trap(format!("{summary}\n{tail}")),
            None => Stop::Trap(summary),
        }
    }
}

fn report_usage(store: &impl AsContext<Data = State>) {
    let store = store.as_context();
    let state = store.data();
    if let (Some(call), Ok(left)) = (&state.call, store.get_fuel()) {
        let burnt = state.plugin.settings.limits.fuel.saturating_sub(left);
        call.context.usage.update(burnt, state.meter.held());
    }
}

fn with_trace(summary: &str, trace: Option<&WasmBacktrace>) -> String {
    let frames = trace.map(WasmBacktrace::frames).unwrap_or_default();
    let names = frames.iter().filter_map(|frame| frame.func_name());
    names.fold(summary.to_owned(), |text, name| {
        format!(
            "{text}\n  at {:#}",
            rustc_demangle::demangle(clipped(name, 512))
        )
    })
}
