//! MCP's methods, and large messages of each kind.

use std::borrow::Borrow;

use anyhow::Result;
use serde_json::{Map, json};

use super::growth::{Growth, serve_loaded};
use super::inputs::prose;
use crate::client::{Client, Era, Wire, Work};
use crate::figure::Figure;
use crate::home::Home;
use crate::lab::Lab;
use crate::process::on_one_core;
use crate::report::Report;

pub fn methods(lab: &Lab, report: &mut Report) -> Result<()> {
    let home = lab.home(&["wide"])?;
    serve_loaded(&home)?;
    let none = || json!({});
    let motto = || json!({"uri": "wide://motto"});
    let review = json!({"name": "wide_review", "arguments": {"code": "this"}});
    let completion = json!({
        "ref": {"type": "ref/prompt", "name": "wide_review"},
        "argument": {"name": "code", "value": "main"},
    });
    let progress = json!({"name": "wide_progress", "_meta": {"progressToken": "$ID"}});
    let old = |method, params, fragment| (Era::Sessions, Work::request(method, params, fragment));
    let discover = Work::request("server/discover", none(), "capabilities");
    let requests = [
        old("ping", none(), ""),
        (Era::Stateless, discover.in_era(Era::Stateless)),
        old("logging/setLevel", json!({"level": "info"}), ""),
        old("tools/list", none(), "field999"),
        old("tools/call", progress, "done"),
        old("resources/list", none(), "wide://motto"),
        old("resources/templates/list", none(), "wide://text/"),
        old("resources/read", motto(), "Measure twice."),
        old("resources/subscribe", motto(), ""),
        old("resources/unsubscribe", motto(), ""),
        old("prompts/list", none(), "wide_review"),
        old("prompts/get", review, "Review this"),
        old("completion/complete", completion, "main.rs"),
    ];
    for (era, work) in requests {
        let note = match work.method {
            "tools/list" => ", with 1,100 fields in its schemas",
            "tools/call" => ", with progress",
            _ => "",
        };
        let label = format!("`{}`{note}", work.method);
        measure(lab, report, &label, || Ok((serve(&home, era)?, &work)))?;
    }
    tasks(lab, report)
}

fn tasks(lab: &Lab, report: &mut Report) -> Result<()> {
    let home = lab.home(&["sleep"])?;
    serve_loaded(&home)?;
    let capabilities = json!({"extensions": {"io.modelcontextprotocol/tasks": {}}});
    let nap = Work::call("sleep_sleep", json!({"ms": 25_000}), "taskId");
    let nap = nap.stateless(capabilities.clone());
    let requests = [
        ("tasks/get", json!({}), "working"),
        ("tasks/update", json!({"inputResponses": {}}), ""),
        ("tasks/cancel", json!({}), ""),
    ];
    for (method, params, fragment) in requests {
        measure(lab, report, &format!("`{method}`"), || {
            let (mut client, mut params) = (serve(&home, Era::Stateless)?, params.clone());
            client.time(&nap)?;
            params["taskId"] = client.last_result()?["taskId"].take();
            let work = Work::request(method, params, fragment);
            Ok((client, work.stateless(capabilities.clone())))
        })?;
    }
    Ok(())
}

fn serve(home: &Home, era: Era) -> Result<Client> {
    Client::start_with(home.command(&["serve"]), Wire::Pipes, era)
}

fn measure<W: Borrow<Work>>(
    lab: &Lab,
    report: &mut Report,
    label: &str,
    start: impl Fn() -> Result<(Client, W)>,
) -> Result<()> {
    let budget = lab.budget.scaled(0.1);
    let time = on_one_core(|| {
        let (mut client, work) = start()?;
        client.median(work.borrow(), budget)
    })?;
    let (mut client, work) = start()?;
    let rate = client.rate(work.borrow(), budget)?;
    report.figures(
        "Methods on stdio",
        &["method", "median, one core", "32 in flight"],
        label,
        &[time.into(), Figure::PerSecond(rate)],
    );
    Ok(())
}

pub fn payloads(lab: &Lab, report: &mut Report) -> Result<()> {
    let title = "Large messages";
    let mut table = Growth { lab, report, title };
    table.measure("wide", "arguments of N checked fields", 100, |_, fields| {
        let form: Map<_, _> = (0..fields)
            .map(|n| (format!("field{n}"), n.into()))
            .collect();
        let tool = format!("wide_form{fields}");
        Ok(Work::exact(&tool, form.into(), &fields.to_string()))
    })?;
    table.measure("echo", "echo of N kB", 500, |_, size| {
        let text = prose(size * 1000);
        Ok(Work::exact("echo_echo", json!({"text": text}), &text))
    })?;
    table.measure("wide", "an image of N kB", 500, |_, size| {
        // What bytes of all ones are in base64.
        Ok(Work::call(
            "wide_image",
            json!({"bytes": size * 1000}),
            "////",
        ))
    })?;
    table.measure("wide", "a structured result of N rows", 1000, |_, count| {
        Ok(Work::call(
            "wide_rows",
            json!({"count": count}),
            &format!("row {count}"),
        ))
    })?;
    table.measure("wide", "a resource of N kB", 500, |_, size| {
        let uri = format!("wide://text/{}", size * 1000);
        Ok(Work::request("resources/read", json!({"uri": uri}), "xend"))
    })
}
