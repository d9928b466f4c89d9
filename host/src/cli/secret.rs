//! `toolcrib secret`.

use std::io::{IsTerminal, Read};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, ensure};

use super::term::{self, outln};
use super::{grant, show};
use crate::home::config::edit::{self, ConfigEdit, Grant};
use crate::home::{self, Home, install};
use crate::policy::net::{self, Reach};
use crate::policy::text::one_line;
use crate::policy::{Config, CredentialConfig, Origin, Placement, Source, names};

const LARGEST_VALUE: u64 = 1 << 20;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolcrib secret set github --origin https://api.github.com
  toolcrib secret list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store a value, typed without echo or read from stdin
    #[command(after_help = "\
With --origin, the host adds the value to the plugin's requests to that origin, as a bearer token
unless an option says otherwise. The plugin never sees it.

Examples:
  toolcrib secret set github --origin https://api.github.com
  toolcrib secret set jira --origin https://jira.example.com --basic
  toolcrib secret set weather --origin api.example.com --query key < key.txt")]
    Set(Set),
    /// Show the secrets' names, origins and users, never their values
    List,
    /// Delete a secret, and the credentials that use it
    Remove {
        /// A name from `toolcrib secret list`
        name: String,
    },
}

#[derive(clap::Args)]
struct Set {
    /// The plugin; or any name, for use as { secret = "NAME" } in the config
    name: String,
    /// The only origin that the value is ever sent to
    #[arg(long)]
    origin: Option<Origin>,
    /// Send it as basic authentication; the value is user:password
    #[arg(long, requires = "origin", group = "placement")]
    basic: bool,
    /// Send it as it is, in this header
    #[arg(long, value_name = "NAME", requires = "origin", group = "placement")]
    header: Option<String>,
    /// Send it as this query parameter
    #[arg(long, value_name = "NAME", requires = "origin", group = "placement")]
    query: Option<String>,
}

pub fn run(args: Args, home: Home) -> Result<ExitCode> {
    match args.action {
        Action::Set(args) => set(args, &home)?,
        Action::List => list(&home)?,
        Action::Remove { name } => remove(&name, &home)?,
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) fn read_value(question: &str) -> Result<String> {
    let value = if std::io::stdin().is_terminal() {
        dialoguer::Password::new()
            .with_prompt(one_line(question))
            .interact()?
    } else {
        let mut bytes = Vec::new();
        std::io::stdin()
            .take(LARGEST_VALUE + 1)
            .read_to_end(&mut bytes)?;
        ensure!(
            bytes.len() as u64 <= LARGEST_VALUE,
            "the value is larger than 1MiB"
        );
        home::disk::decode(&bytes).context("cannot read the value")?
    };
    let value = value.trim_end_matches(['\r', '\n']);
    ensure!(
        !value.is_empty(),
        "the value is empty\nhint: type it on a terminal, or pipe it to stdin"
    );
    Ok(value.into())
}

fn set(args: Set, home: &Home) -> Result<()> {
    Source::check_secret_name(&args.name).map_err(|why| anyhow!(why))?;
    let (config, hints) = (home.read_config()?, home.hints());
    let plugin = names::normalised(&args.name).unwrap_or_default();
    let file = install::plugin_file(&home.plugins, &plugin)?;
    let is_plugin = file.is_some() || config.plugins.contains_key(&plugin);
    let Some(origin) = args.origin.clone().filter(|_| is_plugin) else {
        return set_by_name(args, &config, home);
    };

    let entry = config.plugins.get(&plugin).cloned().unwrap_or_default();
    let given = args
        .header
        .map(Placement::Header)
        .or(args.query.map(Placement::Query));
    let earlier = entry
        .credentials
        .iter()
        .find(|credential| credential.origin == origin);
    let placement = given
        .or(args.basic.then_some(Placement::Basic))
        .unwrap_or_else(|| {
            earlier.map_or(Placement::Bearer, |credential| credential.placement.clone())
        });
    // A first grant is pinned, as `grant` would do. An earlier choice of pin stands.
    let summary = match file
        .as_ref()
        .filter(|_| entry.sha256.is_none() && !entry.has_grants())
    {
        Some(file) => Some(term::block_on(show::summary_of_file(home, &config, file))?),
        None => None,
    };
    if let Some(summary) = &summary {
        grant::agree_to_pin(home, &plugin, &entry, summary, None)?;
    }
    let form = if placement == Placement::Basic {
        "user:password"
    } else {
        "Secret"
    };
    let value = read_value(&format!("{form} for {origin}"))?;

    let mut edit = home.edit_config()?;
    // The plugin may have been installed anew, and pinned, during the prompt.
    if let Some(summary) = summary
        .as_ref()
        .filter(|_| edit.entry(&plugin).sha256.is_none())
    {
        edit.pin(&plugin, Some(&summary.sha256))?;
        home.remember_pinned(&plugin, summary)?;
    }
    let name = give_credential(home, &mut edit, &plugin, &origin, placement, &value)?;
    edit.save()?;
    outln!("{plugin}: its requests to {origin} will carry the secret {name}");
    if let Some(why) = file.and_then(|file| home.withheld(&plugin, &file)) {
        term::warning(format!(
            "not yet, since {why}\nhint: {}",
            hints.command(&["grant", &plugin])
        ));
    } else if net::reach(&entry.net, &origin.to_string().parse()?) == Reach::Denied {
        term::warning(format!(
            "{plugin} may not reach that origin yet\nhint: {}",
            hints.command(&["grant", &plugin, "--net", &origin.to_string()])
        ));
    }
    Ok(())
}

/// Stores `value`, has the plugin's requests to `origin` carry it, and returns the secret's name.
pub(super) fn give_credential(
    home: &Home,
    edit: &mut ConfigEdit<'_>,
    plugin: &str,
    origin: &Origin,
    placement: Placement,
    value: &str,
) -> Result<String> {
    let value = home::credential_value(&placement, value)?.0;
    let mut credential = CredentialConfig {
        origin: origin.clone(),
        placement,
        value: Source::Secret(plugin.into()),
    };
    let earlier = edit
        .entry(plugin)
        .credentials
        .into_iter()
        .find(|old| edit::compete(old, &credential));
    let name = match earlier.map(|old| old.value) {
        Some(Source::Secret(name)) if users(edit.config(), &name).len() == 1 => name,
        _ => {
            let mut name = plugin.to_owned();
            for number in 2.. {
                let is_for_other = home
                    .secret(&name)?
                    .is_some_and(|old| old.origin != Some(origin.to_string()));
                if !is_for_other && users(edit.config(), &name).is_empty() {
                    break;
                }
                name = format!("{plugin}_{number}");
            }
            name
        }
    };
    credential.value = Source::Secret(name.clone());
    edit.grant(plugin, &Grant::Credential(credential))?;
    home.set_secret(&name, Some(origin.to_string()), value)?;
    Ok(name)
}

fn set_by_name(args: Set, config: &Config, home: &Home) -> Result<()> {
    let name = &args.name;
    if args.basic || args.header.is_some() || args.query.is_some() {
        return Err(home.no_such_plugin(name));
    }
    // A new value stays bound to the origin of the old one.
    let old_origin = || home.secret(name).ok()??.origin;
    let origin = args
        .origin
        .map(|origin| origin.to_string())
        .or_else(old_origin);
    home.set_secret(name, origin, read_value(&format!("Value of {name}"))?)?;
    outln!("stored the secret {name}");
    if users(config, name).is_empty() {
        term::warning(format!(
            "nothing uses it yet\nhint: give a plugin's name and --origin, or write {{ secret = \"{name}\" }} as a value in {}",
            home.config.display()
        ));
    }
    Ok(())
}

/// What takes a value from the secret `name`, once for each use.
fn users<'a>(config: &'a Config, name: &str) -> Vec<&'a str> {
    let wanted = Source::Secret(name.into());
    let plugins = config.plugins.iter();
    plugins
        .flat_map(|(plugin, entry)| entry.sources().map(move |source| (plugin.as_str(), source)))
        .filter(|(_, source)| **source == wanted)
        .map(|(user, _)| user)
        .collect()
}

fn list(home: &Home) -> Result<()> {
    let (config, names) = (home.read_config()?, home.secret_names()?);
    if names.is_empty() {
        term::note("There are no secrets.");
        return Ok(());
    }
    let mut rows = vec![["NAME", "ORIGIN", "USED BY"].map(String::from)];
    for name in names {
        let origin = home
            .secret(&name)?
            .and_then(|secret| secret.origin)
            .unwrap_or_else(|| "any".into());
        let mut users = users(&config, &name);
        users.dedup();
        rows.push([
            name,
            origin,
            if users.is_empty() {
                "-".into()
            } else {
                users.join(", ")
            },
        ]);
    }
    term::table(&rows);
    Ok(())
}

fn remove(name: &str, home: &Home) -> Result<()> {
    let mut edit = home.edit_config()?;
    let wanted = Source::Secret(name.into());
    let mut said = Vec::new();
    for plugin in users(&edit.config().clone(), name) {
        let revoked = edit.revoke(
            plugin,
            |grant| matches!(grant, Grant::Credential(held) if held.value == wanted),
        )?;
        said.extend(
            revoked
                .iter()
                .map(|grant| format!("{plugin}: revoked {grant}")),
        );
    }
    let existed = home.remove_secret(name)?;
    ensure!(
        existed || !said.is_empty(),
        "there is no secret {name}\nhint: {}",
        home.hints().command(&["secret", "list"])
    );
    let left = users(edit.config(), name).join(", ");
    edit.save()?;
    outln!("removed the secret {name}");
    said.iter().for_each(|line| outln!("{line}"));
    if !left.is_empty() {
        term::warning(format!(
            "the config still names it, so this cannot be served: {left}"
        ));
    }
    Ok(())
}
