//! `toolcrib logs`.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Context;
use serde::Deserialize;

use super::show;
use super::term::{self, outln};
use crate::home::Home;
use crate::home::logs::log;
use crate::policy::text::inert_json;

#[derive(clap::Args)]
#[command(after_help = "\
Every server on this home writes to the same log, whichever client started it.

Examples:
  toolcrib logs
  toolcrib logs -f weather")]
pub struct Args {
    /// Show only this plugin
    #[arg(value_parser = show::plugin_name)]
    plugin: Option<String>,
    /// Go on showing new lines
    #[arg(long, short)]
    follow: bool,
    /// How many past entries to show
    #[arg(long, short = 'n', value_name = "COUNT", default_value_t = 200)]
    lines: usize,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

#[derive(Deserialize)]
struct Line {
    time: jiff::Timestamp,
    #[serde(flatten)]
    event: log::LogEvent,
}

impl Args {
    /// None for a line that is about another plugin, or that a killed server left unfinished.
    fn render(&self, text: &str) -> Option<String> {
        let Line { time, event } = serde_json::from_str(text).ok()?;
        if self.plugin.is_some() && self.plugin != event.plugin {
            return None;
        }
        Some(if self.json {
            inert_json(text)
        } else {
            format!("{} {event}", term::local_time(time))
        })
    }
}

pub fn run(args: Args, home: Home) -> anyhow::Result<()> {
    let mut reader = log::journal(&home).read().context("cannot read the log")?;
    let mut latest = VecDeque::new();
    while let Some(line) = reader.next_line()? {
        latest.extend(args.render(&line));
        if latest.len() > args.lines {
            latest.pop_front();
        }
    }
    latest.iter().for_each(|line| outln!("{line}"));
    if !args.follow {
        if latest.is_empty() {
            term::note("Nothing has been logged.");
        }
        return Ok(());
    }
    loop {
        match reader.next_line()? {
            Some(line) => args.render(&line).iter().for_each(|line| outln!("{line}")),
            None => std::thread::sleep(Duration::from_millis(100)),
        }
    }
}
