//! The same work on every server.

use anyhow::{Context, Result};
use serde_json::json;

use super::inputs::prose;
use crate::client::http::Endpoint;
use crate::client::{Client, Era, Wire, Work};
use crate::figure::Figure;
use crate::lab::Lab;
use crate::measure::timed;
use crate::process::on_one_core;
use crate::report::{Comparison, Entry, Report};
use crate::server::Kind::{Unsandboxed, WasmHost};
use crate::server::{Kind, Server};

/// The servers take turns this often, so that a slow spell of the machine falls on them all.
const ROUNDS: usize = 5;

/// Measures every server that has `tool`, but for those where `measure` gives None.
fn compare(
    lab: &Lab,
    report: &mut Report,
    work: &str,
    tool: &str,
    mut measure: impl FnMut(&Server, &str) -> Result<Option<Figure>>,
) -> Result<Comparison> {
    let with_tool = |server| Some((server, Server::tool(server, tool)?, Vec::new()));
    let mut running: Vec<_> = lab.servers.iter().filter_map(with_tool).collect();
    for _ in 0..ROUNDS.min(lab.budget.least_samples) {
        for (server, tool, mut figures) in std::mem::take(&mut running) {
            match measure(server, tool).with_context(|| format!("{work} on {}", server.name)) {
                Ok(figure) => {
                    figures.extend(figure);
                    running.push((server, tool, figures));
                }
                // A server given on the command line may not speak both eras.
                Err(error) if server.kind == Kind::Other => eprintln!("left out: {error:#}"),
                Err(error) => return Err(error),
            }
        }
    }
    let median = |(server, _, mut figures): (&Server, _, Vec<Figure>)| {
        figures.sort_by(|one, other| one.value().total_cmp(&other.value()));
        Some(Entry {
            server: server.name.clone(),
            kind: server.kind,
            figure: *figures.get(figures.len() / 2)?,
        })
    };
    let entries = running.into_iter().filter_map(median).collect();
    let work = work.to_owned();
    let comparison = Comparison { work, entries };
    let servers: Vec<_> = lab.servers.iter().map(|server| &*server.name).collect();
    report.comparison("Beside other servers", &servers, &comparison);
    Ok(comparison)
}

/// One call at a time, with client and server on one core.
fn compare_latency(
    lab: &Lab,
    report: &mut Report,
    work: &str,
    tool: &str,
    call: impl Fn(&str) -> Work,
) -> Result<Comparison> {
    on_one_core(|| {
        compare(lab, report, work, tool, |server, tool| {
            Ok(Some(
                server.start()?.median(&call(tool), lab.budget)?.into(),
            ))
        })
    })
}

fn against_wasm_hosts(report: &mut Report, comparison: &Comparison, lead: f64) {
    report.lead_target(comparison, comparison.best(WasmHost), lead);
    report.chart(comparison);
}

pub fn echo(lab: &Lab, report: &mut Report) -> Result<()> {
    let mut throughput = |work, wire, era| {
        compare(lab, report, work, "echo", |server, tool| {
            if era == Era::Stateless && !server.has_stateless {
                return Ok(None);
            }
            let mut client = Client::start_with((server.command)(None), wire, era)?;
            let rate = client.rate(&Work::echo(tool).in_era(era), lab.budget)?;
            Ok(Some(Figure::PerSecond(rate)))
        })
    };
    let pipes = throughput("echo on pipes, 32 in flight", Wire::Pipes, Era::Sessions)?;
    let sockets = throughput(
        "echo on sockets, 32 in flight",
        Wire::Sockets,
        Era::Sessions,
    )?;
    throughput("echo on pipes, 2026-07-28", Wire::Pipes, Era::Stateless)?;
    report.lead_target(&pipes, pipes.of("rmcp"), 3.0);
    report.lead_target(&sockets, sockets.of("rmcp"), 3.0);
    report.lead_target(&pipes, pipes.best(WasmHost), 4.0);
    report.lead_target(&pipes, pipes.best(Unsandboxed), 2.0);
    report.chart(&pipes);
    Ok(())
}

pub fn latency(lab: &Lab, report: &mut Report) -> Result<()> {
    let comparison = compare_latency(lab, report, "median echo, one core", "echo", Work::echo)?;
    against_wasm_hosts(report, &comparison, 2.0);
    Ok(())
}

pub fn http(lab: &Lab, report: &mut Report) -> Result<()> {
    for era in [Era::Sessions, Era::Stateless] {
        let work = format!("echo on HTTP, {}", era.version());
        let comparison = compare(lab, report, &work, "echo", |server, tool| {
            if !server.has_http {
                return Ok(None);
            }
            let endpoint = Endpoint::start(|port| (server.command)(Some(port)), None)?;
            let rate = endpoint.rate(Work::echo(tool), era, lab.budget)?;
            Ok(Some(Figure::PerSecond(rate)))
        })?;
        report.lead_target(&comparison, comparison.best(WasmHost), 2.0);
        if era == Era::Stateless {
            report.chart(&comparison);
        }
    }
    Ok(())
}

pub fn large(lab: &Lab, report: &mut Report) -> Result<()> {
    let text = prose(1 << 20);
    let call = |tool: &str| Work::exact(tool, json!({"text": text}), &text);
    let comparison = compare_latency(lab, report, "1 MiB echo, one core", "echo", call)?;
    against_wasm_hosts(report, &comparison, 2.0);
    Ok(())
}

pub fn start(lab: &Lab, report: &mut Report) -> Result<()> {
    let comparison = compare(
        lab,
        report,
        "start to first result",
        "echo",
        |server, tool| {
            let work = Work::echo(tool);
            let first_result = || {
                let mut client = server.start()?;
                client.time(&work)?;
                Ok(client)
            };
            Ok(Some(lab.budget.median(|| timed(first_result))?.into()))
        },
    )?;
    against_wasm_hosts(report, &comparison, 2.0);
    Ok(())
}

pub fn memory(lab: &Lab, report: &mut Report) -> Result<()> {
    let comparison = compare(
        lab,
        report,
        "resident memory after load",
        "echo",
        |server, tool| {
            let mut client = server.start()?;
            client.rate(&Work::echo(tool), lab.budget.scaled(0.5))?;
            Ok(Some(Figure::Bytes(client.process.resident()?)))
        },
    )?;
    against_wasm_hosts(report, &comparison, 1.0);
    Ok(())
}

pub fn compute(lab: &Lab, report: &mut Report) -> Result<()> {
    let total: u32 = (0..20_000).step_by(2).map(|id| id % 100).sum();
    let call = |tool: &str| Work::exact(tool, json!({"count": 20_000}), &total.to_string());
    let comparison = compare_latency(lab, report, "JSON job of 20,000 records", "records", call)?;
    report.lead_target(&comparison, comparison.of("ACT"), 1.0 / 1.4);
    Ok(())
}
