//! What a gateway adds to one server, which is the native one on rmcp.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use anyhow::Result;
use serde_json::json;

use crate::client::http::Endpoint;
use crate::client::{Client, Era, Work};
use crate::figure::Figure;
use crate::home::Home;
use crate::lab::Lab;
use crate::measure::timed;
use crate::peers::{self, address};
use crate::process::{on_one_core, run};
use crate::report::Report;

const GATEWAYS: [&str; 2] = ["mcp-proxy@6.11.8", "@anthropic-ai/sandbox-runtime@0.0.84"];

fn home_with(lab: &Lab, table: &str) -> Result<Home> {
    let home = lab.cold_home()?;
    home.configure(&format!("[plugins.peer]\nprefix = ''\n{table}"))?;
    // Later starts know the server's tools.
    run(&mut home.command(&["list"]))?;
    Ok(home)
}

fn on_stdio(lab: &Lab, command: Command) -> Result<Duration> {
    Client::start(command)?.median(&Work::echo("echo"), lab.budget)
}

fn on_http(lab: &Lab, endpoint: &Endpoint, era: Era) -> Result<Duration> {
    let (mut connection, work) = (endpoint.connect(era)?, Work::echo("echo").in_era(era));
    lab.budget.median(|| connection.time(&work))
}

/// Prints a way's time for a call, and returns what it adds.
fn added(report: &mut Report, title: &str, way: &str, time: Duration, direct: Duration) -> Figure {
    let added = time.saturating_sub(direct).into();
    report.figures(
        title,
        &["way", "median echo", "added"],
        way,
        &[time.into(), added],
    );
    added
}

/// The folder of the other gateways' programs, if peers were asked for.
fn gateways(lab: &Lab) -> Result<Option<PathBuf>> {
    let folder = lab.output.join("gateways");
    if !lab.with_peers {
        return Ok(None);
    }
    fs::create_dir_all(&folder)?;
    let install = ["install", "--ignore-scripts", "--prefix"];
    run(Command::new("npm")
        .args(install)
        .arg(&folder)
        .args(GATEWAYS))?;
    Ok(Some(folder.join("node_modules/.bin")))
}

pub fn mounted(lab: &Lab, report: &mut Report) -> Result<()> {
    const CALLS: &str = "A mounted server: one call at a time, on one core";
    let server = peers::rmcp_program()?;
    let home = home_with(lab, &format!("command = {}", json!(server)))?;
    let programs = gateways(lab)?;
    let settings = home.scratch("srt")?.join("settings.json");
    let no_grants = json!({
        "network": { "allowedDomains": [], "deniedDomains": [] },
        "filesystem": { "denyRead": [], "allowWrite": [], "denyWrite": [] },
    });
    fs::write(&settings, no_grants.to_string())?;
    let sandbox_runtime = |programs: &PathBuf| {
        let mut srt = Command::new(programs.join("srt"));
        srt.arg("--settings").arg(&settings).arg(&server);
        srt
    };

    on_one_core(|| {
        let direct = on_stdio(lab, Command::new(&server))?;
        let mut line = |way, time| added(report, CALLS, way, time, direct);
        line("directly, on stdio", direct);
        let ours = line(
            "toolcrib, on stdio",
            on_stdio(lab, home.command(&["serve"]))?,
        );
        let serve = |port| home.command(&["serve", "--no-auth", "--http", &address(port)]);
        line(
            "toolcrib, on HTTP",
            on_http(lab, &Endpoint::start(serve, None)?, Era::Sessions)?,
        );
        if let Some(programs) = &programs {
            line(
                "sandbox-runtime, on stdio",
                on_stdio(lab, sandbox_runtime(programs))?,
            );
            let proxy = |port: u16| {
                let mut proxy = Command::new(programs.join("mcp-proxy"));
                proxy.args(["--host=127.0.0.1", "--server=stream", "--no-eventStore"]);
                proxy.args(["--port", &port.to_string(), "--"]).arg(&server);
                proxy
            };
            line(
                "mcp-proxy, on HTTP",
                on_http(lab, &Endpoint::start(proxy, None)?, Era::Sessions)?,
            );
        }
        let bound = ("a bound of", Duration::from_micros(150).into());
        report.target("added to a mounted server's call", ours, bound, 1.0);
        Ok(())
    })?;

    let mut start = |way: &str, command: &dyn Fn() -> Command| {
        let first_result = || {
            let mut client = Client::start(command())?;
            client.time(&Work::echo("echo"))?;
            Ok(client)
        };
        let time = lab.budget.median(|| timed(first_result))?;
        let memory = first_result()?.process.memory_of_tree()?;
        let header = [
            "way",
            "start to first result",
            "memory of all its processes",
        ];
        let figures = [time.into(), Figure::Bytes(memory)];
        report.figures("A mounted server: starting", &header, way, &figures);
        anyhow::Ok((time, memory))
    };
    let direct = start("directly", &|| Command::new(&server))?;
    let ours = start("toolcrib", &|| home.command(&["serve"]))?;
    if let Some(programs) = &programs {
        start("sandbox-runtime", &|| sandbox_runtime(programs))?;
    }
    report.time_target(
        "added to its start",
        ours.0.saturating_sub(direct.0).into(),
        40,
    );
    // One toolcrib serves all of a user's servers, so its own memory is not each one's cost.
    let mut alone = home.serve()?;
    alone.tools()?;
    let added = ours
        .1
        .saturating_sub(direct.1 + alone.process.memory_of_tree()?);
    let bound = ("a bound of", Figure::Bytes(10 << 20));
    report.target(
        "memory added for each server",
        Figure::Bytes(added),
        bound,
        1.0,
    );
    Ok(())
}

pub fn remote(lab: &Lab, report: &mut Report) -> Result<()> {
    const CALLS: &str = "A remote server: one call at a time, on one core";
    let program = peers::rmcp_program()?;
    on_one_core(|| {
        let serve = |port: u16| {
            let mut server = Command::new(&program);
            server.arg(port.to_string());
            server
        };
        let server = Endpoint::start(serve, None)?;
        let url = format!("http://{}/mcp", address(server.port));
        let home = home_with(lab, &format!("url = '{url}'"))?;
        // The faster era, which the proxies are free to choose too.
        let direct = on_http(lab, &server, Era::Stateless)?;
        let mut line = |way, time| added(report, CALLS, way, time, direct);
        line("directly, on HTTP", direct);
        let ours = line("toolcrib", on_stdio(lab, home.command(&["serve"]))?);
        if lab.with_peers {
            let folder = lab.output.join("peers");
            let mut proxy = Command::new(folder.join("venv/bin/python"));
            proxy.arg(folder.join("fastmcp_proxy.py")).arg(&url);
            proxy.env("FASTMCP_CHECK_FOR_UPDATES", "off");
            let theirs = (
                "FastMCP's proxy",
                line("FastMCP's proxy", on_stdio(lab, proxy)?),
            );
            report.target("added to a remote server's call", ours, theirs, 4.0);
        }
        Ok(())
    })
}
