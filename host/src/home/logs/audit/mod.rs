//! The audit log: one JSON line for each call, and for each refusal.

pub mod refusals;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use self::refusals::{Refusal, RefusalLog};
use super::journal::{self, Journal, Reader};
use super::spool::{Spool, WhenFull};
use crate::home::Home;
use crate::policy::text::clipped;
use crate::policy::{Config, Denial};

#[derive(Debug, Clone, Copy, PartialEq, Eq, strum::IntoStaticStr, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    Ok,
    BadArguments,
    ToolError,
    Denied,
    Limit,
    Trap,
    Cancelled,
    /// The round ended with a question for the client.
    InputRequired,
}

impl Outcome {
    pub fn label(self) -> &'static str {
        self.into()
    }
}

#[derive(Debug)]
pub struct Record<'a> {
    pub caller: &'a str,
    pub request_id: &'a str,
    pub trace_id: Option<&'a str>,
    pub plugin: &'a str,
    pub digest: &'a str,
    /// The MCP method.
    pub method: &'static str,
    /// The listed name of the tool or prompt, or a URI's scheme.
    pub target: &'a str,
    pub outcome: Outcome,
    pub duration: Duration,
    pub fuel: u64,
    pub peak_memory: u64,
    pub denials: &'a [Denial],
}

/// The parts of a line that `toolcrib audit` reads back.
#[derive(Debug, Deserialize)]
pub struct StoredRecord {
    pub time: jiff::Timestamp,
    pub caller: String,
    pub plugin: String,
    pub target: String,
    pub outcome: String,
    pub duration_us: u64,
    #[serde(default)]
    pub denials: Vec<String>,
    /// Only a refusal has one.
    pub reason: Option<String>,
    /// How many requests the line stands for.
    #[serde(default = "one")]
    pub count: u64,
}

fn one() -> u64 {
    1
}

const CALLS: &str = "audit";
const REFUSALS: &str = "refusals";

/// Dropping it writes what is pending.
pub struct AuditLog {
    calls: Option<Spool>,
    refusals: Option<Arc<RefusalLog>>,
}

impl AuditLog {
    /// Touches no file until the first record.
    pub fn open(home: &Home, config: &Config) -> anyhow::Result<Self> {
        let spool = |stem| config.audit.enabled.then(|| spool(home, config, stem));
        Ok(Self {
            calls: spool(CALLS),
            refusals: spool(REFUSALS).map(RefusalLog::new),
        })
    }

    /// On every call's path: well under a microsecond, with no system call as a rule.
    pub fn record(&self, record: &Record<'_>) {
        if let Some(calls) = &self.calls {
            calls.push(|line| write_line(line, record));
        }
    }

    pub fn record_refusal(&self, refusal: Refusal<'_>) {
        if let Some(refusals) = &self.refusals {
            refusals.record(refusal);
        }
    }

    pub fn flush(&self) {
        if let (Some(calls), Some(refusals)) = (&self.calls, &self.refusals) {
            calls.flush();
            refusals.flush();
        }
    }
}

fn spool(home: &Home, config: &Config, stem: &'static str) -> Spool {
    let (journal, audit) = (Journal::new(home, stem), config.audit.clone());
    let mut is_failing = false;
    let write = move |lines: &[u8]| {
        let written = journal.append(lines, audit.file_size.0, audit.keep);
        if let (Err(error), false) = (&written, is_failing) {
            tracing::error!(
                "cannot write the audit log {}: {error}",
                journal.path(0).display()
            );
        }
        is_failing = written.is_err();
    };
    Spool::new(stem, Duration::from_millis(100), WhenFull::Wait, write)
}

/// Hands each call and refusal to `visit` with its line, oldest first. Returns how many lines
/// could not be read.
pub fn read(home: &Home, mut visit: impl FnMut(StoredRecord, String)) -> io::Result<usize> {
    let mut damaged = 0;
    let mut next = |reader: &mut Reader| -> io::Result<Option<(StoredRecord, String)>> {
        while let Some(line) = reader.next_line()? {
            match serde_json::from_str(&line) {
                Ok(record) => return Ok(Some((record, line))),
                Err(_) => damaged += 1,
            }
        }
        Ok(None)
    };
    let mut calls = Journal::new(home, CALLS).read()?;
    let mut refusals = Journal::new(home, REFUSALS).read()?;
    let mut refusal = next(&mut refusals)?;
    loop {
        let call = next(&mut calls)?;
        let until = call.as_ref().map(|(call, _)| call.time);
        while let Some((record, line)) =
            refusal.take_if(|(record, _)| until.is_none_or(|until| record.time < until))
        {
            visit(record, line);
            refusal = next(&mut refusals)?;
        }
        match call {
            Some((record, line)) => visit(record, line),
            None => return Ok(damaged),
        }
    }
}

fn write_line(line: &mut Vec<u8>, record: &Record<'_>) {
    // A client picks its request's id, and must not be able to fill the log with it.
    let text =
        |line: &mut Vec<u8>, key: &str, value: &str| journal::field(line, key, clipped(value, 256));
    journal::begin_line(line);
    text(line, "caller", record.caller);
    text(line, "request_id", record.request_id);
    if let Some(id) = record.trace_id {
        text(line, "trace_id", id);
    }
    text(line, "plugin", record.plugin);
    text(line, "digest", record.digest);
    text(line, "method", record.method);
    text(line, "target", record.target);
    text(line, "outcome", record.outcome.label());
    journal::field(line, "duration_us", &(record.duration.as_micros() as u64));
    journal::field(line, "fuel", &record.fuel);
    journal::field(line, "peak_memory", &record.peak_memory);
    let denials: Vec<String> = record.denials.iter().map(Denial::audit_label).collect();
    journal::field(line, "denials", &denials);
    journal::end_line(line);
}
