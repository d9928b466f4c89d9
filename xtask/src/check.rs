//! Tests, linters, and the checks of dependencies and portability.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::build::{self, WASM};
use crate::shell::{self, Result, Run};
use crate::{tools, workspace, zig};

const OTHER_PLATFORMS: [&str; 2] = ["aarch64-apple-darwin", "x86_64-pc-windows-gnu"];

pub fn test(args: &[String]) -> Result {
    prepare()?;
    if !args.is_empty() {
        return pytest(args);
    }
    let apart = ["--ignore=tests/interop", "--ignore=tests/conformance"];
    shell::all([
        native_unit_tests(),
        on_tested_guests("test")?.report(),
        pytest(&apart),
    ])
}

/// Runs the tests in `tests/FOLDER`, which `test` leaves out.
pub fn suite(folder: &str, args: &[String]) -> Result {
    prepare()?;
    pytest(&[&[format!("tests/{folder}")], args].concat())
}

fn prepare() -> Result {
    tools::install_system_packages()?;
    tools::install()?;
    build::product()?;
    shell::cargo("build")
        .args(["-p", "toolcrib", "--examples"])
        .run()?;
    build::guests()
}

fn pytest(args: &[impl AsRef<str>]) -> Result {
    // A file stays on one worker, so that what its tests share is built once.
    tools::command("pytest")?
        .args(["--numprocesses=auto", "--dist=loadfile", "--durations=10"])
        .args(args.iter().map(AsRef::as_ref))
        // A new file under sdk/ would have cargo build the host again.
        .env("PYTHONPYCACHEPREFIX", workspace::target().join("pycache"))
        .report()
}

fn native_unit_tests() -> Result {
    // Optimising these crates would take far longer than their tests run.
    shell::cargo("test")
        .args(["-p", "toolcrib", "--lib"])
        .args(["-p", "toolcrib-bench", "--bin", "toolcrib-bench"])
        .arg("--config=profile.release.package.toolcrib-bench.opt-level=0")
        .arg("--config=profile.release.package.toolcrib.opt-level=0")
        .report()
}

/// A cargo command for those of the SDK's crates and the plugins that have tests, which are native.
fn on_tested_guests(subcommand: &str) -> Result<Command> {
    let mut cargo = shell::cargo(subcommand);
    for folder in ["sdk/rust", "plugins"] {
        for package in workspace::packages(folder)? {
            if package.has_tests()? {
                cargo.packages(&[package.name]);
            }
        }
    }
    cargo.arg("--all-features");
    cargo.args(["--config", "profile.release.opt-level=0"]);
    cargo.args(["--config", "profile.release.lto=false"]);
    Ok(cargo)
}

pub fn lint() -> Result {
    tools::install()?;
    shell::all([
        rustfmt(),
        python(),
        javascript(),
        clippy_native(),
        clippy_wasm(),
        deny_warnings(on_tested_guests("clippy")?.arg("--tests")),
    ])
}

fn rustfmt() -> Result {
    // By file, as examples and the benchmark's peers are outside the workspace.
    let sources = workspace::find(workspace::root(), &|path| {
        workspace::has_extension(path, "rs")
    })?;
    shell::command("rustfmt")
        .args(["--check", "--edition=2024"])
        .args(sources)
        .report()
}

fn deny_warnings(clippy: &mut Command) -> Result {
    // Unlike `-D warnings`, this covers Cargo's own, such as an unused dependency.
    clippy
        .args(["--keep-going", "--config=build.warnings='deny'"])
        .report()
}

fn clippy_native() -> Result {
    let mut clippy = shell::cargo("clippy");
    clippy.args(["-p", "toolcrib", "-p", "toolcrib-bench", "-p", "xtask"]);
    // The fuzz targets include the host's source files, and so break when those move.
    clippy.args(["-p", "toolcrib-fuzz", "--no-default-features"]);
    deny_warnings(clippy.arg("--all-targets"))
}

fn clippy_wasm() -> Result {
    let mut clippy = build::for_target("clippy", WASM)?;
    zig::compile_c(&mut clippy, WASM)?;
    for folder in ["sdk/rust", "plugins", "tests/guests"] {
        clippy.packages(&workspace::package_names(folder)?);
    }
    deny_warnings(clippy.args(["--lib", "--bins", "--examples", "--all-features"]))
}

fn python() -> Result {
    shell::all([
        tools::command("ruff")?.args(["format", "--check"]).report(),
        tools::command("ruff")?.arg("check").report(),
        mypy(),
    ])
}

fn mypy() -> Result {
    let is_project = |path: &Path| path.ends_with("pyproject.toml");
    let examples = workspace::find(&workspace::root().join("examples"), &is_project)?;
    let folders = examples.iter().filter_map(|manifest| manifest.parent());
    // One run each, since projects may share module names.
    let check = |folder: &Path| tools::command("mypy")?.arg(folder).report();
    shell::all(folders.chain([Path::new("sdk/python")]).map(check))
}

fn javascript() -> Result {
    let projects = workspace::find(workspace::root(), &|path| path.ends_with("tsconfig.json"))?;
    let check_types = |project: &PathBuf| {
        let folder = project.with_file_name("");
        if folder.join("package-lock.json").exists() {
            tools::npm_ci(&folder).run()?;
        }
        let mut tsc = tools::command("tsc")?;
        tsc.args(["--noEmit", "--project"]).arg(project).report()
    };
    let lint = tools::command("oxlint")?.arg("--deny-warnings").report();
    shell::all(projects.iter().map(check_types).chain([lint]))
}

/// Holds the Rust dependencies to `deny.toml`.
pub fn deny() -> Result {
    let cargo_deny = |args: &[&str]| {
        tools::command("cargo-deny")?
            .args(["--workspace", "--locked"])
            .args(args)
            .report()
    };
    cargo_deny(&["check", "licenses", "sources"])?;
    // Fetched apart, so that a missing database is never confused with an advisory.
    if cargo_deny(&["fetch", "db"]).is_err() {
        println!("warning: advisories were NOT checked: their database could not be fetched");
        return Ok(());
    }
    cargo_deny(&["check", "advisories"])
}

pub fn cross() -> Result {
    shell::all(OTHER_PLATFORMS.map(|target| {
        let mut check = build::for_target("check", target)?;
        zig::compile_c(&mut check, target)?;
        check.args(["-p", "toolcrib"]).report()
    }))
}
