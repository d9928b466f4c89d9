//! `toolcrib schema`.

use std::process::ExitCode;

use schemars::generate::SchemaSettings;

use super::term::outln;
use crate::policy::Config;

#[derive(clap::Args)]
#[command(after_help = "\
Example:
  toolcrib schema > ~/.toolcrib/schema.json
  Then start toolcrib.toml with the line: #:schema ./schema.json")]
pub struct Args {}

pub fn run() -> anyhow::Result<ExitCode> {
    // The draft that TOML editors understand best.
    let schema = SchemaSettings::draft07()
        .into_generator()
        .into_root_schema_for::<Config>();
    outln!("{:#}", schema.as_value());
    Ok(ExitCode::SUCCESS)
}
