//! `wasi:filesystem` under toolcrib's rules.
//!
//! A guest has one preopen, `/`. Each path is routed to a grant, `/data`, `/tmp` or nowhere
//! ([`layout`]), and only then meets the host's files ([`tree`]), through a handle on that folder.
//! Every operation here may block, so none runs before [`CallAccess::enter`] has claimed a thread.

mod access;
mod changes;
mod handle;
mod layout;
mod lock;
mod lookups;
mod moves;
mod protected;
mod quota;
mod root;
mod scratch;
mod sys;
mod tree;
mod wasi;

use std::path::Path;
use std::sync::Arc;

use wasmtime::component::Linker;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::filesystem::{preopens, types};

use self::access::CallAccess;
pub use self::layout::scratch_paths_in;
use self::tree::Tree;
use crate::policy::{Caller, Denial, Incidents, paths};
use crate::providers::PluginContext;
use crate::providers::wasm::instance::lanes::OwnThread;
use crate::providers::wasm::instance::state::State;
use crate::providers::wasm::wit::host::GrantedPath;

type Result<T, E = ErrorCode> = std::result::Result<T, E>;

/// Runs after the rest of WASI is linked, with shadowing allowed.
pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    fn view(state: &mut State) -> wasi::View<'_> {
        wasi::View {
            files: &mut state.files,
            table: &mut state.table,
        }
    }
    types::add_to_linker::<State, wasi::Filesystem>(linker, view)?;
    preopens::add_to_linker::<State, wasi::Filesystem>(linker, view)
}

/// One instance's files. Making one costs no system call.
pub struct Files {
    plugin: Arc<PluginContext>,
    thread: OwnThread,
    caller: Arc<Caller>,
    incidents: Incidents,
    read_only: bool,
    /// Built when the guest first uses a path.
    tree: Option<Box<Tree>>,
}

impl Files {
    pub fn new(plugin: &Arc<PluginContext>, caller: &Arc<Caller>, incidents: &Incidents) -> Self {
        Self {
            plugin: plugin.clone(),
            thread: OwnThread::default(),
            caller: caller.clone(),
            incidents: incidents.clone(),
            read_only: false,
            tree: None,
        }
    }

    pub fn own_thread(&self) -> &OwnThread {
        &self.thread
    }

    /// A kept instance sees many calls, and holds descriptors from one to the next.
    pub fn begin_call(&mut self, read_only: bool) {
        self.read_only = read_only;
        if let Some(tree) = &self.tree {
            tree.call.begin(read_only);
        }
    }

    /// Gives up the write lock and `/tmp`. Dropping does the same.
    pub fn end_call(&mut self) {
        if let Some(tree) = &mut self.tree {
            tree.end_call();
        }
    }

    /// A caller who named one of `paths` meant the host's `/tmp`, and must hear that it is not there.
    pub fn note_lost_files(&self, paths: Vec<String>) {
        let Some(tree) = &self.tree else { return };
        for path in paths.into_iter().filter(|path| tree.is_scratch_file(path)) {
            self.incidents.deny(Denial::Write(path));
        }
    }

    pub async fn granted_paths(&mut self) -> Vec<GrantedPath> {
        if !self.plugin.settings.grants.mounts.is_empty() {
            self.thread.claim().await;
        }
        let folder = self.caller.folder_name();
        let mounts = self.plugin.settings.grants.mounts.iter();
        mounts
            .map(|mount| paths::for_caller(mount, &folder))
            .map(|mount| GrantedPath {
                writable: mount.writable && !self.read_only,
                is_file: mount.host.is_file(),
                path: mount.guest,
            })
            .collect()
    }

    pub fn home_folder(&self) -> Option<String> {
        let home = std::env::home_dir()?;
        let mounts = self.plugin.settings.grants.mounts.iter();
        mounts
            .filter_map(|mount| layout::guest_name_of(&home, mount))
            .max_by_key(|name| Path::new(name) == home)
    }

    fn tree(&mut self) -> &mut Tree {
        self.tree.get_or_insert_with(|| {
            let folder = self.caller.folder_name();
            let call = CallAccess::new(&self.plugin, &folder, &self.incidents, &self.thread);
            call.begin(self.read_only);
            Box::new(Tree::new(call, &folder))
        })
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.end_call();
    }
}
