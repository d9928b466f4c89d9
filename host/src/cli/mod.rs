//! The command line: one file per command, and all terminal text.

pub mod add;
pub mod audit;
pub mod build;
pub mod call;
pub mod compile;
pub mod completions;
pub mod connect;
pub mod doctor;
pub mod grant;
pub mod inspect;
pub mod list;
pub mod logs;
pub mod new;
pub mod prompt;
pub mod push;
pub mod read;
pub mod remove;
pub mod revoke;
pub mod schema;
pub mod secret;
pub mod serve;
mod show;
pub mod term;
pub mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::home::logs::log;
use crate::home::{Home, disk, system};
use crate::providers::Environment;

const AFTER_HELP: &str = "\
Examples:
  toolcrib add calc                 Install a bundled plugin
  toolcrib connect claude-desktop   Use it from a client
  toolcrib list                     See what is served

Environment:
  TOOLCRIB_HOME   Where plugins, config, data and logs live [default: ~/.toolcrib]
  TOOLCRIB_LOG    What is logged to stderr, such as `debug` or `warn,guest=info`

Exit codes:
  0   Success
  1   The command failed, a tool returned an error, or `doctor` found a fault
  2   The command line is wrong";

/// An MCP server that runs every tool as a sandboxed WebAssembly component
#[derive(Parser)]
#[command(name = "toolcrib", version, after_help = AFTER_HELP, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The plugins folder [default: ~/.toolcrib/plugins]
    #[arg(
        long,
        global = true,
        value_name = "DIR",
        help_heading = "Global options"
    )]
    plugins: Option<PathBuf>,
    /// The config file [default: ~/.toolcrib/toolcrib.toml]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        help_heading = "Global options"
    )]
    config: Option<PathBuf>,
    /// The form of log lines on stderr
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        value_enum,
        default_value_t,
        help_heading = "Global options"
    )]
    log_format: log::Format,
}

#[derive(clap::Subcommand)]
#[command(defer = true)]
enum Command {
    /// Serve the plugins over MCP, on stdio or HTTP
    Serve(serve::Args),
    /// Add toolcrib to an MCP client's config
    Connect(connect::Args),
    /// Show the plugins, with their tools, grants and unmet needs
    List(list::Args),
    /// Call a tool
    Call(call::Args),
    /// Read a resource
    Read(read::Args),
    /// Get a prompt
    Prompt(prompt::Args),
    /// Show what a .wasm file offers and asks for
    Inspect(inspect::Args),
    /// Install a plugin from a file, a URL or an OCI registry, or a bundled one
    Add(add::Args),
    /// Uninstall a plugin and take away its grants
    Remove(remove::Args),
    /// Publish a plugin to an OCI registry
    Push(push::Args),
    /// Let a plugin reach files, hosts or variables
    Grant(grant::Args),
    /// Take grants away from a plugin
    Revoke(revoke::Args),
    /// Keep credentials that plugins use but never see
    Secret(secret::Args),
    /// Manage bearer tokens for HTTP callers
    Token(token::Args),
    /// Start a plugin project
    New(new::Args),
    /// Build a plugin project into the plugins folder
    Build(build::Args),
    /// Check the set-up, and say how to fix what is wrong
    Doctor(doctor::Args),
    /// Show what plugins printed, and why they failed
    Logs(logs::Args),
    /// Show or summarise past calls
    Audit(audit::Args),
    /// Print the JSON Schema of the config file
    Schema(schema::Args),
    /// Print a shell's completion script
    Completions(completions::Args),
    #[command(hide = true)]
    Compile(compile::Args),
}

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let logs_json = cli.log_format == log::Format::Json && matches!(cli.command, Command::Serve(_));
    let result = run(cli);
    if let (Err(error), true) = (&result, logs_json) {
        tracing::error!("{error:#}");
    }
    log::flush();
    disk::finish_writes();
    result.unwrap_or_else(|error| {
        if !(logs_json && tracing::enabled!(tracing::Level::ERROR)) {
            term::error(&error);
            let text = format!("{error:#}");
            if let Some(hint) = system::shortage_hint(&text).filter(|hint| !text.contains(hint)) {
                term::hint(hint);
            }
        }
        ExitCode::FAILURE
    })
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    let (usual_filter, runs_plugins) = match cli.command {
        Command::Serve(_) => ("error,toolcrib=info,guest=info", true),
        Command::Call(_) | Command::Read(_) | Command::Prompt(_) => {
            ("toolcrib=error,guest=info", true)
        }
        // The other commands report on plugins themselves.
        _ => ("off", false),
    };
    let set_up = || {
        let home = Home::locate(cli.plugins.as_deref(), cli.config.as_deref());
        let asked = std::env::var("TOOLCRIB_LOG")
            .ok()
            .filter(|filter| !filter.is_empty());
        let filter = asked
            .as_deref()
            .unwrap_or(usual_filter)
            .parse()
            .context("TOOLCRIB_LOG is not a log filter")?;
        log::start(
            filter,
            cli.log_format,
            home.as_ref().ok().filter(|_| runs_plugins),
        );
        // This fails only if a provider is installed already.
        #[expect(
            deprecated,
            reason = "ring lacks post-quantum key exchange; it is the provider that we link"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        system::require_open_files()?;
        home
    };
    match cli.command {
        Command::Serve(args) => serve::run(args, set_up()?),
        Command::Connect(args) => {
            let home = set_up()?;
            home.require_named_config()?;
            connect::run(args, home)
        }
        Command::List(args) => list::run(args, set_up()?),
        Command::Call(args) => call::run(args, set_up()?),
        Command::Read(args) => read::run(args, set_up()?),
        Command::Prompt(args) => prompt::run(args, set_up()?),
        Command::Inspect(args) => inspect::run(args, set_up()?),
        Command::Add(args) => add::run(args, set_up()?),
        Command::Remove(args) => remove::run(args, set_up()?),
        Command::Push(args) => push::run(args, set_up()?),
        Command::Grant(args) => grant::run(args, set_up()?),
        Command::Revoke(args) => revoke::run(args, set_up()?),
        Command::Secret(args) => secret::run(args, set_up()?),
        Command::Token(args) => token::run(args, set_up()?),
        Command::New(args) => new::run(args, set_up()?),
        Command::Build(args) => build::run(args, set_up()?),
        Command::Doctor(args) => doctor::run(args, set_up()?),
        Command::Logs(args) => logs::run(args, set_up()?),
        Command::Audit(args) => audit::run(args, set_up()?),
        Command::Schema(args) => schema::run(args),
        Command::Completions(args) => completions::run(args),
        Command::Compile(args) => compile::run(args),
    }
}

/// The helper is the very binary that is running, even if an upgrade has since replaced its file.
fn environment() -> Environment {
    let running = PathBuf::from("/proc/self/exe");
    let helper = match cfg!(target_os = "linux") && running.exists() {
        true => running,
        false => std::env::current_exe().unwrap_or_else(|_| "toolcrib".into()),
    };
    Environment {
        helper,
        runtime: None,
    }
}
