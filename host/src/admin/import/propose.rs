//! Works out from a client's entry what a server is, and what it should be granted.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Error, Result, bail, ensure};
use url::Url;

use crate::admin::Admin;
use crate::admin::clients::{Filled, ServerProgram};
use crate::admin::mount::known::{self, Known};
use crate::admin::mount::{MountPlan, Program, ToolFilter, covers, launchers, paths, text};
use crate::home::config::edit::Grant;
use crate::home::{self, Home};
use crate::policy::{CredentialConfig, Origin, PluginConfig, Source, names};
use crate::providers::process::package::Package;

/// What a server finds in place of a key that toolcrib sends for it.
const PLACEHOLDER: &str = "toolcrib-placeholder";
/// The sandbox has its own.
const SANDBOX_VARIABLES: [&str; 7] = [
    "PATH",
    "HOME",
    "TMPDIR",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
];
/// How the names of variables that choose a registry start, in lower case.
const REGISTRY_VARIABLES: [&str; 8] = [
    "npm_config_registry",
    "npm_config_userconfig",
    "npm_config_@",
    "uv_index",
    "uv_default_index",
    "uv_extra_index",
    "uv_find_links",
    "uv_config_file",
];
/// Keys are longer than this, and most settings are not.
const LONGEST_SETTING: usize = 19;

/// The error says why the server must stay.
pub fn plan(admin: &Admin, name: &str, mut entry: ServerProgram) -> Result<MountPlan> {
    let name = names::normalised(name).map_err(Error::msg)?;
    let mut words = vec![entry.command.clone()];
    words.extend(entry.args.iter().map(|arg| arg.text.clone()));
    let (program, taken) = launchers::parse(&words)?;
    for index in taken..words.len() {
        ensure!(
            !holds_key(&entry.args[index - 1], &words[index - 1]),
            "its argument {index} looks like a key, and only a variable can be kept as a secret\n\
             hint: if the server can read it from a variable, move it to `env`"
        );
    }
    // Installed without it, the name could be a stranger's package.
    let chooses_registry = |name: &&String| {
        (REGISTRY_VARIABLES.iter()).any(|start| name.to_lowercase().starts_with(start))
    };
    if let Some(variable) = entry.env.keys().find(chooses_registry) {
        bail!("it sets {variable}, and toolcrib installs from your own registry settings");
    }

    let base = entry.cwd.as_deref().or(entry.project.as_deref());
    let mut plan = admin.plan_server(&name, program, &words[taken..], base)?;
    let given = plan.args.iter().map(|arg| PathBuf::from(value_of(arg)));
    let given = Vec::from_iter(given.filter(|path| path.is_absolute()));
    if let Some(path) = given.iter().find(|path| paths::grant(path).is_none()) {
        bail!(
            "it is given {}, which the sandbox replaces with its own",
            path.display()
        );
    }
    let command = PathBuf::from(plan.program.to_string());
    ensure!(
        (entry.cwd.as_ref())
            .is_none_or(|cwd| given.iter().chain([&command]).any(|it| it.starts_with(cwd))),
        "it seems to depend on its working directory, which would be /data"
    );

    let known = known::about(plan.program.package());
    let mut grants = std::mem::take(&mut plan.suggested)
        .into_iter()
        .map(|grant| match grant {
            Grant::Read(path) if known.writes => Grant::Write(path),
            other => other,
        })
        .collect::<Vec<_>>();
    grants.extend(plan.args.iter().filter_map(|arg| host_grant(value_of(arg))));
    entry
        .env
        .retain(|name, _| !SANDBOX_VARIABLES.contains(&name.to_uppercase().as_str()));
    if let Some(package) = plan.program.package() {
        grants.extend(data_grant(package, known, &entry.env)?);
    }
    grants.extend(api_grants(known, &mut entry.env)?);
    for (name, mut value) in entry.env {
        let mut full = value.text.clone();
        let path = paths::make_absolute(&mut full, base).with_context(|| format!("in {name}"))?;
        let is_path = |path: &PathBuf| path.exists() || path.parent().is_some_and(Path::exists);
        if let Some(path) = path.filter(|path| is_path(path) && path.components().count() > 2) {
            grants.extend(
                paths::grant(&path)
                    .filter(|_| path.exists())
                    .map(Grant::Read),
            );
            value.text = full;
        } else if is_secret(&name, &value) {
            plan.secret_variables.push(name.clone());
        }
        // The host of a key's URL is still no secret.
        grants.extend(host_grant(&value.text));
        grants.push(Grant::Env(name, text(value.text)));
    }
    for grant in grants {
        if !covers(&plan.grants, &grant) {
            plan.accept(&grant);
        }
    }
    plan.filter = ToolFilter::of_client(entry.included, entry.excluded);

    plan.add_defaults();
    if plan.table != PluginConfig::default() {
        return share(&admin.home, plan);
    }
    ensure!(
        !admin.has_grants_or_data(&name, &plan.table),
        "toolcrib already has the data of an earlier plugin named {name}\nhint: {}",
        admin.home.hints().command(&["remove", &name])
    );
    plan.timeout = entry.timeout;
    // This finds a path that no grant may reach, before anything is asked or installed.
    let mut table = PluginConfig::default();
    for grant in &plan.grants {
        match grant {
            Grant::Read(path) => table.read.push(path.clone()),
            Grant::Write(path) => table.write.push(path.clone()),
            _ => {}
        }
    }
    admin
        .home
        .resolver(&admin.home.read_config()?)
        .mounts(&table)?;
    Ok(plan)
}

/// A plan that changes nothing, if the plugin that has this name is the same server.
fn share(home: &Home, mut plan: MountPlan) -> Result<MountPlan> {
    let table = &plan.table;
    let is_same_program = match &mut plan.program {
        Program::Command(command) => table.command.as_ref() == Some(command),
        Program::Package { package, .. } => {
            let own = table
                .package
                .as_ref()
                .and_then(|it| it.parse::<Package>().ok());
            if let Some(own) = own.as_ref().filter(|_| !package.is_exact()) {
                package.version.clone_from(&own.version);
            }
            own.as_ref() == Some(package)
        }
    };
    let value = |source: &Source| match source {
        Source::Secret(name) => home.secret(name).ok()??.value,
        Source::Text(text) => Some(text.0.clone()),
        Source::Env(_) | Source::File(_) => None,
    };
    let default = known::about(plan.program.package()).variable;
    let is_given = |(name, held): (&String, &Source)| {
        default.is_some_and(|(own, value)| own == name && *held == text(value))
            || (plan.grants.iter()).any(|it| matches!(it, Grant::Env(own, _) if own == name))
    };
    let has_same_values = plan.grants.iter().all(|grant| match grant {
        Grant::Env(name, wanted) => table.env.get(name).and_then(value) == value(wanted),
        Grant::Credential(wanted) => (table.credentials.iter())
            .any(|held| held.origin == wanted.origin && value(&held.value) == value(&wanted.value)),
        _ => true,
    });
    ensure!(
        is_same_program
            && table.args == plan.args
            && has_same_values
            && table.env.iter().all(is_given)
            && table.enabled != Some(false),
        "toolcrib already has a plugin named {}, with other settings\n\
         hint: rename the client's entry, and import again",
        plan.name
    );
    plan.grants.clear();
    plan.secret_variables.clear();
    Ok(plan)
}

/// A well-known server's host, and its key as a credential. `env` gets the placeholder.
fn api_grants(known: &Known, env: &mut BTreeMap<String, Filled>) -> Result<Vec<Grant>> {
    let host = match known.host_variable.and_then(|name| env.get(name)) {
        Some(url) => origin(&url.text),
        None => known.host.map(String::from),
    };
    let Some(host) = host else {
        return Ok(Vec::new());
    };
    let mut grants = vec![Grant::Net(host.parse().map_err(Error::msg)?)];
    if let Some((name, sent)) = known.key
        && let Some(key) = env.remove(name)
    {
        let key = home::credential_value(&sent.into(), &key.text);
        grants.push(Grant::Credential(CredentialConfig {
            origin: host.parse::<Origin>().map_err(Error::msg)?,
            placement: sent.into(),
            value: Source::Text(key.with_context(|| format!("in {name}"))?),
        }));
        grants.push(Grant::Env(name.into(), text(PLACEHOLDER)));
    }
    Ok(grants)
}

/// The folder of a well-known server's data file. It fails if the server would lose its data.
fn data_grant(
    package: &Package,
    known: &Known,
    env: &BTreeMap<String, Filled>,
) -> Result<Option<Grant>> {
    let Some((variable, place)) = known.variable.filter(|_| known.has_data_file) else {
        return Ok(None);
    };
    let user = home::user_folder().unwrap_or_default();
    let advice = format!(
        "hint: move the file into a folder of its own, and set {variable} to its full path"
    );
    if let Some(file) = env.get(variable) {
        let folder = Path::new(&file.text).parent();
        let folder = folder.filter(|it| it.is_absolute() && !user.starts_with(it));
        let grant = folder.and_then(paths::grant).map(Grant::Write);
        let grant = grant
            .with_context(|| format!("it must write the folder around {}\n{advice}", file.text))?;
        return Ok(Some(grant));
    }
    let cache = std::env::var_os("npm_config_cache").map_or(user.join(".npm"), PathBuf::from);
    for copy in cache
        .join("_npx")
        .read_dir()
        .into_iter()
        .flatten()
        .flatten()
    {
        let folder = copy
            .path()
            .join("node_modules")
            .join(&package.name)
            .join("dist");
        let file = folder.join(Path::new(place).file_name().unwrap_or_default());
        // Its earlier versions wrote `.json`.
        if let Some(file) = [file.with_extension("json"), file]
            .iter()
            .find(|it| it.exists())
        {
            bail!(
                "it would start without its data in {}\n{advice}",
                file.display()
            );
        }
    }
    Ok(None)
}

/// What follows the `=` of `--flag=VALUE`, or else the whole argument.
fn value_of(arg: &str) -> &str {
    let joined = arg.split_once('=').filter(|_| arg.starts_with('-'));
    joined.map_or(arg, |(_, value)| value)
}

fn origin(url: &str) -> Option<String> {
    let url = Url::parse(url).ok()?;
    matches!(url.scheme(), "http" | "https").then(|| url.origin().ascii_serialization())
}

fn host_grant(url: &str) -> Option<Grant> {
    origin(url)?.parse().ok().map(Grant::Net)
}

fn names_key(name: &str) -> bool {
    let ends = [
        "key",
        "token",
        "secret",
        "password",
        "passwd",
        "credentials",
        "authorization",
    ];
    (name.to_lowercase().split(['_', '-', '.'])).any(|word| {
        ends.iter().any(|end| word.ends_with(end)) || ["pass", "pwd", "pat", "auth"].contains(&word)
    })
}

fn holds_key(arg: &Filled, before: &str) -> bool {
    let value = value_of(&arg.text);
    let is_named = match arg.text.split_once(['=', ':']) {
        Some((name, _)) if names_key(name) => true,
        _ => {
            before.starts_with('-')
                && !before.contains('=')
                && names_key(before)
                && !value.starts_with('-')
        }
    };
    let is_in_url = Url::parse(value).is_ok_and(|url| {
        url.password().is_some() || url.query_pairs().any(|(name, _)| names_key(&name))
    });
    let is_keys_file = home::absolute(Path::new(value)).is_ok_and(|path| path.exists());
    (is_named || is_in_url || arg.sources.iter().any(|it| names_key(it))) && !is_keys_file
}

/// In doubt it is one: a setting loses nothing by being stored as a secret.
fn is_secret(name: &str, value: &Filled) -> bool {
    let is_bare_url = Url::parse(&value.text).is_ok_and(|url| {
        let is_short = |part: &str| part.len() <= LONGEST_SETTING;
        url.has_host()
            && url.username().is_empty()
            && url.password().is_none()
            && url.query().is_none()
            && url.path().split('/').all(is_short)
    });
    let is_plain = value.text.len() <= LONGEST_SETTING && !value.text.contains(['@', '=']);
    !value.text.is_empty()
        && (names_key(name)
            || value.sources.iter().any(|it| names_key(it))
            || !(is_plain || is_bare_url))
}
