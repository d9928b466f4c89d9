//! `toolcrib call`, and what `read` and `prompt` share with it.

mod arguments;
pub(super) mod output;
mod user;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use serde::Serialize;

pub(super) use self::arguments::pair;
use self::output::Output;
use self::user::TerminalUser;
use super::term;
use crate::catalog::{Catalog, Snapshot};
use crate::home::{Home, disk};
use crate::json::{Json, Kind};
use crate::mcp::{self, local::Outcome};
use crate::policy::Caller;

#[derive(clap::Args)]
pub struct Args {
    /// The tool, as `toolcrib list` names it
    tool: String,
    /// Arguments, typed by the tool's schema. Repeat a key to make a list
    #[arg(value_name = "KEY=VALUE", value_parser = pair)]
    pairs: Vec<(String, String)>,
    /// Arguments as a JSON object, or `-` to read one from stdin. KEY=VALUE overrides them
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Params<'a> {
    name: &'a str,
    arguments: Json,
}

pub fn run(args: Args, home: Home) -> anyhow::Result<ExitCode> {
    let mut arguments = read_object(args.args.unwrap_or_else(|| "{}".into()))?;
    let outcome = request(home, "tools/call", &args.tool, |snapshot| {
        if let Some(tool) = snapshot.tool(&args.tool, &Caller::local()) {
            let schema = tool.descriptor.get("inputSchema").unwrap_or_default();
            arguments = arguments::typed(&arguments, &args.pairs, schema)?;
        }
        let name = &args.tool;
        Ok(Params { name, arguments })
    })?;
    let result = &outcome.result;

    let failed = result["isError"] == true;
    let blocks = output::members(&result["content"]);
    if args.output.json {
        term::outln!("{}", output::pretty(&outcome));
        return Ok(ExitCode::from(u8::from(failed)));
    }
    // The text of a failure goes to stderr, as the error.
    let mut error = Vec::new();
    for block in blocks {
        match block["text"].as_str() {
            Some(text) if failed && block["type"] == "text" => error.push(text),
            _ => args.output.block(block, &args.tool)?,
        }
    }
    match error.join("\n") {
        _ if !failed => Ok(ExitCode::SUCCESS),
        error if error.is_empty() => Err(anyhow!("{} failed", args.tool)),
        error => Err(anyhow!(error)),
    }
}

fn read_object(mut json: String) -> anyhow::Result<Json> {
    if json == "-" {
        let limit = mcp::message::MAX_BYTES as u64;
        let mib = limit >> 20;
        let bytes = disk::read_at_most(std::io::stdin(), limit)?
            .with_context(|| format!("the arguments on stdin are over the limit of {mib} MiB"))?;
        json = disk::decode(&bytes).context("cannot read the arguments on stdin")?;
    }
    let json = Json::parse(&json).context("--args is not a JSON object")?;
    ensure!(
        json.root().kind() == Kind::Object,
        "--args is not a JSON object"
    );
    Ok(json)
}

/// Loads the plugins and makes one request of them, as a client of `serve` would.
pub(super) fn request<P: Serialize>(
    home: Home,
    method: &str,
    target: &str,
    params: impl FnOnce(&Snapshot) -> anyhow::Result<P>,
) -> anyhow::Result<Outcome> {
    let mut loaded = None;
    let result = crate::admin::block_on(async {
        let catalog = loaded.insert(Catalog::load_for(home, super::environment(), target).await?);
        let params = params(&catalog.snapshot())?;
        let user = Arc::new(TerminalUser::default());
        let stop = mcp::stop_signal();
        let result = tokio::select! {
            result = mcp::local::request(catalog.clone(), method, params, user.clone()) => result,
            () = stop => Err(anyhow!("interrupted")),
        };
        user.clear();
        catalog.shut_down().await;
        result.map_err(|error| match why_not_served(&catalog.snapshot(), target) {
            Some(cause) => anyhow!("{error}\n{cause}"),
            None => error,
        })
    });
    if let Some(catalog) = loaded {
        catalog.flush();
    }
    result
}

/// What is wrong with the plugin that `target` seems to belong to.
fn why_not_served(snapshot: &Snapshot, target: &str) -> Option<String> {
    let (plugin, item) = target.split_once(['_', ':']).unwrap_or((target, target));
    let report = snapshot
        .reports()
        .into_iter()
        .find(|report| report.name == plugin)?;
    if let Some(error) = report.error {
        return Some(format!("{plugin} has a problem: {error}"));
    }
    let (_, reason) = report
        .left_out
        .iter()
        .find(|(name, _)| name == item || name == target)?;
    Some(format!("{target} is left out: {reason}"))
}
