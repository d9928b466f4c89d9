//! What the host and the helper say to each other.
//!
//! The host sends an [`Order`], and the helper answers [`Report::Ready`]. The host then sends a
//! [`Program`], and hears `Started` and at last `Exited`. `Failed` may take the place of any report.

use std::ffi::{OsStr, OsString};
use std::fs::Metadata;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// More than any system lets a program's arguments and variables be.
const LARGEST_MESSAGE: u32 = 32 << 20;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Unconfined,
    Confined {
        /// A folder that it must not be able to open.
        hidden: Identity,
        /// A UDP port on the host's loopback that it must not reach.
        port: Option<u16>,
        setup: super::system::Setup,
    },
}

/// A path, and the file that it must or must not lead to.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub path: OsString,
    device: u64,
    inode: u64,
}

impl Identity {
    pub fn new(path: impl Into<OsString>, file: &Metadata) -> Self {
        Self {
            path: path.into(),
            device: file.dev(),
            inode: file.ino(),
        }
    }

    pub fn is(&self, file: &Metadata) -> bool {
        (self.device, self.inode) == (file.dev(), file.ino())
    }
}

/// It travels on the socket, so that no secret is in the command line or the environment of a
/// process outside the sandbox.
#[derive(Serialize, Deserialize)]
pub struct Program {
    pub file: OsString,
    pub args: Vec<OsString>,
    pub variables: Variables,
    pub folder: OsString,
}

#[derive(Serialize, Deserialize)]
pub enum Report {
    Ready,
    Started,
    /// With its wait status.
    Exited(i32),
    Failed(String),
}

/// Of two with one name, the later counts.
#[derive(Default, Serialize, Deserialize)]
pub struct Variables(pub Vec<(String, OsString)>);

impl Variables {
    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.0.push((name.into(), value.into()));
    }

    fn append(&mut self, name: &str, separator: &str, value: &OsStr) {
        match self.0.iter_mut().rfind(|(other, _)| other == name) {
            Some((_, old)) => old.extend([OsStr::new(separator), value]),
            None => self.set(name, value),
        }
    }

    pub fn add_java_options(&mut self, options: &str) {
        self.append("JAVA_TOOL_OPTIONS", " ", options.as_ref());
    }

    /// Lays the plugin's own variables over these, and ends its `PATH` with `search`.
    pub fn finish(&mut self, own: &[(String, String)], search: &[PathBuf]) {
        for (name, value) in own {
            match name.as_str() {
                "JAVA_TOOL_OPTIONS" => self.add_java_options(value),
                _ => self.set(name, value),
            }
        }
        for (index, folder) in search.iter().enumerate() {
            if !search[..index].contains(folder) {
                self.append("PATH", ":", folder.as_os_str());
            }
        }
    }
}

pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    let text = serde_json::to_vec(message)?;
    socket.write_all(&[&(text.len() as u32).to_ne_bytes(), &text[..]].concat())
}

/// It reads no byte past the message, since descriptors may follow.
pub fn receive<T: DeserializeOwned>(mut socket: &UnixStream) -> io::Result<T> {
    let mut length = [0; 4];
    socket.read_exact(&mut length)?;
    let mut text = vec![0; u32::from_ne_bytes(length).min(LARGEST_MESSAGE) as usize];
    socket.read_exact(&mut text)?;
    Ok(serde_json::from_slice(&text)?)
}
