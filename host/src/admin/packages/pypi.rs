//! Installs a package with uv, into a virtual environment of its own.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};

use super::installer::{Installer, Step, find};
use super::settings::{self, Settings};
use super::{Contents, Options};
use crate::home::{self, disk};
use crate::providers::process::package::{Package, normal_name};

pub const LOCK: &str = "requirements.txt";
const HOW_TO_GET: &str = "install uv, as with `pipx install uv` or your system's package manager";
/// How the names of uv's variables for reaching an index start. The others could send the files
/// elsewhere.
const UV_VARIABLES: [&str; 14] = [
    "UV_INDEX",
    "UV_DEFAULT_INDEX",
    "UV_EXTRA_INDEX_URL",
    "UV_FIND_LINKS",
    "UV_INSECURE_HOST",
    "UV_NATIVE_TLS",
    "UV_SYSTEM_CERTS",
    "UV_TLS_CA_STORE",
    "UV_HTTP_",
    "UV_EXCLUDE_NEWER",
    "UV_PRERELEASE",
    "UV_CONFIG_FILE",
    "UV_NO_CONFIG",
    "SSL_CLIENT_CERT",
];
/// pip's settings that say where packages come from, and uv's names for them.
const PIP_INDEXES: [(&str, &str); 3] = [
    ("index-url", "UV_DEFAULT_INDEX"),
    ("extra-index-url", "UV_EXTRA_INDEX_URL"),
    ("find-links", "UV_FIND_LINKS"),
];
const PIP_CONNECTION: [(&str, &str); 5] = [
    ("trusted-host", "UV_INSECURE_HOST"),
    ("cert", "SSL_CERT_FILE"),
    ("client-cert", "SSL_CLIENT_CERT"),
    ("proxy", "HTTPS_PROXY"),
    ("proxy", "HTTP_PROXY"),
];
const UV_INDEX_KEYS: [&str; 5] = [
    "index",
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
];

pub async fn install(
    installer: &Installer<'_>,
    package: &Package,
    options: &Options,
) -> Result<Contents> {
    let uv = find("uv", HOW_TO_GET)?;
    let mut question = vec!["python", "find", "--system", "--no-project"];
    // `uv python find` does not read the variable.
    let python = (options.python.clone()).or_else(|| std::env::var("UV_PYTHON").ok());
    question.extend(
        python
            .iter()
            .filter(|python| !python.is_empty())
            .flat_map(|python| ["--", python]),
    );
    let found = installer.ask(&uv, &question).await;
    let found = found.context("no Python was found\nhint: uv python install")?;
    let runtime = disk::resolve(Path::new(&found)).target;

    let (folder, scratch) = (installer.folder, installer.scratch);
    let (venv, lock, wanted) = (
        folder.join("venv"),
        folder.join(LOCK),
        scratch.join("wanted.in"),
    );
    std::fs::write(&wanted, requirement(package))?;
    let (settings, index_flags) = user_settings();
    let run = async |words: &[&str], paths: &[&Path], python: &Path, is_online: bool| {
        let mut args: Vec<OsString> = words.iter().map(Into::into).collect();
        args.extend(paths.iter().map(Into::into));
        args.extend(["--python".into(), python.into(), "--quiet".into()]);
        args.extend(["--cache-dir".into(), scratch.join("cache").into()]);
        if is_online {
            args.extend(index_flags.iter().map(Into::into));
            args.extend((!options.allows_scripts).then(|| "--no-build".into()));
        } else {
            args.extend(["--offline".into(), "--no-config".into()]);
        }
        let step = Step {
            program: &uv,
            runtime: &runtime,
            args,
            settings: is_online.then_some(&settings),
        };
        installer.run(step).await.map_err(with_hints)
    };
    run(&["venv", "--no-project"], &[&venv], &runtime, false).await?;
    let compile = [
        "pip",
        "compile",
        "--generate-hashes",
        "--no-header",
        "--no-annotate",
        "-o",
    ];
    run(&compile, &[&lock, &wanted], &venv, true).await?;
    run(&["pip", "sync", "--link-mode=copy"], &[&lock], &venv, true).await?;
    // The server cannot write its own bytecode. Compiling starts Python, which runs the packages'
    // `.pth` files, so this step has no network and none of the index's passwords.
    run(
        &["pip", "sync", "--compile-bytecode"],
        &[&lock],
        &venv,
        false,
    )
    .await?;

    let (version, programs) = describe(&venv, &package.name)?;
    Ok(Contents {
        version,
        runtime,
        programs,
        skipped_scripts: Vec::new(),
    })
}

fn requirement(package: &Package) -> String {
    let name = package.full_name();
    match package.version.as_deref() {
        None | Some("latest") => name,
        Some(range) if range.starts_with(['<', '>', '~', '!', '=']) => name + range,
        Some(version) => format!("{name}=={version}"),
    }
}

/// uv's advice names its own flags.
fn with_hints(error: anyhow::Error) -> anyhow::Error {
    let text = format!("{error:#}");
    let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
    if words.contains("--no-build") {
        anyhow!(
            "{text}\nhint: --allow-scripts builds it from source, which runs its code in the sandbox"
        )
    } else if words.contains("current Python version") {
        anyhow!("{text}\nhint: set UV_PYTHON to the version of another Python that is installed")
    } else {
        error
    }
}

/// The installed version of `name`, and its programs.
fn describe(venv: &Path, name: &str) -> Result<(String, Vec<String>)> {
    let inside = |folder: PathBuf| {
        let entries = folder.read_dir().into_iter().flatten().flatten();
        entries.map(|entry| entry.path())
    };
    let (libraries, programs): (Vec<_>, _) = match cfg!(windows) {
        true => (vec![venv.join("Lib")], "../../Scripts/"),
        false => (inside(venv.join("lib")).collect(), "../../../bin/"),
    };
    let (folder, version) = (libraries.iter())
        .flat_map(|library| inside(library.join("site-packages")))
        .find_map(|folder| {
            let stem = folder.file_name()?.to_str()?.strip_suffix(".dist-info")?;
            let (own, version) = stem.rsplit_once('-')?;
            (normal_name(own) == name).then(|| (folder.clone(), version.to_owned()))
        })
        .context("uv did not install it")?;
    let files = super::read(&folder.join("RECORD"))?;
    let programs = (files.lines())
        .filter_map(|line| line.strip_prefix(programs)?.split(',').next())
        .map(|file| file.strip_suffix(".exe").unwrap_or(file).into());
    Ok((version, programs.collect()))
}

/// uv's settings, and pip's where uv has none. The flags are for what no variable can say.
fn user_settings() -> (Settings, Vec<&'static str>) {
    let mut settings = Settings::network();
    let mut has_own_index = false;
    for (name, value) in settings::variables() {
        if UV_VARIABLES.iter().any(|start| name.starts_with(start)) {
            has_own_index |= ["UV_INDEX", "UV_INDEX_URL"].contains(&name.as_str())
                || PIP_INDEXES.iter().any(|(_, own)| *own == name);
            settings.share(&value);
            for item in value.split([' ', ',']) {
                // An index may be given as `NAME=URL`.
                settings.share(item.split_once('=').map_or(item, |(_, place)| place));
            }
            settings.set(&name, value);
        }
    }

    let variable = |name| settings::local_path(&std::env::var(name).ok()?);
    let user = home::user_folder().unwrap_or_default();
    let user_config = variable("XDG_CONFIG_HOME").unwrap_or_else(|| user.join(".config"));
    settings.set("XDG_CONFIG_HOME", user_config.to_string_lossy());
    let usual = ["/etc".into(), "/etc/xdg".into(), user_config.clone()];
    let files = match variable("UV_CONFIG_FILE") {
        Some(file) => vec![file],
        None => usual
            .iter()
            .map(|folder: &PathBuf| folder.join("uv/uv.toml"))
            .collect(),
    };
    for file in files {
        let text = settings.share_text(&file).unwrap_or_default();
        let table: serde_json::Value = toml::from_str(&text).unwrap_or_default();
        for key in UV_INDEX_KEYS {
            for value in [&table[key], &table["pip"][key]] {
                has_own_index |= !value.is_null();
                share_paths(&mut settings, value);
            }
        }
    }
    let netrc = variable("NETRC").unwrap_or_else(|| user.join(".netrc"));
    if settings.share_text(&netrc).is_some() {
        settings.set("NETRC", netrc.to_string_lossy());
    }

    let mut files = Vec::from(["/etc/xdg/pip/pip.conf", "/etc/pip.conf"].map(PathBuf::from));
    files.push(user.join(".pip/pip.conf"));
    files.push(user.join("Library/Application Support/pip/pip.conf"));
    files.push(user_config.join("pip/pip.conf"));
    files.extend(variable("APPDATA").map(|folder| folder.join("pip/pip.ini")));
    files.extend(variable("PIP_CONFIG_FILE"));
    let pip = pip_settings(&files);
    let indexes = PIP_INDEXES.iter().filter(|_| !has_own_index);
    for (key, name) in indexes.chain(&PIP_CONNECTION) {
        let Some(value) = pip
            .get(*key)
            .filter(|_| !settings.variables.contains_key(*name))
        else {
            continue;
        };
        // pip passes over a folder that is missing, where uv would stop.
        let items = value
            .split_whitespace()
            .filter_map(|item| match settings.share(item) {
                Some(path) if !item.starts_with("file:") => Some(path.to_string_lossy().into()),
                None if settings::local_path(item).is_some() => None,
                _ => Some(item.to_owned()),
            });
        let items: Vec<String> = items.collect();
        if !items.is_empty() {
            settings.set(
                name,
                items.join(if *key == "find-links" { "," } else { " " }),
            );
        }
    }
    let is_set = |value: &String| ["1", "true", "yes", "on"].contains(&&*value.to_lowercase());
    let has_no_index = !has_own_index && pip.get("no-index").is_some_and(is_set);
    (
        settings,
        Vec::from_iter(has_no_index.then_some("--no-index")),
    )
}

fn share_paths(settings: &mut Settings, value: &serde_json::Value) {
    match value {
        serde_json::Value::String(text) => drop(settings.share(text)),
        serde_json::Value::Array(items) => items.iter().for_each(|it| share_paths(settings, it)),
        serde_json::Value::Object(index) => index.values().for_each(|it| share_paths(settings, it)),
        _ => {}
    }
}

/// What `pip install` would read. A later file outranks an earlier one, and a variable any file.
fn pip_settings(files: &[PathBuf]) -> BTreeMap<String, String> {
    let normal = |key: &str| key.trim().to_lowercase().replace('_', "-");
    let mut sections: BTreeMap<String, BTreeMap<String, String>> = BTreeMap::new();
    for file in files {
        let text = disk::read_text(file, 1 << 20).unwrap_or_default();
        let (mut section, mut last_key) = (String::new(), String::new());
        for line in text.lines() {
            let (values, bare) = (sections.entry(section.clone()).or_default(), line.trim());
            if bare.is_empty() || bare.starts_with(['#', ';']) {
                continue;
            } else if let Some(name) = bare.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                (section, last_key) = (name.into(), String::new());
            } else if let Some((key, value)) = bare.split_once(['=', ':'])
                // The further lines of a list are URLs, paths or hosts.
                && !key.contains(['/', '.'])
                && !value.starts_with("//")
            {
                last_key = normal(key);
                values.insert(last_key.clone(), value.trim().into());
            } else if let Some(value) = values.get_mut(&last_key) {
                *value += &format!(" {bare}");
            }
        }
    }
    let mut all = sections.remove("global").unwrap_or_default();
    all.extend(sections.remove("install").unwrap_or_default());
    let variables = settings::variables();
    all.extend(
        variables.filter_map(|(name, value)| Some((normal(name.strip_prefix("PIP_")?), value))),
    );
    all
}
