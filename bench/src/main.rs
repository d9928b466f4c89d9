//! Measures toolcrib beside other MCP servers. docs/performance.md gives the method.

mod bare;
mod chart;
mod client;
mod figure;
mod home;
mod lab;
mod measure;
mod mock;
mod peers;
mod process;
mod report;
mod rows;
mod server;
mod web;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use clap::builder::PossibleValuesParser;

use lab::Lab;
use report::Report;
use rows::ROWS;

/// Prints Markdown tables, and leaves them with a chart in target/bench.
#[derive(Parser)]
#[command(bin_name = "cargo xtask bench")]
pub struct Options {
    /// The rows to run; all by default
    #[arg(value_parser = PossibleValuesParser::new(ROWS.iter().map(|row| row.name)))]
    rows: Vec<String>,
    /// Describe the rows
    #[arg(long)]
    list: bool,
    /// Install and run ACT, FastMCP, the TypeScript SDK and other gateways too
    #[arg(long)]
    peers: bool,
    /// Install and run hyper-mcp too, which is a long build
    #[arg(long)]
    hyper_mcp: bool,
    /// Also run this stdio server, which offers echo(text) and perhaps records(count)
    #[arg(long, value_name = "NAME=COMMAND")]
    server: Vec<String>,
    /// Take few samples of smaller inputs: enough to see that a row works
    #[arg(long)]
    quick: bool,
    /// Measure this toolcrib binary in place of the checkout's
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let options = Options::parse();
    if options.list {
        for row in ROWS {
            println!("{:10} {}", row.name, row.about);
        }
        return Ok(ExitCode::SUCCESS);
    }
    process::raise_open_file_limit()?;
    let lab = Lab::new(&options)?;
    let mut report = Report::new()?;
    let mut code = ExitCode::SUCCESS;
    let mut spent = Vec::new();
    for row in ROWS {
        if options.rows.is_empty() || options.rows.iter().any(|name| name == row.name) {
            let started = Instant::now();
            if let Err(error) = (row.run)(&lab, &mut report) {
                report.paragraph(&format!("**{} failed:** {error:#}", row.name));
                code = ExitCode::FAILURE;
            }
            spent.push(format!("{} {} s", row.name, started.elapsed().as_secs()));
        }
    }
    report.finish(&lab.output)?;
    eprintln!("\ntime spent: {}", spent.join(", "));
    Ok(code)
}
