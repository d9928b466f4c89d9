//! What a program needs in order to run: its interpreter, and the runtime that each belongs to.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::{Launch, program};
use crate::home::disk;
use crate::policy::paths;

const SYSTEM_PATH: [&str; 3] = ["/usr/local/bin", "/usr/bin", "/bin"];

/// As many scripts as Linux lets stand in a row.
const MOST_INTERPRETERS: usize = 5;

/// What a runtime has in its prefix. The rest is left out, since a prefix such as `~/.local` or a
/// project's folder also holds the user's own files.
const RUNTIME_PARTS: [&str; 8] = [
    "bin",
    "conf",
    "lib",
    "lib64",
    "libexec",
    "pyvenv.cfg",
    "release",
    "ssl",
];

/// A folder that holds one of these is a runtime's prefix. So is one with `lib/python*`.
const RUNTIME_MARKS: [&str; 6] = [
    "conda-meta",
    "include/node",
    "lib/jvm.cfg",
    "lib/node_modules",
    "lib/ruby",
    "pyvenv.cfg",
];

#[derive(Default)]
pub struct Runtime {
    pub program: PathBuf,
    /// To be read-only under their own names. They may hold symlinks, and need not exist.
    pub paths: Vec<PathBuf>,
    /// Its `PATH`.
    pub search: Vec<PathBuf>,
    /// The launch's tools, which a script gets before any namesake on the host's `PATH`.
    tools: Vec<PathBuf>,
}

impl Runtime {
    pub fn of(launch: &Launch) -> Result<Self> {
        let mut runtime = Self {
            program: program::find(&launch.program)?,
            ..Self::default()
        };
        for tool in &launch.tools {
            let tool = program::find(tool)?;
            runtime.add(&tool, 0)?;
            runtime.tools.push(tool);
        }
        runtime.add(&runtime.program.clone(), 0)?;
        runtime.search.extend(SYSTEM_PATH.map(PathBuf::from));

        // A package chooses its own interpreter, and must not get at another plugin's files so.
        let real = |path: &PathBuf| disk::resolve(path).target;
        let given = launch.read_only.iter().chain(&launch.writable);
        let given: Vec<_> = given.map(real).collect();
        let home = real(&launch.home.root);
        for path in runtime.paths.iter().map(real).filter(|it| it.exists()) {
            ensure!(
                !path.starts_with(&home) || given.iter().any(|it| path.starts_with(it)),
                "{} lies in toolcrib's home, which a server cannot see\nhint: move it elsewhere",
                path.display()
            );
        }
        Ok(runtime)
    }

    fn add(&mut self, file: &Path, depth: usize) -> Result<()> {
        let name = file.display();
        ensure!(depth < MOST_INTERPRETERS, "{name} is its own interpreter");
        let resolved = disk::resolve(file);
        let steps = || resolved.links.iter().chain([&resolved.target]);
        // `/proc/self/exe` would be the helper, whose file is not on a read-only mount.
        ensure!(
            !steps().any(|step| paths::is_system(step)),
            "{name} leads into /proc, /sys or /dev"
        );
        if let Some(interpreter) = interpreter_of(file, &self.tools)? {
            self.add(&interpreter, depth + 1)?;
        }
        self.paths.push(file.into());
        let is_system = |folder: &&Path| SYSTEM_PATH.iter().any(|it| Path::new(it) == *folder);
        let folder = file.parent().filter(|folder| !is_system(folder));
        self.search.extend(folder.map(Path::to_owned));

        for step in steps() {
            let folder = step.parent().filter(|folder| folder.ends_with("bin"));
            if let Some(prefix) = folder.and_then(Path::parent) {
                self.add_prefix(prefix);
                self.add_base_python(prefix, file, depth)?;
            }
        }
        let outermost = |name| (resolved.target.ancestors().filter(|it| it.ends_with(name))).last();
        self.paths.extend(outermost("node_modules").map(Into::into));
        // Homebrew's programs load libraries from its other packages.
        if let Some(cellar) = outermost("Cellar") {
            let parts = ["Cellar", "lib", "opt"];
            self.paths.extend(parts.map(|it| cellar.with_file_name(it)));
        }
        Ok(())
    }

    fn add_prefix(&mut self, prefix: &Path) {
        let has = |name: &&str| prefix.join(name).exists();
        let has_python = || {
            let mut libraries = prefix
                .join("lib")
                .read_dir()
                .into_iter()
                .flatten()
                .flatten();
            libraries.any(|it| it.file_name().as_encoded_bytes().starts_with(b"python"))
        };
        if RUNTIME_MARKS.iter().any(has) || has_python() {
            self.paths.extend(RUNTIME_PARTS.map(|it| prefix.join(it)));
        }
        if has(&"conda-meta") || has(&"pyvenv.cfg") {
            self.paths.push(prefix.join("share"));
        }
    }

    /// A virtual environment's script may start with `/bin/sh`, and its Python may be a copy.
    fn add_base_python(&mut self, prefix: &Path, file: &Path, depth: usize) -> Result<()> {
        let Ok(config) = disk::read_text(&prefix.join("pyvenv.cfg"), 1 << 16) else {
            return Ok(());
        };
        let settings = config.lines().filter_map(|line| line.split_once('='));
        let homes = settings.filter(|(key, _)| key.trim() == "home");
        for base in homes.filter_map(|(_, home)| Path::new(home.trim()).parent()) {
            if base.is_absolute() {
                self.add_prefix(base);
            }
        }
        let python = prefix.join("bin/python");
        if python != file && !self.paths.contains(&python) && python.exists() {
            self.add(&program::locate(&python)?, depth + 1)?;
        }
        Ok(())
    }
}

/// The program that a script's first line names, itself or through `env`.
fn interpreter_of(file: &Path, tools: &[PathBuf]) -> Result<Option<PathBuf>> {
    let mut start = Vec::new();
    let read = File::open(file).and_then(|file| file.take(512).read_to_end(&mut start));
    let Some(script) = start.strip_prefix(b"#!").filter(|_| read.is_ok()) else {
        return Ok(None);
    };
    let script = String::from_utf8_lossy(script);
    let mut words = script.lines().next().unwrap_or_default().split_whitespace();
    let name = match words.next() {
        Some(first) if first.ends_with("/env") => {
            words.find(|word| !word.starts_with('-') && !word.contains('='))
        }
        first => first,
    };
    let find = |name| {
        if let Some(tool) = tools.iter().find(|tool| tool.ends_with(name)) {
            return Ok(tool.clone());
        }
        // A client may start toolcrib without the folder in which nvm keeps both.
        program::find(Path::new(name))
            .or_else(|error| program::locate(&file.with_file_name(name)).map_err(|_| error))
            .with_context(|| format!("cannot find the interpreter of {}", file.display()))
    };
    name.map(find).transpose()
}
