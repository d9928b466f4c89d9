//! Installs a package with npm.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::installer::{Installer, Step, find};
use super::settings::{self, Settings};
use super::{Contents, Options};
use crate::providers::process::package::Package;

pub const LOCK: &str = "package-lock.json";
const HOW_TO_GET: &str = "install Node.js, which comes with npm";
/// These outrank the user's settings, which could send the files elsewhere or leave no lock.
const FLAGS: [&str; 12] = [
    "--global=false",
    "--location=project",
    "--dry-run=false",
    "--save",
    "--save-exact",
    "--package-lock",
    "--package-lock-only=false",
    "--bin-links",
    "--no-audit",
    "--no-fund",
    "--no-update-notifier",
    "--logs-max=0",
];

#[derive(Deserialize)]
struct Lock {
    packages: BTreeMap<String, Locked>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Locked {
    version: String,
    bin: BTreeMap<String, IgnoredAny>,
    has_install_script: bool,
}

pub async fn install(
    installer: &Installer<'_>,
    package: &Package,
    options: &Options,
) -> Result<Contents> {
    let (npm, node) = (find("npm", HOW_TO_GET)?, find("node", HOW_TO_GET)?);
    let (runtime, mut settings) = futures::try_join!(
        installer.ask(&node, &["--print", "process.execPath"]),
        user_settings(installer, &npm)
    )?;
    let (runtime, folder) = (PathBuf::from(runtime), installer.folder);
    let args = |own: &[&str]| {
        let mut args: Vec<OsString> = own.iter().chain(&FLAGS).map(Into::into).collect();
        args.extend(["--prefix".into(), folder.into()]);
        args.extend(["--cache".into(), installer.scratch.join("cache").into()]);
        args
    };

    std::fs::write(folder.join("package.json"), "{\"private\": true}\n")?;
    // A dependency from git is built by its scripts, whatever `--ignore-scripts` says.
    settings.set("npm_config_allow_git", "none");
    settings.set("npm_config_allow_remote", "none");
    let version = package.version.as_deref().unwrap_or("latest");
    let wanted = format!("{}@{version}", package.name);
    let step = Step {
        program: &npm,
        runtime: &runtime,
        args: args(&["install", &wanted, "--ignore-scripts", "--loglevel=error"]),
        settings: Some(&settings),
    };
    installer.run(step).await?;

    let mut lock: Lock = serde_json::from_str(&super::read(&folder.join(LOCK))?)
        .with_context(|| format!("npm's {LOCK} is not understood"))?;
    // The lock also lists optional packages for other systems.
    let mut with_scripts: Vec<String> = (lock.packages.iter())
        .filter(|(place, locked)| locked.has_install_script && folder.join(place).exists())
        .filter_map(|(place, _)| Some(place.rsplit_once("node_modules/")?.1.into()))
        .collect();
    if options.allows_scripts && !with_scripts.is_empty() {
        // A step of its own, so that the scripts never see the registry's tokens.
        let mut settings = Settings::network();
        settings.set("npm_config_dangerously_allow_all_scripts", "true");
        let step = Step {
            program: &npm,
            runtime: &runtime,
            args: args(&["rebuild", "--ignore-scripts=false", "--loglevel=error"]),
            settings: Some(&settings),
        };
        installer.run(step).await?;
        with_scripts.clear();
    }
    let own = (lock.packages)
        .remove(&format!("node_modules/{}", package.name))
        .with_context(|| format!("npm's {LOCK} does not list it"))?;
    Ok(Contents {
        version: own.version,
        runtime,
        programs: own.bin.into_keys().collect(),
        skipped_scripts: with_scripts,
    })
}

/// npm's variables, its user's and global files, and what those refer to.
async fn user_settings(installer: &Installer<'_>, npm: &Path) -> Result<Settings> {
    let mut settings = Settings::network();
    let mut pairs = Vec::new();
    for (name, value) in settings::variables() {
        // npm takes the start in any case, so each setting gets one spelling here.
        if let Some((start, key)) = name.split_at_checked("npm_config_".len())
            && start.eq_ignore_ascii_case("npm_config_")
        {
            let key = match key.starts_with("//") {
                true => key.to_owned(),
                false => key.to_lowercase(),
            };
            settings.set(&format!("npm_config_{key}"), &value);
            pairs.push((key, value));
        }
    }
    let question = [
        "config",
        "get",
        "userconfig",
        "globalconfig",
        "cafile",
        "-g",
    ];
    let answer = installer.ask(npm, &question).await?;
    for (key, path) in answer.lines().filter_map(|line| line.split_once('=')) {
        if settings::local_path(path).is_none() {
            continue;
        }
        // The sandbox has another home and prefix, so the usual places must be spelled out.
        settings.set(&format!("npm_config_{key}"), path);
        if key == "cafile" {
            settings.share(path);
            continue;
        }
        let text = settings.share_text(Path::new(path)).unwrap_or_default();
        let lines = text.lines().filter(|line| !line.starts_with([';', '#']));
        for (key, value) in lines.filter_map(|line| line.split_once('=')) {
            pairs.push((key.trim().into(), value.trim().trim_matches('"').into()));
        }
    }
    for (key, value) in pairs {
        if ["cafile", "certfile", "keyfile"]
            .iter()
            .any(|end| key.ends_with(end))
        {
            settings.share(&value);
        }
        // As in `_authToken=${NPM_TOKEN}`.
        for rest in key.split("${").skip(1).chain(value.split("${").skip(1)) {
            let name = rest.split(['}', '?']).next().unwrap_or_default();
            if let Ok(value) = std::env::var(name) {
                settings.set(name, value);
            }
        }
    }
    Ok(settings)
}
