//! `toolcrib audit`.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use jiff::Timestamp;
use serde_json::json;
use strum::VariantNames;

use super::show;
use super::term::{self, outln};
use crate::home::Home;
use crate::home::logs::audit::refusals::{self, RefusalReason};
use crate::home::logs::audit::{self, Outcome, StoredRecord};
use crate::policy::Time;
use crate::policy::text::inert_json;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolcrib audit --outcome denied --since 1d
  toolcrib audit --outcome refused --caller token:ci
  toolcrib audit --summary --since 2027-01-01
  toolcrib audit --plugin fetch --json")]
pub struct Args {
    /// Only calls of this plugin
    #[arg(long, value_name = "NAME", value_parser = show::plugin_name)]
    plugin: Option<String>,
    /// Only calls of this tool or prompt, by its listed name
    #[arg(long, value_name = "NAME")]
    tool: Option<String>,
    /// Only calls by this caller
    #[arg(long, value_name = "ID")]
    caller: Option<String>,
    /// Only calls that ended so; `denied` includes each call that lacked a grant, and `refused` never ran
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Outcome::VARIANTS.iter().chain([&refusals::OUTCOME])))]
    outcome: Vec<String>,
    /// Only requests that were refused for this reason
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(RefusalReason::VARIANTS))]
    reason: Vec<String>,
    /// Only calls since a date or time, or in the last stretch such as 30m or 7d
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// How many of the latest calls to show [default: 50; all with --json]
    #[arg(long, short = 'n', value_name = "COUNT", conflicts_with = "summary")]
    lines: Option<usize>,
    /// Show counts and times for each tool
    #[arg(long)]
    summary: bool,
    /// Print JSON Lines
    #[arg(long)]
    json: bool,
}

fn moment(text: &str) -> Result<Timestamp, String> {
    let local = || {
        text.parse::<jiff::civil::DateTime>()?
            .to_zoned_datetime(jiff::tz::TimeZone::system())
    };
    let ago = |span: Time| Timestamp::now().checked_sub(span.0).ok();
    (text.parse().ok())
        .or_else(|| Some(local().ok()?.timestamp()))
        .or_else(|| ago(text.parse().ok()?))
        .ok_or_else(|| {
            "write a stretch such as 30m or 7d, or a time such as 2027-01-31T09:00".into()
        })
}

impl Args {
    fn matches(&self, record: &StoredRecord) -> bool {
        let is = |wanted: &Option<String>, found: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        };
        let ended = |outcome: &String| {
            *outcome == record.outcome || (outcome == "denied" && !record.denials.is_empty())
        };
        let is_for = |reason: &String| Some(reason) == record.reason.as_ref();
        is(&self.plugin, &record.plugin)
            && is(&self.tool, &record.target)
            && is(&self.caller, &record.caller)
            && (self.outcome.is_empty() || self.outcome.iter().any(ended))
            && (self.reason.is_empty() || self.reason.iter().any(is_for))
            && self.since.is_none_or(|since| record.time >= since)
    }

    /// Hands each matching call to `visit`, oldest first, and says how many there were.
    fn scan(&self, home: &Home, mut visit: impl FnMut(StoredRecord, &str)) -> Result<usize> {
        let mut count = 0;
        let damaged = audit::read(home, |record, line| {
            if self.matches(&record) {
                count += 1;
                visit(record, &line);
            }
        });
        let damaged = damaged.context("cannot read the audit log")?;
        if damaged > 0 {
            term::warning(format!(
                "lines of the audit log that cannot be read: {damaged}"
            ));
        }
        Ok(count)
    }
}

pub fn run(args: Args, home: Home) -> Result<()> {
    let count = match (args.summary, args.json, args.lines) {
        (true, ..) => summarise(&args, &home)?,
        (_, true, None) => args.scan(&home, |_, line| outln!("{}", inert_json(line)))?,
        (_, _, lines) => show_latest(&args, &home, lines.unwrap_or(50))?,
    };
    if count == 0 {
        term::note("No such calls are on record.");
    }
    Ok(())
}

fn took(micros: u64) -> String {
    format!("{:.1?}", Duration::from_micros(micros))
}

fn show_latest(args: &Args, home: &Home, most: usize) -> Result<usize> {
    let mut latest = VecDeque::new();
    let count = args.scan(home, |record, line| {
        latest.push_back((record, line.to_owned()));
        if latest.len() > most {
            latest.pop_front();
        }
    })?;
    let mut rows = Vec::new();
    for (call, line) in latest {
        if args.json {
            outln!("{}", inert_json(&line));
            continue;
        }
        let time = term::local_time(call.time).to_string();
        let (took, denied) = match (call.reason, call.count) {
            (None, _) => (took(call.duration_us), call.denials.join(", ")),
            (Some(reason), 1) => (String::new(), reason),
            (Some(reason), count) => (String::new(), format!("{reason}, {count} times")),
        };
        rows.push([time, call.caller, call.target, call.outcome, took, denied]);
    }
    let heading = ["TIME", "CALLER", "TOOL", "OUTCOME", "TOOK", "DENIED"];
    term::table(heading, &rows);
    if count > most && !args.json {
        term::note(format!(
            "These are the last {most} of {count} records; -n shows more."
        ));
    }
    Ok(count)
}

#[derive(Default)]
struct Tally {
    outcomes: BTreeMap<String, u64>,
    /// Refusals took no time, and are left out.
    micros: Vec<u64>,
}

fn summarise(args: &Args, home: &Home) -> Result<usize> {
    let mut tallies = BTreeMap::<(String, String), Tally>::new();
    let count = args.scan(home, |call, _| {
        let tally = tallies.entry((call.plugin, call.target)).or_default();
        *tally.outcomes.entry(call.outcome).or_default() += call.count;
        if call.reason.is_none() {
            tally.micros.push(call.duration_us);
        }
    })?;
    let mut rows = Vec::new();
    for ((plugin, target), tally) in tallies {
        let (outcomes, mut micros) = (tally.outcomes, tally.micros);
        micros.sort_unstable();
        let calls: u64 = outcomes.values().sum();
        let (median, slowest) = (micros.get(micros.len() / 2), micros.last());
        if args.json {
            let line = json!({
                "plugin": plugin, "target": target, "calls": calls,
                "median_us": median.unwrap_or(&0), "slowest_us": slowest.unwrap_or(&0),
                "outcomes": outcomes,
            });
            outln!("{}", inert_json(&line.to_string()));
        } else {
            let counts = outcomes.iter().map(|(outcome, n)| format!("{n} {outcome}"));
            let counts = Vec::from_iter(counts).join(", ");
            let time = |micros: Option<&u64>| micros.copied().map(took).unwrap_or_default();
            let (median, slowest) = (time(median), time(slowest));
            rows.push([plugin, target, calls.to_string(), median, slowest, counts]);
        }
    }
    let heading = ["PLUGIN", "TOOL", "CALLS", "MEDIAN", "SLOWEST", "OUTCOMES"];
    term::table(heading, &rows);
    Ok(count)
}
