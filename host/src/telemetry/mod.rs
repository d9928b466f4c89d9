//! Metrics and traces. Both cost nothing until they are switched on.

pub mod metrics;
mod traces;

pub use metrics::{loaded, queue_changed};
pub use traces::{Span, flush, start_traces};
