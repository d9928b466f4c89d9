//! What every row works with: the built files, the servers to compare, and the time to spend.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result};

use crate::home::Home;
use crate::measure::Budget;
use crate::server::{Kind, Server};
use crate::{Options, peers};

pub struct Lab {
    /// toolcrib comes first.
    pub servers: Vec<Server>,
    pub budget: Budget,
    pub quick: bool,
    pub with_peers: bool,
    pub target: PathBuf,
    /// Lasts from run to run: the report, the peers, and caches.
    pub output: PathBuf,
    binary: PathBuf,
}

/// The benchmark's own folder in the checkout.
pub fn sources() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

impl Lab {
    pub fn new(options: &Options) -> Result<Self> {
        let this = env::current_exe()?;
        let target = this.ancestors().nth(2).context("not run from target/")?;
        let binary = options.binary.clone();
        let (milliseconds, least_samples) = if options.quick { (200, 1) } else { (1500, 5) };
        let mut lab = Self {
            servers: Vec::new(),
            budget: Budget {
                time: Duration::from_millis(milliseconds),
                least_samples,
            },
            quick: options.quick,
            with_peers: options.peers,
            target: target.to_owned(),
            output: target.join("bench"),
            binary: std::path::absolute(binary.unwrap_or(this.with_file_name("toolcrib")))?,
        };
        fs::create_dir_all(&lab.output)?;

        let home = lab.home(&["bench"])?;
        let ours = Server::new("toolcrib", Kind::Ours, move |port| match port {
            None => home.command(&["serve"]),
            Some(port) => home.command(&["serve", "--no-auth", "--http", &peers::address(port)]),
        });
        lab.servers = vec![ours?.with_http()];
        lab.servers.extend(peers::chosen(&lab, options)?);
        Ok(lab)
    }

    /// A bundled plugin, or a guest from tests/guests.
    pub fn guest(&self, name: &str) -> Result<Vec<u8>> {
        let built = self.target.join("wasm32-wasip2/release");
        let file = format!("{}.wasm", name.replace('-', "_"));
        fs::read(built.join("examples").join(&file))
            .or_else(|_| fs::read(built.join(&file)))
            .with_context(|| format!("{file} is not built; run `cargo xtask bench`"))
    }

    /// A home that holds these guests and shares the lasting compile cache.
    pub fn home(&self, guests: &[&str]) -> Result<Home> {
        let home = Home::new(&self.binary, Some(&self.output.join("cache")))?;
        for name in guests {
            home.install(name, &self.guest(name)?)?;
        }
        Ok(home)
    }

    pub fn cold_home(&self) -> Result<Home> {
        Home::new(&self.binary, None)
    }

    /// An input's size, or a tenth of it in a quick run.
    pub fn size(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(10) } else { full }
    }
}
