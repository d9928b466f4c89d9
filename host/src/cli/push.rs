//! `toolcrib push`.

use std::path::PathBuf;

use super::term::{self, say};
use crate::admin::Admin;

#[derive(clap::Args)]
#[command(after_help = "\
The login comes from Docker's config. Stdout gets a reference, by digest, for `toolcrib add`.

Example:
  toolcrib push weather.wasm oci://registry.example.com/tools/weather:1.0")]
pub struct Args {
    /// The .wasm file
    file: PathBuf,
    /// Where it goes: oci://REGISTRY/REPOSITORY:TAG
    #[arg(value_name = "REF")]
    reference: String,
}

pub fn run(args: Args, admin: &Admin) -> anyhow::Result<()> {
    let file = crate::home::absolute(&args.file)?;
    let pushed = term::with_spinner("pushing", || admin.push(&file, &args.reference))?;
    say!("{pushed}");
    Ok(())
}
