//! What `/metrics` shows. No label holds text that a client chose.

use std::sync::OnceLock;

use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::home::logs::audit::Record;
use crate::home::logs::audit::refusals::RefusalReason;

pub const CONTENT_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

static METRICS: OnceLock<Metrics> = OnceLock::new();

type Names = [(&'static str, String); 2];
type Classes = [(&'static str, &'static str); 2];
type Plugin = [(&'static str, String); 1];

struct Metrics {
    registry: Registry,
    calls: Family<(Names, Classes), Counter>,
    refusals: Family<[(&'static str, &'static str); 1], Counter>,
    duration: Family<Plugin, Histogram>,
    fuel: Family<Plugin, Counter>,
    memory: Family<Plugin, Histogram>,
    queue: Family<Plugin, Gauge>,
    breakers: Family<Plugin, Gauge>,
    reloads: Family<Names, Counter>,
    responses: Family<[(&'static str, u16); 1], Counter>,
    connections: Gauge,
    sessions: Gauge,
}

fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
    registry.register(name, help, metric.clone());
    metric
}

fn histograms(make: fn() -> Histogram) -> Family<Plugin, Histogram> {
    Family::new_with_constructor(make)
}

impl Metrics {
    fn new() -> Self {
        let mut registry = Registry::with_prefix("toolcrib");
        let all = &mut registry;
        Self {
            calls: add(all, "calls", "Calls that ended", Family::default()),
            refusals: add(
                all,
                "refusals",
                "Requests that were refused before they ran",
                Family::default(),
            ),
            duration: add(
                all,
                "call_duration_seconds",
                "How long calls took",
                histograms(|| Histogram::new([1e-4, 1e-3, 5e-3, 0.025, 0.1, 0.5, 2.5, 10., 60.])),
            ),
            fuel: add(all, "fuel", "Fuel that calls burnt", Family::default()),
            memory: add(
                all,
                "call_memory_bytes",
                "The most memory that each call held",
                histograms(|| Histogram::new(exponential_buckets(f64::from(1 << 20), 4., 7))),
            ),
            queue: add(
                all,
                "queued_calls",
                "Calls that wait for their turn",
                Family::default(),
            ),
            breakers: add(
                all,
                "breaker_open",
                "1 while a plugin's other side is taken to be down",
                Family::default(),
            ),
            reloads: add(all, "reloads", "Loads of plugin files", Family::default()),
            responses: add(
                all,
                "http_responses",
                "Replies by status",
                Family::default(),
            ),
            connections: add(
                all,
                "http_connections",
                "Open connections",
                Gauge::default(),
            ),
            sessions: add(all, "http_sessions", "Sessions held", Gauge::default()),
            registry,
        }
    }
}

/// Starts counting.
pub fn enable() {
    METRICS.get_or_init(Metrics::new);
}

/// Everything counted so far, in Prometheus's text format.
pub fn render(connections: usize, sessions: usize) -> String {
    let metrics = METRICS.get_or_init(Metrics::new);
    metrics.connections.set(connections as i64);
    metrics.sessions.set(sessions as i64);
    let mut text = String::new();
    prometheus_text::encode(&mut text, &metrics.registry).expect("a String takes any text");
    text
}

pub(super) fn called(record: &Record<'_>) {
    let Some(metrics) = METRICS.get() else { return };
    let plugin = [("plugin", record.plugin.to_owned())];
    let seconds = record.duration.as_secs_f64();
    metrics.duration.get_or_create(&plugin).observe(seconds);
    metrics.fuel.get_or_create(&plugin).inc_by(record.fuel);
    let bytes = record.peak_memory as f64;
    metrics.memory.get_or_create(&plugin).observe(bytes);

    let [plugin] = plugin;
    let tool = match record.method {
        "tools/call" => record.target,
        _ => "",
    };
    let outcome = record.outcome.label();
    let labels = (
        [plugin, ("tool", tool.to_owned())],
        [("method", record.method), ("outcome", outcome)],
    );
    metrics.calls.get_or_create(&labels).inc();
}

pub fn refused(reason: RefusalReason) {
    if let Some(metrics) = METRICS.get() {
        let labels = [("reason", reason.label())];
        metrics.refusals.get_or_create(&labels).inc();
    }
}

/// Moves the count of calls that wait for their turn in `plugin`.
pub fn queue_changed(plugin: &str, by: i64) {
    if let Some(metrics) = METRICS.get() {
        let labels = [("plugin", plugin.to_owned())];
        metrics.queue.get_or_create(&labels).inc_by(by);
    }
}

pub fn breaker_changed(plugin: &str, is_open: bool) {
    if let Some(metrics) = METRICS.get() {
        let labels = [("plugin", plugin.to_owned())];
        metrics.breakers.get_or_create(&labels).set(is_open.into());
    }
}

/// Counts a load of a plugin's file.
pub fn loaded(plugin: &str, succeeded: bool) {
    if let Some(metrics) = METRICS.get() {
        let outcome = if succeeded { "ok" } else { "failed" };
        let labels = [("plugin", plugin.to_owned()), ("outcome", outcome.into())];
        metrics.reloads.get_or_create(&labels).inc();
        // So that the queue reads 0, not absent, before any call has waited.
        queue_changed(plugin, 0);
    }
}

pub fn responded(status: u16) {
    if let Some(metrics) = METRICS.get() {
        metrics.responses.get_or_create(&[("status", status)]).inc();
    }
}
