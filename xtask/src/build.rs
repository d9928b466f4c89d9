//! Builds the host, the bundled plugins and the tests' guests.

use std::path::Path;
use std::process::Command;

use crate::shell::{self, Result, Run};
use crate::{workspace, zig};

pub const WASM: &str = "wasm32-wasip2";

/// The plugins that are partly C. They are built apart, so that the others need no C compiler.
pub const NEEDS_C: [&str; 2] = ["postgres", "sqlite"];

pub fn product() -> Result {
    host()?;
    rust_plugins()?;
    c_plugins()
}

pub fn host() -> Result {
    shell::cargo("build").args(["-p", "toolcrib"]).run()
}

pub fn rust_plugins() -> Result {
    plugins(wasm_build()?, &plugin_names(false)?)
}

pub fn c_plugins() -> Result {
    let mut cargo = wasm_build()?;
    zig::compile_c(&mut cargo, WASM)?;
    plugins(cargo, &plugin_names(true)?)
}

pub fn plugin_names(needs_c: bool) -> Result<Vec<String>> {
    let mut names = workspace::package_names("plugins")?;
    names.retain(|name| NEEDS_C.contains(&name.as_str()) == needs_c);
    Ok(names)
}

fn plugins(mut cargo: Command, names: &[String]) -> Result {
    // With no package named, cargo would build the host for WebAssembly.
    if !names.is_empty() {
        cargo.packages(names).run()?;
    }
    let built = workspace::target().join(WASM).join("release");
    names.iter().try_for_each(|name| {
        let file = built.join(format!("{}.wasm", name.replace('-', "_")));
        workspace::update(&file, &workspace::plugins().join(format!("{name}.wasm")))
    })
}

pub fn guests() -> Result {
    let names = workspace::package_names("tests/guests")?;
    wasm_build()?
        .packages(&names)
        .args(["--lib", "--examples"])
        .run()
}

fn wasm_build() -> Result<Command> {
    let mut cargo = for_target("build", WASM)?;
    // A third less code, for the host to compile when the file is dropped.
    cargo.args(["--config", "profile.release.lto=true"]);
    Ok(cargo)
}

/// A cargo command for another target, whose standard library is added if it is missing.
pub fn for_target(subcommand: &str, target: &str) -> Result<Command> {
    let libraries = shell::command("rustc")
        .args(["--print", "target-libdir", "--target", target])
        .read()?;
    if !Path::new(libraries.trim()).is_dir() {
        shell::command("rustup")
            .args(["target", "add", target])
            .run()?;
    }
    let mut cargo = shell::cargo(subcommand);
    cargo.args(["--target", target]);
    Ok(cargo)
}
