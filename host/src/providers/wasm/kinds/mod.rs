//! The three kinds of `.wasm`, behind one set of jobs.

mod command;
mod component;
mod export;
mod plugin;

use wasmtime::Store;
use wasmtime::component::{Instance, InstancePre};

pub use plugin::{Complete, GetPrompt, ListResources, ReadResource};

use super::Kind;
use super::imports::files::scratch_paths_in;
use super::instance::state::State;
use super::wit::{Content, Failure, Manifest, Offer, Prompt, TextBlock, Tool, ToolResult};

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

    pub fn kind(&self) -> Kind {
        match self {
            Self::Plugin(_) => Kind::Plugin,
            Self::Component(_) => Kind::Component,
            Self::Command(_) => Kind::Command,
        }
    }

    pub fn reports_panics(&self) -> bool {
        self.kind() == Kind::Plugin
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

pub struct Describe {
    /// The section that holds a plain component's WIT comments.
    pub package_docs: Option<Vec<u8>>,
}

/// What a guest says it offers, not yet checked.
pub struct Described {
    pub manifest: Manifest,
    pub tools: Vec<Tool>,
    pub prompts: Vec<Prompt>,
    pub resources: Offer,
    pub left_out: Vec<(String, String)>,
}

impl Default for Described {
    fn default() -> Self {
        Self {
            manifest: Manifest {
                description: None,
                version: None,
                needs: Vec::new(),
                keep_instance: false,
                extra: None,
            },
            tools: Vec::new(),
            prompts: Vec::new(),
            resources: Offer {
                schemes: Vec::new(),
                templates: Vec::new(),
                extra: None,
            },
            left_out: Vec::new(),
        }
    }
}

impl Job for Describe {
    type Output = Described;

    async fn run(self, guest: Entered<'_>) -> Returned<Described> {
        Ok(Ok(match guest.exports {
            Exports::Plugin(exports) => exports.describe(guest).await?,
            Exports::Component(exports) => exports.describe(self.package_docs.as_deref()),
            Exports::Command(_) => command::describe(),
        }))
    }
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self::Text(TextBlock {
            text: text.into(),
            extra: None,
        })
    }
}

impl ToolResult {
    pub fn of_text(text: impl Into<String>, is_error: bool) -> Self {
        Self {
            content: vec![Content::text(text)],
            structured: None,
            is_error,
            extra: None,
        }
    }
}

impl Tool {
    /// A tool that makes no claim about its effects.
    fn unannotated(name: &str, description: Option<String>, input_schema: String) -> Self {
        let annotations = super::wit::Annotations {
            read_only: None,
            destructive: None,
            idempotent: None,
            open_world: None,
        };
        let name = name.to_owned();
        Self {
            name,
            title: None,
            description,
            input_schema,
            output_schema: None,
            annotations,
            extra: None,
        }
    }
}
