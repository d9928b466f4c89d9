//! One span for each call, exported over OTLP where the standard variables name a collector.

use std::collections::HashMap;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{
    Span as _, SpanContext, SpanKind, Status, TraceContextExt, TraceFlags, TraceState, Tracer,
    TracerProvider,
};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, SpanData, SpanExporter};

use crate::home::logs::audit::{Outcome, Record};

/// Says that the trace id is random, which stays true of every span in the trace.
const RANDOM_TRACE_ID: TraceFlags = TraceFlags::new(0x02);

static EXPORT: OnceLock<Option<Export>> = OnceLock::new();

struct Export {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

impl Export {
    fn get() -> Option<&'static Self> {
        let start = || {
            variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
                .or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"))?;
            if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true"))
                || variable("OTEL_TRACES_EXPORTER").is_some_and(|value| value == "none")
            {
                return None;
            }
            Self::start()
                .inspect_err(|error| tracing::warn!("traces are not exported: {error:#}"))
                .ok()
        };
        EXPORT.get_or_init(start).as_ref()
    }

    fn start() -> anyhow::Result<Self> {
        let protocol = variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL")
            .or_else(|| variable("OTEL_EXPORTER_OTLP_PROTOCOL"));
        if let Some(other) = protocol.filter(|protocol| protocol != "http/protobuf") {
            anyhow::bail!("the OTLP protocol must be http/protobuf (port 4318), not {other:?}");
        }
        let exporter = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .build()?;
        let mut resource = Resource::builder()
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let named = variable("OTEL_SERVICE_NAME").is_some()
            || variable("OTEL_RESOURCE_ATTRIBUTES")
                .is_some_and(|all| all.contains("service.name="));
        if !named {
            resource = resource.with_service_name("toolcrib");
        }
        let provider = SdkTracerProvider::builder()
            .with_resource(resource.build())
            .with_batch_exporter(Reported(exporter, AtomicBool::new(false)))
            .build();
        let tracer = provider.tracer("toolcrib");
        Ok(Self { provider, tracer })
    }
}

/// An exporter, and whether it is failing. The SDK itself keeps quiet about that.
#[derive(Debug)]
struct Reported(opentelemetry_otlp::SpanExporter, AtomicBool);

impl SpanExporter for Reported {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.0.export(batch).await;
        let was_failing = self.1.swap(outcome.is_err(), Ordering::Relaxed);
        if let (Err(error), false) = (&outcome, was_failing) {
            tracing::warn!("traces were not exported: {error}");
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.0.set_resource(resource);
    }
}

/// Sets up the export now, which the first call would otherwise do.
pub fn start_traces() {
    Export::get();
}

/// Exports the spans that are pending. Call it before the process exits.
pub fn flush() {
    if let Some(Some(export)) = EXPORT.get()
        && let Err(error) = export.provider.force_flush()
    {
        tracing::warn!("the last traces were not exported: {error}");
    }
}

/// The span of one call.
pub struct Span(Option<Box<Traced>>);

struct Traced {
    /// Ours if traces are exported. Otherwise the client's, which passes through.
    context: SpanContext,
    exported: Option<opentelemetry_sdk::trace::Span>,
}

impl Span {
    /// Continues the client's trace, if it sent one.
    pub fn start(method: &str, target: &str, traceparent: Option<&str>) -> Self {
        let parent = traceparent.and_then(parse);
        let Some(export) = Export::get() else {
            return Self(parent.map(|context| {
                Box::new(Traced {
                    context,
                    exported: None,
                })
            }));
        };
        let flags = parent.as_ref().map(SpanContext::trace_flags);
        let flags = flags.unwrap_or_default() & RANDOM_TRACE_ID;
        let parent = match parent {
            Some(parent) => Context::new().with_remote_span_context(parent),
            None => Context::new(),
        };
        let span = export
            .tracer
            .span_builder(format!("{method} {target}").trim_end().to_owned())
            .with_kind(SpanKind::Server)
            .start_with_context(&export.tracer, &parent);
        let own = span.span_context();
        Self(Some(Box::new(Traced {
            context: with_flags(own, flags.with_sampled(own.is_sampled())),
            exported: Some(span),
        })))
    }

    /// The `traceparent` header for the call's outgoing requests.
    pub fn traceparent(&self) -> Option<String> {
        let context = &self.0.as_ref()?.context;
        let (trace, span) = (context.trace_id(), context.span_id());
        let flags = context.trace_flags().to_u8();
        Some(format!("00-{trace}-{span}-{flags:02x}"))
    }

    pub fn trace_id(&self) -> Option<String> {
        Some(self.0.as_ref()?.context.trace_id().to_string())
    }

    /// Ends the span and counts the call.
    pub fn finish(&mut self, record: &Record<'_>) {
        super::metrics::called(record);
        let Some(mut span) = self.0.as_mut().and_then(|traced| traced.exported.take()) else {
            return;
        };
        let outcome = record.outcome.label();
        let number = |n: u64| i64::try_from(n).unwrap_or(i64::MAX);
        // The client chose the id, and the exporter's queue is bounded by count alone.
        let request_id: String = record.request_id.chars().take(128).collect();
        span.set_attributes([
            KeyValue::new("mcp.method.name", record.method),
            KeyValue::new("jsonrpc.request.id", request_id),
            KeyValue::new("toolcrib.caller", record.caller.to_owned()),
            KeyValue::new("toolcrib.plugin", record.plugin.to_owned()),
            KeyValue::new("toolcrib.outcome", outcome),
            KeyValue::new("toolcrib.fuel", number(record.fuel)),
            KeyValue::new("toolcrib.peak_memory", number(record.peak_memory)),
        ]);
        if record.method == "tools/call" {
            span.set_attribute(KeyValue::new("gen_ai.tool.name", record.target.to_owned()));
        }
        if !matches!(record.outcome, Outcome::Ok | Outcome::InputRequired) {
            span.set_attribute(KeyValue::new("error.type", outcome));
            span.set_status(Status::error(outcome));
        }
        span.end();
    }
}

fn parse(traceparent: &str) -> Option<SpanContext> {
    // Today's form has 55 characters, and a later one may add some.
    if !(55..=512).contains(&traceparent.len()) {
        return None;
    }
    let carrier = HashMap::from([("traceparent".to_owned(), traceparent.to_owned())]);
    let context = TraceContextPropagator::new().extract_with_context(&Context::new(), &carrier);
    // The library clears every flag but `sampled`.
    let flags = u8::from_str_radix(traceparent.trim().split('-').nth(3)?, 16).ok()?;
    let parent = with_flags(context.span().span_context(), TraceFlags::new(flags));
    Some(parent).filter(SpanContext::is_valid)
}

fn with_flags(context: &SpanContext, flags: TraceFlags) -> SpanContext {
    let (trace, span) = (context.trace_id(), context.span_id());
    SpanContext::new(trace, span, flags, context.is_remote(), TraceState::NONE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_traceparent_is_continued() {
        let valid = "00-0af7651916cd43dd8448eb211c80319c-00f067aa0ba902b7-01";
        let context = parse(valid).unwrap();
        assert_eq!(context.trace_id().to_string(), valid[3..35]);
        assert_eq!(context.span_id().to_string(), valid[36..52]);
        let zeros = format!("00-{}-00f067aa0ba902b7-01", "0".repeat(32));
        let injected = format!("{valid}\r\nx: y");
        for invalid in ["", "00-1-1-01", &zeros, &injected, &valid.to_uppercase()] {
            assert_eq!(parse(invalid), None, "{invalid}");
        }
    }
}
