//! `toolcrib prompt`.

use anyhow::bail;
use console::style;
use serde_json::json;

use super::call::output::{self, Output};
use super::{call, term};
use crate::home::Home;
use crate::model::Object;

#[derive(clap::Args)]
pub struct Args {
    /// The prompt, as `toolcrib list` names it
    name: String,
    /// Its arguments
    #[arg(value_name = "KEY=VALUE", value_parser = call::pair)]
    pairs: Vec<(String, String)>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, home: Home) -> anyhow::Result<()> {
    let mut arguments = Object::new();
    for (key, value) in args.pairs {
        if arguments.insert(key.clone(), value.into()).is_some() {
            bail!("{key} is given more than once");
        }
    }
    let params = json!({ "name": args.name, "arguments": arguments });
    let outcome = call::request(home, "prompts/get", &args.name, |_| Ok(params))?;
    if args.output.json {
        term::outln!("{}", output::pretty(&outcome));
        return Ok(());
    }
    let messages = output::members(&outcome.result["messages"]);
    // A prompt that only the user speaks can be piped on as it is.
    let has_turns = messages.iter().any(|message| message["role"] != "user");
    for message in messages {
        if has_turns {
            let role = format!("{}:", message["role"].as_str().unwrap_or_default());
            term::outln!("{}", style(role).bold());
        }
        args.output.block(&message["content"], &args.name)?;
    }
    Ok(())
}
