//! `toolcrib read`.

use std::io::{self, IsTerminal};

use serde_json::json;

use super::call::output::{self, Output};
use super::{call, term};
use crate::home::Home;

#[derive(clap::Args)]
pub struct Args {
    /// The resource
    uri: String,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: Args, home: Home) -> anyhow::Result<()> {
    let outcome = call::request(home, "resources/read", &args.uri, |_| {
        Ok(json!({ "uri": args.uri }))
    })?;
    let is_piped = !io::stdout().is_terminal() && args.output.out.is_none();
    match output::members(&outcome.result["contents"]) {
        _ if args.output.json => term::outln!("{}", output::pretty(&outcome)),
        // So that `toolcrib read URI > FILE` makes an exact copy.
        [contents] if is_piped => {
            let text = || contents["text"].as_str().unwrap_or_default().into();
            term::write(output::bytes(contents)?.unwrap_or_else(text));
        }
        parts => {
            let name = args.uri.rsplit(['/', ':']).find(|part| !part.is_empty());
            let stem = name.and_then(|name| name.split('.').find(|part| !part.is_empty()));
            for contents in parts {
                args.output.block(contents, stem.unwrap_or("resource"))?;
            }
        }
    }
    Ok(())
}
