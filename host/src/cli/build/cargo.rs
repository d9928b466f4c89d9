//! Builds a Rust project.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::Project;
use crate::home::{disk, user_folder};

const TARGET: &str = "wasm32-wasip2";
const NO_RUST: &str = "the build needs Rust, and `cargo` or `rustc` is not on the PATH\n\
                       hint: install it from https://rustup.rs";

/// One of Cargo's `compiler-artifact` messages.
#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    filenames: Vec<PathBuf>,
}

pub fn build(project: &Project, out: &Path) -> Result<()> {
    let sysroot = sysroot(&project.folder)?;
    ensure!(
        sysroot.join("lib/rustlib").join(TARGET).is_dir(),
        "the build needs Rust's {TARGET} target\nhint: rustup target add {TARGET}"
    );
    let mut cargo = Command::new("cargo");
    cargo
        .args(["build", "--release", "--target", TARGET])
        .arg("--message-format=json-render-diagnostics")
        .current_dir(&project.folder)
        .stderr(Stdio::inherit());
    add_rustflags(&mut cargo, path_remappings(&sysroot));
    let output = cargo.output().context(NO_RUST)?;
    ensure!(output.status.success(), "{} did not build", project.name);

    let manifest = disk::resolve(&project.folder.join("Cargo.toml")).target;
    let mut built: Vec<PathBuf> = output
        .stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Artifact>(line).ok())
        .filter(|artifact| disk::resolve(&artifact.manifest_path).target == manifest)
        .flat_map(|artifact| artifact.filenames)
        .filter(|file| file.extension().is_some_and(|ending| ending == "wasm"))
        .collect();
    built.sort();
    match built.as_slice() {
        [file] => fs::copy(file, out).with_context(disk::cannot("copy", file))?,
        [] => bail!(
            "Cargo made no .wasm file\n\
             hint: set `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml"
        ),
        [first, second, ..] => bail!(
            "Cargo made both {} and {}\nhint: keep one cdylib or one binary in the package",
            first.display(),
            second.display()
        ),
    };
    Ok(())
}

fn sysroot(folder: &Path) -> Result<PathBuf> {
    let answer = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()))
        .args(["--print", "sysroot"])
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output()
        .context(NO_RUST)?;
    ensure!(answer.status.success(), "rustc does not run");
    Ok(String::from_utf8_lossy(&answer.stdout).trim_end().into())
}

/// Panic messages hold the paths of sources, which would tell of this machine and its user.
fn path_remappings(sysroot: &Path) -> Vec<String> {
    let cargo_home = env::var_os("CARGO_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(user_folder()?.join(".cargo")));
    // The last one that matches applies.
    let folders = [
        (user_folder(), "~"),
        (cargo_home, "cargo"),
        (Some(sysroot.to_owned()), "rust"),
    ];
    let flag = |(folder, name): (Option<PathBuf>, &str)| {
        Some(format!("--remap-path-prefix={}={name}", folder?.display()))
    };
    folders.into_iter().filter_map(flag).collect()
}

/// Cargo takes its flags from only the first of these that is set.
fn add_rustflags(cargo: &mut Command, flags: Vec<String>) {
    let from = |variable: &str, separator: char| {
        let text = env::var(variable).ok()?;
        let given = text.split(separator).filter(|flag| !flag.is_empty());
        Some(given.map(String::from).collect::<Vec<_>>())
    };
    match from("CARGO_ENCODED_RUSTFLAGS", '\x1f').or_else(|| from("RUSTFLAGS", ' ')) {
        Some(given) => cargo.env(
            "CARGO_ENCODED_RUSTFLAGS",
            [given, flags].concat().join("\x1f"),
        ),
        None => cargo.arg("--config").arg(format!(
            "target.{TARGET}.rustflags={}",
            toml::Value::from(flags)
        )),
    };
}
