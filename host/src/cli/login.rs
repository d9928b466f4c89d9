//! `toolcrib login` and `toolcrib logout`.

use std::ffi::OsString;
use std::io::{BufRead, Read, stdin};
use std::process::{Command, Stdio};

use anyhow::Result;
use tokio::sync::oneshot;
use url::Url;

use super::term::{self, outln, say};
use super::{remote, show};
use crate::admin::Admin;
use crate::policy::Caller;

const LONGEST_PASTE: u64 = 64 << 10;

#[derive(clap::Args, Default)]
#[command(after_help = "\
It prints the address of the login page, and opens it with $BROWSER or the system's browser. If the
browser is on another machine, its last page fails to load: paste that page's address here.

Examples:
  toolcrib login tracker
  toolcrib login tracker --caller alice --no-open")]
pub struct Args {
    /// The plugin
    #[arg(value_parser = show::plugin_name)]
    name: String,
    /// Whose login it is: a token's name, or an id from the audit log [default: local]
    #[arg(long, value_parser = Caller::named)]
    caller: Option<Caller>,
    /// Also ask for this scope
    #[arg(long)]
    scope: Vec<String>,
    /// Open no browser
    #[arg(long, alias = "no-browser")]
    no_open: bool,
}

#[derive(clap::Args)]
pub struct LogoutArgs {
    /// The plugin
    #[arg(value_parser = show::plugin_name)]
    name: String,
    /// Whose login to delete [default: local]
    #[arg(long, value_parser = Caller::named)]
    caller: Option<Caller>,
    /// Delete every caller's login
    #[arg(long, conflicts_with = "caller")]
    all: bool,
}

impl Args {
    pub fn for_plugin(name: &str) -> Self {
        let name = name.into();
        Self {
            name,
            ..Self::default()
        }
    }
}

pub fn run(args: Args, admin: &Admin) -> Result<()> {
    let (name, caller) = (&args.name, args.caller.unwrap_or_else(Caller::local));
    show::warnings(admin, admin.unknown_caller(&caller));
    let plan = || admin.plan_login(name, caller.clone(), &args.scope);
    let plan = term::with_spinner("connecting", plan)?;
    term::note(format!("Log in to {name} on this page:"));
    outln!("{}", plan.page());
    term::note("If your browser is on another machine, paste the address that it ends up at.");
    if !args.no_open {
        open(plan.page());
    }
    plan.apply(admin, pasted_line())?;
    if caller.id != Caller::local().id {
        say!("{name}: logged in for {}", caller.id);
        return Ok(());
    }
    say!("{name}: logged in");

    // The operator's login is the one that its tools are listed with.
    let describe = || {
        let plan = admin.plan_refresh(name)?;
        anyhow::Ok((plan.apply(admin)?, plan))
    };
    match term::with_spinner("connecting", describe) {
        Ok((added, plan)) => remote::show_tools(admin, &plan, &added),
        Err(error) => term::warning(format!("{error:#}")),
    }
    Ok(())
}

pub fn logout(args: LogoutArgs, admin: &Admin) -> Result<()> {
    let (name, caller) = (&args.name, args.caller.unwrap_or_else(Caller::local));
    match admin.log_out(name, (!args.all).then_some(&caller))? {
        0 => say!("{name}: there was no login"),
        1 => say!("{name}: deleted the login"),
        count => say!("{name}: deleted {count} logins"),
    }
    Ok(())
}

/// The first line on stdin that is not blank. If stdin ends first, it never resolves.
async fn pasted_line() -> String {
    let (give, line) = oneshot::channel();
    std::thread::spawn(move || {
        let mut lines = stdin()
            .lock()
            .take(LONGEST_PASTE)
            .lines()
            .map_while(Result::ok);
        lines
            .find(|line| !line.trim().is_empty())
            .map(|line| give.send(line))
    });
    match line.await {
        Ok(line) => line,
        Err(_) => std::future::pending().await,
    }
}

/// The address is one argument of a program, and no shell reads it.
fn open(page: &Url) {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
    let (program, first): (OsString, _) = match variable("BROWSER") {
        Some(program) => (program, None),
        None if cfg!(target_os = "macos") => ("open".into(), None),
        None if cfg!(windows) => ("rundll32.exe".into(), Some("url.dll,FileProtocolHandler")),
        None if variable("DISPLAY")
            .or(variable("WAYLAND_DISPLAY"))
            .is_none() =>
        {
            return;
        }
        None => ("xdg-open".into(), None),
    };
    let mut browser = Command::new(&program);
    browser.args(first).arg(page.as_str());
    browser
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    if let Err(error) = browser.spawn() {
        term::warning(format!("cannot start {}: {error}", program.display()));
    }
}
