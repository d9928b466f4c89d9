//! The log that `toolcrib logs` shows. It is fed by `tracing`: an event about a plugin has a
//! `plugin` field, and a line that a guest printed also has the target `guest`.

use std::fmt::{self, Write as _};
use std::io::Write as _;
use std::sync::OnceLock;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

use super::journal::{self, Journal};
use super::spool::{Spool, WhenFull};
use crate::home::Home;
use crate::policy::text::{clipped, one_line, printable};

const FILE_SIZE: u64 = 8 << 20;
const LONGEST_MESSAGE: usize = 64 << 10;

static STDERR: OnceLock<Spool> = OnceLock::new();
static FILE: OnceLock<Spool> = OnceLock::new();

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn journal(home: &Home) -> Journal {
    Journal::new(home, "plugins")
}

/// Sends the events that `shown` lets through to stderr. With a home, it keeps the log there too.
pub fn start(shown: Targets, format: Format, home: Option<&Home>) {
    // A client need not read stderr, and that must not stop the server.
    STDERR.get_or_init(|| {
        let write = |lines: &[u8]| drop(std::io::stderr().write_all(lines));
        Spool::new("stderr", Duration::ZERO, WhenFull::Discard, write)
    });
    let kept = home.map(|home| {
        let journal = journal(home);
        let write = move |lines: &[u8]| drop(journal.append(lines, FILE_SIZE, 1));
        FILE.get_or_init(|| Spool::new("log", Duration::from_millis(50), WhenFull::Discard, write));
        let ours = [("toolcrib", Level::INFO), ("guest", Level::TRACE)];
        ToFile.with_filter(Targets::new().with_targets(ours))
    });
    let subscriber = tracing_subscriber::registry()
        .with(ToStderr(format).with_filter(shown))
        .with(kept);
    let _ = tracing::subscriber::set_global_default(subscriber);
}

/// Writes what is pending. Call it before the process exits.
pub fn flush() {
    [&FILE, &STDERR]
        .into_iter()
        .filter_map(OnceLock::get)
        .for_each(Spool::flush);
}

/// One line of the log, without its time.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct LogEvent {
    pub level: String,
    pub target: String,
    pub plugin: Option<String>,
    pub message: String,
    pub fields: Map<String, Value>,
}

impl LogEvent {
    fn of(event: &Event<'_>) -> Self {
        let about = event.metadata();
        let level = about.level().as_str().to_ascii_lowercase();
        let mut logged = Self {
            level,
            target: about.target().into(),
            ..Self::default()
        };
        event.record(&mut logged);
        logged
    }

    fn write_json(&self, line: &mut Vec<u8>) {
        journal::begin_line(line);
        journal::field(line, "level", &self.level);
        journal::field(line, "target", &self.target);
        journal::field(line, "pid", &std::process::id());
        if let Some(plugin) = &self.plugin {
            journal::field(line, "plugin", plugin);
        }
        journal::field(line, "message", &self.message);
        if !self.fields.is_empty() {
            journal::field(line, "fields", &self.fields);
        }
        journal::end_line(line);
    }
}

/// Later lines are indented, so that no message can pass for another event.
impl fmt::Display for LogEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:<5} ", one_line(&self.level))?;
        if let Some(plugin) = &self.plugin {
            let mark = if self.target == "guest" { " |" } else { ":" };
            write!(f, "{}{mark} ", one_line(plugin))?;
        }
        f.write_str(&printable(self.message.trim_end()).replace('\n', "\n    "))?;
        for (key, value) in &self.fields {
            let text = value
                .as_str()
                .map_or_else(|| value.to_string(), String::from);
            write!(f, " {}={}", one_line(key), one_line(&text))?;
        }
        Ok(())
    }
}

impl Visit for LogEvent {
    fn record_str(&mut self, field: &Field, text: &str) {
        let text = clipped(text, LONGEST_MESSAGE).to_owned();
        match field.name() {
            "message" => self.message = text,
            "plugin" => self.plugin = Some(text),
            name => drop(self.fields.insert(name.into(), text.into())),
        }
    }

    fn record_u64(&mut self, field: &Field, number: u64) {
        self.fields.insert(field.name().into(), number.into());
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        let mut text = String::new();
        let _ = write!(text, "{value:?}");
        self.record_str(field, &text);
    }
}

struct ToStderr(Format);

impl<S: Subscriber> Layer<S> for ToStderr {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let (Some(spool), logged) = (STDERR.get(), LogEvent::of(event)) else {
            return;
        };
        spool.push(|line| match self.0 {
            Format::Json => logged.write_json(line),
            Format::Text => {
                journal::write_time(line);
                let _ = writeln!(line, " {logged}");
            }
        });
    }
}

/// Keeps what is about a plugin, and the server's own warnings.
struct ToFile;

impl<S: Subscriber> Layer<S> for ToFile {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let about = event.metadata();
        if (about.fields().field("plugin").is_some() || *about.level() <= Level::WARN)
            && let Some(spool) = FILE.get()
        {
            let logged = LogEvent::of(event);
            spool.push(|line| logged.write_json(line));
        }
    }
}
