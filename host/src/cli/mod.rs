//! The command line: one file per command. It parses, asks and prints; `admin` holds the rules.

mod add;
mod audit;
mod build;
mod call;
mod compile;
mod completions;
mod connect;
mod doctor;
mod grant;
mod import;
mod inspect;
mod list;
mod login;
mod logs;
mod mount;
mod new;
mod openapi;
mod prompt;
mod push;
mod read;
mod remote;
mod remove;
mod revoke;
mod schema;
mod secret;
mod serve;
mod show;
mod term;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::Parser;

use crate::admin::Admin;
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

/// An MCP server that runs every tool in a sandbox
#[derive(Parser)]
#[command(name = "toolcrib", version, after_help = AFTER_HELP, max_term_width = 100)]
#[command(next_help_heading = "Global options")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// The plugins folder [default: ~/.toolcrib/plugins]
    #[arg(long, global = true, value_name = "DIR")]
    plugins: Option<PathBuf>,
    /// The config file [default: ~/.toolcrib/toolcrib.toml]
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The form of log lines on stderr
    #[arg(
        long,
        global = true,
        value_name = "FORMAT",
        value_enum,
        default_value_t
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
    /// Move a client's MCP servers behind toolcrib
    Import(import::Args),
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
    /// Install a plugin, or mount an MCP server from npm, PyPI or a command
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
    /// Log in to a remote server with OAuth
    Login(login::Args),
    /// Delete a login
    Logout(login::LogoutArgs),
    /// Manage bearer tokens for HTTP callers
    Token(token::Args),
    /// Start a plugin project
    New(new::Args),
    /// Build a plugin project into the plugins folder
    Build(build::Args),
    /// Check the set-up, and say how to fix what is wrong
    #[command(
        after_help = "It exits with 1 if it finds a fault, and with 0 if it only has warnings."
    )]
    Doctor,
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
    #[cfg(unix)]
    #[command(hide = true)]
    Supervise { control: i32 },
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
    let usual_filter = match cli.command {
        // These need no home.
        Command::Schema(_) => return schema::run(),
        Command::Completions(args) => return completions::run(args),
        Command::Compile(args) => return compile::run(args),
        #[cfg(unix)]
        Command::Supervise { control } => {
            return crate::providers::process::sandbox::run_helper(control);
        }
        Command::Serve(_) => Some("error,toolcrib=info,guest=info"),
        Command::Call(_) | Command::Read(_) | Command::Prompt(_) => {
            Some("toolcrib=error,guest=info")
        }
        // The other commands report on plugins themselves, and keep no log.
        _ => None,
    };
    let home = Home::locate(cli.plugins.as_deref(), cli.config.as_deref());
    let asked = std::env::var("TOOLCRIB_LOG")
        .ok()
        .filter(|it| !it.is_empty());
    let filter = asked.as_deref().or(usual_filter).unwrap_or("off").parse();
    let filter = filter.context("TOOLCRIB_LOG is not a log filter")?;
    log::start(filter, cli.log_format, usual_filter.and(home.as_ref().ok()));
    // This fails only if a provider is installed already.
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange; it is the provider that we link"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    system::require_open_files()?;

    let (home, environment) = (home?, environment());
    let admin = Admin { home, environment };
    match cli.command {
        Command::Serve(args) => return serve::run(args, admin.home),
        Command::Call(args) => return call::run(args, admin.home),
        Command::Doctor => return Ok(doctor::run(&admin)),
        Command::Read(args) => read::run(args, admin.home),
        Command::Prompt(args) => prompt::run(args, admin.home),
        Command::Logs(args) => logs::run(args, admin.home),
        Command::Audit(args) => audit::run(args, admin.home),
        Command::New(args) => new::run(args, admin.home),
        Command::Connect(args) => connect::run(args, &admin),
        Command::Import(args) => import::run(args, &admin),
        Command::List(args) => list::run(args, &admin),
        Command::Inspect(args) => inspect::run(args, &admin),
        Command::Add(args) => add::run(args, &admin),
        Command::Remove(args) => remove::run(args, &admin),
        Command::Push(args) => push::run(args, &admin),
        Command::Grant(args) => grant::run(args, &admin),
        Command::Revoke(args) => revoke::run(args, &admin),
        Command::Secret(args) => secret::run(args, &admin),
        Command::Login(args) => login::run(args, &admin),
        Command::Logout(args) => login::logout(args, &admin),
        Command::Token(args) => token::run(args, &admin),
        Command::Build(args) => build::run(args, &admin),
        _ => unreachable!(),
    }?;
    Ok(ExitCode::SUCCESS)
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
