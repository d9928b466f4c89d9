//! The other servers: installed from their registries under target/bench, at their best settings.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::Options;
use crate::lab::{Lab, sources};
use crate::process::run;
use crate::server::{Kind, Server};

/// Ships the WIT that an ACT guest needs. The version is that of `act-cli` in requirements.txt.
const ACT_RUNTIME: &str = "act-runtime = \"=0.14.6\"";
const HYPER_MCP: &str = "hyper-mcp@0.8.3";

pub fn address(port: u16) -> String {
    format!("127.0.0.1:{port}")
}

pub fn chosen(lab: &Lab, options: &Options) -> Result<Vec<Server>> {
    let folder = lab.output.join("peers");
    let mut servers = Vec::new();
    if options.peers || options.hyper_mcp {
        eprintln!("installing the peers in {}", folder.display());
        copy_tree(&sources().join("peers"), &folder)?;
    }
    if options.hyper_mcp {
        servers.push(hyper_mcp(&folder)?);
    }
    if options.peers {
        let programs = python_peers(&folder)?;
        servers.push(act(&folder, programs.join("act"))?);
        servers.push(typescript(&folder, &lab.target.join("tools"))?);
        servers.push(fastmcp(&folder, programs.join("python"))?);
    }
    servers.push(rmcp()?);
    for given in &options.server {
        servers.push(other(given)?);
    }
    Ok(servers)
}

/// Copies only what changed, so that cargo does not build it again.
pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_tree(&from, &to)?;
        } else if fs::read(&to).ok() != Some(fs::read(&from)?) {
            fs::copy(from, to)?;
        }
    }
    Ok(())
}

/// Builds a crate that is outside the workspace, and returns its .wasm file.
pub fn build_guest(project: &Path, target: &str, file: &str) -> Result<PathBuf> {
    run(Command::new("cargo")
        .args([
            "build",
            "--release",
            "--target-dir=target",
            "--target",
            target,
        ])
        .current_dir(project))?;
    Ok(project.join(format!("target/{target}/release/{file}.wasm")))
}

/// Returns the folder of the installed programs.
fn python_peers(folder: &Path) -> Result<PathBuf> {
    let programs = folder.join("venv/bin");
    if !programs.join("pip").exists() {
        run(Command::new("python3")
            .args(["-m", "venv", "venv"])
            .current_dir(folder))?;
    }
    run(Command::new(programs.join("pip"))
        .args(["install", "--requirement", "requirements.txt"])
        .current_dir(folder))?;
    Ok(programs)
}

fn act(folder: &Path, program: PathBuf) -> Result<Server> {
    let project = folder.join("act");
    if !project.join("wit/deps").exists() {
        copy_tree(
            &act_runtime_source()?.join("wit/deps"),
            &project.join("wit/deps"),
        )?;
    }
    let wasm = build_guest(&project, "wasm32-wasip2", "act_peer")?;
    let home = folder.to_owned();
    let server = Server::new("ACT", Kind::WasmHost, move |port| {
        let mut act = Command::new(&program);
        act.args(["run", "--mcp", "--no-audit"]).arg(&wasm);
        if let Some(port) = port {
            act.args(["--http", "--listen", &address(port)]);
        }
        act.env("HOME", &home).env("RUST_LOG", "off");
        act
    });
    Ok(server?.with_http())
}

/// Has cargo download the crate, by way of an empty project that depends on it.
fn act_runtime_source() -> Result<PathBuf> {
    let project = tempfile::tempdir()?;
    let manifest = format!(
        "package.name = 'empty'\nlib.path = 'lib.rs'\n[workspace]\n[dependencies]\n{ACT_RUNTIME}"
    );
    fs::write(project.path().join("Cargo.toml"), manifest)?;
    let metadata = run(Command::new("cargo")
        .args([
            "metadata",
            "--format-version=1",
            "--filter-platform=host-tuple",
        ])
        .current_dir(&project))?;
    let metadata: Value = serde_json::from_str(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let runtime = packages.find(|package| package["name"] == "act-runtime");
    let manifest = runtime.and_then(|package| package["manifest_path"].as_str());
    Ok(Path::new(manifest.context("cargo did not fetch act-runtime")?).with_file_name(""))
}

fn hyper_mcp(folder: &Path) -> Result<Server> {
    run(Command::new("cargo")
        .args(["install", "--locked", HYPER_MCP, "--root"])
        .arg(folder))?;
    run(Command::new("rustup").args(["target", "add", "wasm32-wasip1"]))?;
    let wasm = build_guest(&folder.join("hyper-mcp"), "wasm32-wasip1", "hyper_mcp_peer")?;
    let config = json!({"plugins": {"bench": {"url": format!("file://{}", wasm.display())}}});
    fs::write(folder.join("hyper-mcp.json"), config.to_string())?;
    let home = folder.to_owned();
    let server = Server::new("hyper-mcp", Kind::WasmHost, move |_| {
        let mut hyper = Command::new(home.join("bin/hyper-mcp"));
        hyper.arg("--config-file").arg(home.join("hyper-mcp.json"));
        hyper.env("HOME", &home).env("RUST_LOG", "off");
        hyper
    });
    Ok(server?.without_stateless())
}

fn typescript(folder: &Path, tools: &Path) -> Result<Server> {
    let modules = folder.join("node_modules");
    if !modules.exists() {
        std::os::unix::fs::symlink(tools.join("node_modules"), &modules)?;
    }
    let script = folder.join("typescript_server.mjs");
    Server::new("TypeScript SDK", Kind::Unsandboxed, move |_| {
        let mut node = Command::new("node");
        node.arg(&script).env("NODE_ENV", "production");
        node
    })
}

fn fastmcp(folder: &Path, python: PathBuf) -> Result<Server> {
    let script = folder.join("fastmcp_server.py");
    let server = Server::new("FastMCP", Kind::Unsandboxed, move |port| {
        let mut server = Command::new(&python);
        server.arg(&script).args(port.map(|port| port.to_string()));
        server.env("FASTMCP_CHECK_FOR_UPDATES", "off");
        server
    });
    Ok(server?.with_http())
}

pub fn rmcp_program() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("rmcp-peer"))
}

fn rmcp() -> Result<Server> {
    let program = rmcp_program()?;
    let server = Server::new("rmcp", Kind::Unsandboxed, move |port| {
        let mut server = Command::new(&program);
        server.args(port.map(|port| port.to_string()));
        server
    });
    Ok(server?.with_http())
}

fn other(given: &str) -> Result<Server> {
    let usage = || format!("--server takes NAME=COMMAND, not {given}");
    let (name, line) = given.split_once('=').with_context(usage)?;
    let words = shlex::split(line).filter(|words| !words.is_empty());
    let words = words.with_context(usage)?;
    Server::new(name, Kind::Other, move |_| {
        let mut server = Command::new(&words[0]);
        server.args(&words[1..]);
        server
    })
}
