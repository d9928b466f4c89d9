//! One instance of a plugin, and one call in it under the limits.

use std::sync::Arc;

use wasmtime::component::Instance;
use wasmtime::{AsContext, PoolConcurrencyLimitError, Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::I32Exit;

use super::lanes;
use super::state::{Call, State};
use crate::home::system;
use crate::policy::{Caller, Limit};
use crate::providers::wasm::engine::runtime::{Linked, Runtime};
use crate::providers::wasm::kinds::{Entered, Job, Returned};
use crate::providers::wasm::plugin::Plugin;
use crate::providers::wasm::{Round, Stop};

/// What the host copies out of a guest at once, unless the output limit needs more.
const USUAL_COPY_LIMIT: u64 = 32 << 20;

/// Clearing this much memory takes about a millisecond.
const SMALL_GROWTH: u64 = 8 << 20;

pub struct Guest {
    store: Store<State>,
    instance: Option<Instance>,
    held_at_start: u64,
    linked: Arc<Linked>,
    /// An engine that is in use must not be replaced, or its clock would stop.
    runtime: Arc<Runtime>,
}

impl Guest {
    pub fn new(
        runtime: Arc<Runtime>,
        linked: Arc<Linked>,
        plugin: &Arc<Plugin>,
        caller: &Arc<Caller>,
    ) -> Self {
        Self::with_state(
            runtime,
            linked,
            State::new(plugin, &plugin.settings, caller),
        )
    }

    fn with_state(runtime: Arc<Runtime>, linked: Arc<Linked>, state: State) -> Self {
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
            held_at_start: 0,
            linked,
            runtime,
        }
    }

    /// Drops this instance and starts a new one, with no grants until it is assigned to a caller.
    /// None if the guest cannot start so, or used WASI in starting.
    pub async fn into_spare(self) -> Option<Self> {
        let Self {
            store,
            linked,
            runtime,
            ..
        } = self;
        let plugin = store.data().plugin.clone();
        drop(store);
        let state = State::new(&plugin, &Arc::default(), &Arc::new(Caller::local()));
        let mut spare = Self::with_state(runtime, linked, state);
        spare.instance().await.ok()?;
        spare.store.data().is_untouched().then_some(spare)
    }

    pub fn assigned_to(mut self, caller: &Arc<Caller>) -> Self {
        self.store.data_mut().assign(caller);
        self
    }

    pub fn own_thread(&self) -> &lanes::OwnThread {
        self.store.data().files.own_thread()
    }

    /// Clearing much memory would hold up whichever thread does it later.
    pub fn is_quick_to_drop(&self) -> bool {
        self.store.data().meter.held() <= self.held_at_start + SMALL_GROWTH
    }

    /// Ends its requests and closes its files, for a guest that will not run again.
    pub fn close_handles(&mut self) {
        self.store.data_mut().table = Default::default();
    }

    /// After a trap or a limit, the guest must not be called again.
    pub async fn call<J: Job>(&mut self, job: J, mut round: Round) -> Result<J::Output, Stop> {
        let usage = round.usage.clone();
        let state = self.store.data_mut();
        usage.follow(&state.incidents);
        state.files.begin_call(round.read_only);
        state.net.begin_call(round.traceparent.take());
        state.call = Some(Call {
            round,
            panic: None,
            progress: None,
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
        self.held_at_start = self.store.data().meter.held();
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
            .log_crash(&summary, error.downcast_ref::<WasmBacktrace>());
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
        call.round.usage.update(burnt, state.meter.held());
    }
}
