//! The pinned Python and npm packages, installed under target/tools.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::shell::{self, Result, Run};
use crate::workspace;

const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };
const SCRIPTS: &str = if cfg!(windows) { "Scripts" } else { "bin" };

fn folder() -> PathBuf {
    workspace::target().join("tools")
}

fn node_modules() -> PathBuf {
    folder().join("node_modules")
}

fn pinned(file: &str) -> Result<String> {
    Ok(fs::read_to_string(
        workspace::root().join("tests").join(file),
    )?)
}

/// Runs `install` unless it has already succeeded with the same `pins`.
fn once(name: &str, pins: &str, install: impl FnOnce() -> Result) -> Result {
    let stamp = folder().join(format!("{name}.installed"));
    if fs::read_to_string(&stamp).is_ok_and(|installed| installed == pins) {
        return Ok(());
    }
    eprintln!("installing {name} in {}", folder().display());
    fs::create_dir_all(folder())?;
    install()?;
    Ok(fs::write(stamp, pins)?)
}

fn venv_program(name: &str) -> PathBuf {
    workspace::executable(&folder().join("venv").join(SCRIPTS), name)
}

fn pip_install(args: &[&str]) -> Result {
    if !venv_program("pip").exists() {
        let venv = folder().join("venv");
        shell::command(PYTHON)
            .args(["-m", "venv"])
            .arg(venv)
            .run()?;
    }
    shell::command(venv_program("python"))
        .args(["-m", "pip", "install", "--quiet"])
        .args(args)
        .run()
}

pub fn install() -> Result {
    once("python-packages", &pinned("requirements.txt")?, || {
        pip_install(&["--requirement", "tests/requirements.txt"])
    })?;
    npm_install("npm-packages", ".", &folder())
}

/// What the tests of mounted servers need of the system. The sandbox shows only the system's Python
/// to another user.
pub fn install_system_packages() -> Result {
    let needed = [
        ("bwrap", "bubblewrap"),
        ("git", "git"),
        ("/usr/bin/python3", "python3"),
    ];
    let is_missing = |program| shell::command(program).arg("--version").read().is_err();
    let missing = needed
        .into_iter()
        .filter(|(program, _)| is_missing(*program));
    let packages = missing
        .map(|(_, package)| package)
        .collect::<Vec<_>>()
        .join(" ");
    if packages.is_empty() || !cfg!(target_os = "linux") {
        return Ok(());
    }
    eprintln!("installing {packages} with apt-get");
    let sudo = r#"[ "$(id -u)" = 0 ] || sudo=sudo"#;
    let script =
        format!("{sudo}; $sudo apt-get update -qq && $sudo apt-get install -y -qq {packages}");
    let installed = shell::command("sh").args(["-c", &script]).run();
    installed.map_err(|_| format!("the tests need these packages; install them: {packages}").into())
}

/// Claude Code and Codex. They take 750 MB, and only `interop` needs them.
pub fn install_agents() -> Result {
    npm_install("agents", "interop/agents", &folder().join("agents"))
}

/// Installs in `place` what the package in `tests/SOURCE` pins.
fn npm_install(name: &str, source: &str, place: &Path) -> Result {
    let lock = pinned(&format!("{source}/package-lock.json"))?;
    once(name, &lock, || {
        fs::create_dir_all(place)?;
        let manifest = pinned(&format!("{source}/package.json"))?;
        fs::write(place.join("package.json"), manifest)?;
        fs::write(place.join("package-lock.json"), &lock)?;
        npm_ci(place).run()
    })
}

pub fn npm_ci(project: &Path) -> Command {
    let mut npm = shell::command(NPM);
    npm.args(["ci", "--ignore-scripts"]).current_dir(project);
    npm
}

/// Zig's executable. Only Zig is installed for this, as building needs none of the test tools.
pub fn zig() -> Result<PathBuf> {
    let requirements = pinned("requirements.txt")?;
    let pin = requirements
        .lines()
        .find(|line| line.starts_with("ziglang"));
    let pin = pin.ok_or("tests/requirements.txt does not pin ziglang")?;
    // Few retries: `serve` goes on without Zig, and its client is waiting.
    once("zig", pin, || pip_install(&["--retries=1", pin]))?;
    let package = shell::command(venv_program("python"))
        .args(["-c", "import ziglang; print(ziglang.__path__[0])"])
        .env("PYTHONUTF8", "1")
        .read()?;
    Ok(workspace::executable(package.trim().as_ref(), "zig"))
}

/// `PATH` with the pinned tools first.
pub fn search_path() -> Result<OsString> {
    let ours = [
        node_modules().join(".bin"),
        folder().join("venv").join(SCRIPTS),
    ];
    let inherited = env::var_os("PATH").unwrap_or_default();
    let conda = folder().join("conda/bin");
    let folders = ours.into_iter().chain(env::split_paths(&inherited));
    Ok(env::join_paths(folders.chain([conda]))?)
}

pub fn command(name: &str) -> Result<Command> {
    let mut command = shell::command(name);
    command.env("PATH", search_path()?);
    Ok(command)
}
