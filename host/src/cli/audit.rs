//! `toolcrib audit`.

use std::collections::{BTreeMap, VecDeque};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use jiff::Timestamp;
use serde_json::json;

use super::show;
use super::term::{self, outln};
use crate::home::Home;
use crate::home::logs::audit::refusals::{self, RefusalReason};
use crate::home::logs::audit::{self, Entry, Outcome};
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
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(Outcome::ALL.map(Outcome::label).into_iter().chain([refusals::OUTCOME])))]
    outcome: Vec<String>,
    /// Only requests that were refused for this reason
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(RefusalReason::ALL.map(RefusalReason::label)))]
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
    let ago = || {
        Timestamp::now()
            .checked_sub(text.parse::<Time>().ok()?.0)
            .ok()
    };
    (text
        .parse()
        .ok()
        .or_else(|| Some(local().ok()?.timestamp()))
        .or_else(ago))
    .ok_or_else(|| "write a stretch such as 30m or 7d, or a time such as 2027-01-31T09:00".into())
}

impl Args {
    fn admits(&self, entry: &Entry) -> bool {
        let is = |wanted: &Option<String>, found: &str| {
            wanted.as_ref().is_none_or(|wanted| wanted == found)
        };
        let ended = |outcome: &String| {
            *outcome == entry.outcome || (outcome == "denied" && !entry.denials.is_empty())
        };
        let is_for = |reason: &String| Some(reason) == entry.reason.as_ref();
        is(&self.plugin, &entry.plugin)
            && is(&self.tool, &entry.target)
            && is(&self.caller, &entry.caller)
            && (self.outcome.is_empty() || self.outcome.iter().any(ended))
            && (self.reason.is_empty() || self.reason.iter().any(is_for))
            && self.since.is_none_or(|since| entry.time >= since)
    }

    /// Hands each matching call to `visit`, oldest first, and says how many there were.
    fn scan(&self, home: &Home, mut visit: impl FnMut(Entry, &str)) -> Result<usize> {
        let mut count = 0;
        let damaged = audit::read(home, |entry, line| {
            if self.admits(&entry) {
                count += 1;
                visit(entry, &line);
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

pub fn run(args: Args, home: Home) -> Result<ExitCode> {
    let count = match (args.summary, args.json, args.lines) {
        (true, ..) => summarise(&args, &home)?,
        (_, true, None) => args.scan(&home, |_, line| outln!("{}", inert_json(line)))?,
        (_, _, lines) => show_latest(&args, &home, lines.unwrap_or(50))?,
    };
    if count == 0 {
        term::note("No such calls are on record.");
    }
    Ok(ExitCode::SUCCESS)
}

fn took(micros: u64) -> String {
    format!("{:.1?}", Duration::from_micros(micros))
}

/// An empty cell would shift the columns for a script that splits at spaces.
fn or_dash(cell: String) -> String {
    if cell.is_empty() { "-".into() } else { cell }
}

fn show_latest(args: &Args, home: &Home, most: usize) -> Result<usize> {
    let mut latest = VecDeque::new();
    let count = args.scan(home, |entry, line| {
        latest.push_back((entry, line.to_owned()));
        if latest.len() > most {
            latest.pop_front();
        }
    })?;
    if args.json {
        latest
            .iter()
            .for_each(|(_, line)| outln!("{}", inert_json(line)));
    } else if count > 0 {
        let mut rows =
            vec![["TIME", "CALLER", "TOOL", "OUTCOME", "TOOK", "DENIED"].map(String::from)];
        rows.extend(latest.into_iter().map(|(call, _)| {
            let time = term::local_time(call.time).to_string();
            let (took, denied) = match (call.reason, call.count) {
                (None, _) => (took(call.duration_us), call.denials.join(", ")),
                (Some(reason), 1) => (String::new(), reason),
                (Some(reason), count) => (String::new(), format!("{reason}, {count} times")),
            };
            [
                time,
                or_dash(call.caller),
                or_dash(call.target),
                call.outcome,
                or_dash(took),
                denied,
            ]
        }));
        term::table(&rows);
        if count > most {
            term::note(format!(
                "These are the last {most} of {count} records; -n shows more."
            ));
        }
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
    let mut rows =
        vec![["PLUGIN", "TOOL", "CALLS", "MEDIAN", "SLOWEST", "OUTCOMES"].map(String::from)];
    for (
        (plugin, target),
        Tally {
            outcomes,
            mut micros,
        },
    ) in tallies
    {
        micros.sort_unstable();
        let calls: u64 = outcomes.values().sum();
        let median = micros.get(micros.len() / 2).copied().unwrap_or_default();
        let slowest = micros.last().copied().unwrap_or_default();
        if args.json {
            let line = json!({
                "plugin": plugin, "target": target, "calls": calls,
                "median_us": median, "slowest_us": slowest, "outcomes": outcomes,
            });
            outln!("{}", inert_json(&line.to_string()));
        } else {
            let outcomes: Vec<String> = outcomes
                .iter()
                .map(|(outcome, n)| format!("{n} {outcome}"))
                .collect();
            let time = |value| {
                if micros.is_empty() {
                    "-".into()
                } else {
                    took(value)
                }
            };
            rows.push([
                or_dash(plugin),
                or_dash(target),
                calls.to_string(),
                time(median),
                time(slowest),
                outcomes.join(", "),
            ]);
        }
    }
    if rows.len() > 1 {
        term::table(&rows);
    }
    Ok(count)
}
