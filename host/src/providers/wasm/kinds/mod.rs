//! The three kinds of `.wasm`, behind one set of jobs.

mod command;
mod component;
mod export;
mod plugin;

use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre};

pub use plugin::{GetPrompt, ListResources, ReadResource};

use super::imports::files::scratch_paths_in;
use super::instance::state::State;
use crate::model::{Description, Failure, ToolResult};

/// A trap, the guest's own failure, or a result.
pub type Returned<T> = wasmtime::Result<Result<T, Failure>>;

/// Something to ask of a guest.
pub trait Job: Send + 'static {
    type Output: Send + 'static;

    fn run(self, guest: Entered<'_>) -> impl Future<Output = Returned<Self::Output>> + Send;
}

/// An instance that is ready for a call.
pub struct Entered<'a> {
    pub(super) store: &'a mut Store<State>,
    pub(super) instance: Instance,
    pub(super) exports: &'a Exports,
}

/// Where a component's entry points are, looked up once.
pub enum Exports {
    Plugin(plugin::Exports),
    Component(component::Exports),
    Command(command::Exports),
}

impl Exports {
    pub fn find(pre: &InstancePre<State>) -> anyhow::Result<Self> {
        if let Some(exports) = plugin::Exports::find(pre)? {
            return Ok(Self::Plugin(exports));
        }
        let functions = component::Exports::find(pre.component());
        match command::Exports::find(pre)? {
            Some(exports) if !functions.any_is_served() => Ok(Self::Command(exports)),
            _ if functions.is_empty() => anyhow::bail!("it exports nothing that can be a tool"),
            _ => Ok(Self::Component(functions)),
        }
    }

    pub fn reports_panics(&self) -> bool {
        matches!(self, Self::Plugin(_))
    }

    /// The most host memory that one byte of a result takes while it is copied out.
    pub fn bytes_per_byte(&self) -> u64 {
        match self {
            Self::Component(_) => size_of::<wasmtime::component::Val>() as u64,
            _ => 2,
        }
    }
}

pub struct CallTool {
    /// The plugin's own name for it.
    pub name: String,
    /// A JSON object that has passed the tool's schema.
    pub arguments: String,
}

impl Job for CallTool {
    type Output = ToolResult;

    async fn run(self, guest: Entered<'_>) -> Returned<ToolResult> {
        let named = scratch_paths_in(&self.arguments);
        let store = guest.store;
        let guest = Entered {
            store: &mut *store,
            ..guest
        };
        let returned = match guest.exports {
            Exports::Plugin(exports) => exports.call_tool(guest, self).await,
            Exports::Component(exports) => exports.call(guest, self).await,
            Exports::Command(exports) => exports.call(guest, self).await,
        };
        store.data().files.note_lost_files(named);
        returned
    }
}

/// Asks what a guest offers. The answer is not checked yet.
pub struct Describe {
    /// What is known without running it.
    pub file: Description,
    /// The section that holds a plain component's WIT comments.
    pub package_docs: Option<Vec<u8>>,
}

impl Job for Describe {
    type Output = Description;

    async fn run(self, guest: Entered<'_>) -> Returned<Description> {
        let mut it = self.file;
        it.enforced.read_only = true;
        match guest.exports {
            Exports::Plugin(exports) => exports.describe(guest, &mut it).await?,
            Exports::Component(exports) => exports.describe(self.package_docs.as_deref(), &mut it),
            Exports::Command(_) => command::describe(&mut it),
        }
        Ok(Ok(it))
    }
}
