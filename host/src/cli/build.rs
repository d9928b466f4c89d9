//! `toolcrib build`.

mod cargo;
mod install;
mod project;
mod script;
pub(super) mod sdk;
mod watch;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

pub(super) use project::Language;

use super::term::{self, outln};
use crate::catalog;
use crate::home::{self, Home, disk};
use project::Project;

#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  toolcrib build               Build this folder into the plugins folder
  toolcrib build --watch       Give connected clients the new code on every save
  toolcrib build --out dist    Make dist/NAME.wasm, and install nothing")]
pub struct Args {
    /// The project's folder
    #[arg(value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Build again whenever a file of the project changes
    #[arg(long)]
    watch: bool,
    /// Write NAME.wasm into this folder in place of the plugins folder, and print its path
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The language, if the folder has the manifests of several
    #[arg(long, value_enum, ignore_case = true)]
    lang: Option<Language>,
}

pub fn run(args: Args, home: Home) -> Result<ExitCode> {
    let folder = home::absolute(&args.folder)?;
    ensure!(folder.is_dir(), "{} is not a folder", args.folder.display());
    let folder = disk::resolve(&folder).target;
    let language = args.lang.map_or_else(|| Language::of(&folder), Ok)?;
    ensure!(
        folder.join(sdk::WORK_FOLDER) != disk::resolve(&home.root).target,
        "{} holds toolcrib's own home, so it cannot be a project\n\
         hint: toolcrib new NAME --lang rust|python|js",
        folder.display()
    );
    let out = args.out.as_deref().map(home::absolute).transpose()?;
    let build = || build(&Project::read(&folder, language)?, &home, out.as_deref());
    if args.watch {
        watch::forever(&folder, build)?;
    } else {
        build()?;
    }
    Ok(ExitCode::SUCCESS)
}

fn build(project: &Project, home: &Home, out: Option<&Path>) -> Result<()> {
    let started = Instant::now();
    let name = &project.name;
    let config = home.read_config()?;
    term::note(format_args!("Building {name} ({})", project.language));

    let work = sdk::work_folder(&project.folder)?;
    let _turn = disk::lock(&work.join("build.lock")).context("cannot lock the project")?;
    if project.uses_written_sdk {
        sdk::sync(&work, project.language).context("cannot write the SDK into the project")?;
    }
    let file = work.join(format!("{name}.wasm"));
    match project.language {
        Language::Rust => cargo::build(project, &file),
        Language::Python => script::PYTHON.build(project, &work, &file),
        Language::Js => script::NODE.build(project, &work, &file),
    }?;

    // A server then finds the machine code in the cache, and a faulty build replaces nothing.
    step("compiling to machine code");
    let contents = term::block_on(catalog::inspect(
        home,
        &crate::cli::environment(),
        &config,
        &file,
    ))
    .with_context(|| format!("{name} was built, but does not load"))?;
    for (item, reason) in &contents.left_out {
        term::warning(format_args!("{item} is left out: {reason}"));
    }

    let bytes = fs::read(&file)?;
    let outcome = match out {
        Some(folder) => {
            let path = home::install::write_plugin(folder, name, &bytes)?;
            outln!("{}", path.display());
            format!("Built {name}")
        }
        None => install::install(home, project, &bytes, &contents)?,
    };
    let seconds = started.elapsed().as_secs_f64();
    term::note(format_args!("{outcome} ({seconds:.1} s)"));
    Ok(())
}

fn step(text: &str) {
    term::note(format_args!("  {text}"));
}
