//! `toolcrib add --mcp`.

use anyhow::Result;

use super::term::{self, say};
use super::{login, show};
use crate::admin::remote::{Added, RemotePlan};
use crate::admin::{Action, Admin, Finding, Hint};

pub fn run(url: &str, name: Option<&str>, yes: bool, admin: &Admin) -> Result<()> {
    let plan = admin.plan_remote(name, url)?;
    let added = term::with_spinner("connecting", || plan.apply(admin))?;
    let name = &plan.name;
    show_tools(admin, &plan, &added);
    say!("{name}: added the server at {}", plan.url);
    if !matches!(added, Added::NeedsCredential) {
        return Ok(());
    }
    term::note(format!(
        "{name} needs a login or a key before it shows its tools."
    ));
    if !yes && term::is_interactive() && term::confirm("Log in now?")? {
        return login::run(login::Args::for_plugin(name), admin);
    }
    let key = Hint::Both("or, if it takes a key", Action::SetSecret(name.clone()));
    for hint in [Action::Login(name.clone()).into(), key] {
        term::hint(show::hint(admin, &hint));
    }
    Ok(())
}

/// For `import`, where a server that shows no tools is an error.
pub fn import(admin: &Admin, plan: &RemotePlan) -> Result<()> {
    let added = term::with_spinner("connecting", || plan.apply(admin))?;
    show_tools(admin, plan, &added);
    say!("{}: added the server at {}", plan.name, plan.url);
    Ok(())
}

pub fn show_tools(admin: &Admin, RemotePlan { name, .. }: &RemotePlan, added: &Added) {
    if let Added::Described {
        description,
        has_changed_tools,
    } = added
    {
        show::description(name, description, show::first_sentence);
        let text = format!("some of {name}'s tools have changed, and are held back");
        let warning = || Finding::warning(text).with_hint(Action::Pin(name.clone()));
        show::warnings(admin, has_changed_tools.then(warning));
    }
}
