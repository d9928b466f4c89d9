//! `toolcrib serve`.

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use tokio::runtime::Builder;

use super::term;
use crate::catalog::{self, Catalog, FindTools};
use crate::home::Home;
use crate::mcp::{self, Server};

#[derive(clap::Args)]
pub struct Args {
    /// Serve Streamable HTTP at /mcp on this address, such as 127.0.0.1:8080, in place of stdio
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Ask for no bearer token (on loopback only)
    #[arg(long, requires = "http")]
    no_auth: bool,
    /// Add a tool that searches the live catalog, and one that calls a tool by name
    #[arg(long, value_name = "MODE", num_args = 0..=1, default_missing_value = "also")]
    find_tools: Option<Listing>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Listing {
    /// List the two beside the plugins' tools
    Also,
    /// List only the two
    Only,
}

pub fn run(args: Args, home: Home) -> anyhow::Result<ExitCode> {
    let find_tools = match args.find_tools {
        None => FindTools::Off,
        Some(Listing::Also) => FindTools::Also,
        Some(Listing::Only) => FindTools::Only,
    };
    // One client is served fastest on one thread. The catalog moves long calls off it.
    let has_workers = args.http.is_some();
    let mut runtime = match args.http {
        None => Builder::new_current_thread(),
        Some(_) => Builder::new_multi_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let _inside = runtime.enter();
    if args.http.is_some() {
        // Before the first plugin loads, so that it is counted.
        crate::telemetry::metrics::enable();
    }
    let options = catalog::Options {
        environment: super::environment(),
        find_tools,
        sources: Vec::new(),
    };
    let catalog = Catalog::watch(home.clone(), options)?;
    let server = Server::new(catalog.clone())?;
    let serving = async {
        match args.http {
            Some(address) => {
                let options = mcp::http::Options {
                    address,
                    no_auth: args.no_auth,
                };
                mcp::http::serve(server, home, options).await
            }
            None => {
                explain_silence(&home);
                Ok(mcp::stdio::serve(server).await?)
            }
        }
    };
    let served = runtime.block_on(async {
        tokio::select! {
            biased;
            served = serving => served,
            error = catalog.failure() => Err(error),
        }
    });
    runtime.block_on(catalog.shut_down());
    // Workers drop the calls that are left, and each must be audited before the flush. On stdio
    // this thread drops them, and a read of a terminal may still be blocking another.
    runtime.shutdown_timeout(Duration::from_secs(if has_workers { 5 } else { 0 }));
    catalog.flush();
    served.map(|()| ExitCode::SUCCESS)
}

fn explain_silence(home: &Home) {
    if std::io::stdin().is_terminal() {
        term::note(format_args!(
            "Serving the plugins in {}, and waiting for an MCP client's messages on stdin. Ctrl-C stops.",
            home.plugins.display()
        ));
        term::hint(
            "a client starts this command by itself; set one up with `toolcrib connect CLIENT`",
        );
        term::hint("to try a tool by hand, use `toolcrib list` and `toolcrib call TOOL KEY=VALUE`");
    }
}
