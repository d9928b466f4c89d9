//! `toolcrib compile`: the child process that a server starts for each new plugin.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use crate::home::disk;
use crate::providers::wasm::compile;

#[derive(clap::Args)]
pub struct Args {
    cache: PathBuf,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    compile::serve_order(&args.cache, end)
}

/// The parent reads the reason from stdout.
fn end(outcome: anyhow::Result<()>) -> ! {
    // Several threads may have an outcome. The first keeps the lock.
    let mut stdout = std::io::stdout().lock();
    let code = outcome.as_ref().err().map_or(0, compile::exit_code);
    if let Err(error) = outcome {
        let reason = format!("{error:#}");
        writeln!(stdout, "{}", &reason[..reason.floor_char_boundary(4096)]).ok();
    }
    disk::finish_writes();
    std::process::exit(code)
}
