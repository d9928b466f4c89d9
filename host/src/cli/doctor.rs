//! `toolcrib doctor`.

use std::process::ExitCode;

use clap::Parser;
use console::style;

use super::term::{self, outln, say};
use super::{Cli, Command, show};
use crate::admin::{Admin, Severity};
use crate::policy::text::one_line;

pub fn run(admin: &Admin) -> ExitCode {
    let findings = term::with_spinner("compiling plugins", || admin.doctor(starts_server));
    for finding in &findings {
        let label = match finding.severity {
            Severity::Ok => style("ok   ").green(),
            Severity::Warning => style("warn ").yellow(),
            Severity::Fault => style("fault").red().bold(),
        };
        outln!("{label} {}", one_line(&finding.text));
        if let Some(hint) = &finding.hint {
            say!("      fix: {}", show::hint(admin, hint));
        }
    }
    let count = |severity| findings.iter().filter(|it| it.severity == severity).count();
    let (faults, warnings) = (count(Severity::Fault), count(Severity::Warning));
    outln!("\nfaults: {faults}, warnings: {warnings}");
    ExitCode::from(u8::from(faults > 0))
}

fn starts_server(args: &[String]) -> bool {
    let words = std::iter::once("toolcrib").chain(args.iter().map(String::as_str));
    Cli::try_parse_from(words).is_ok_and(|cli| matches!(cli.command, Command::Serve(_)))
}
