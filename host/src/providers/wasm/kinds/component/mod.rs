//! A component that knows nothing of toolcrib: each exported function is a tool.

mod docs;
mod from_json;
mod schema;
mod to_json;

use std::collections::HashMap;

use serde_json::{Map, Value, json};
use wasmtime::Trap;
use wasmtime::component::types::{ComponentFunc, ComponentItem};
use wasmtime::component::{Component, ComponentExportIndex, Type, Val};

use self::docs::Docs;
use super::{CallTool, Entered, Returned};
use crate::model::{Description, Failure, Tool, ToolResult};
use crate::policy::Limit;

pub struct Exports {
    component: Component,
    /// By tool name.
    functions: HashMap<String, Function>,
}

struct Function {
    /// The interface's bare name: no package and no version.
    interface: Option<String>,
    name: String,
    index: ComponentExportIndex,
    ty: ComponentFunc,
}

/// `store` for `wasi:config/store@0.2.0`.
fn bare_name(interface: &str) -> &str {
    let name = interface.split('@').next().unwrap_or(interface);
    name.rsplit(['/', ':']).next().unwrap_or(name)
}

impl Exports {
    pub fn find(component: &Component) -> Self {
        let engine = component.engine();
        let mut found = Vec::new();
        let mut add = |interface: Option<&str>, name: &str| {
            let parent = interface.and_then(|name| component.get_export_index(None, name));
            if let Some((ComponentItem::ComponentFunc(ty), index)) =
                component.get_export(parent.as_ref(), name)
            {
                let interface = interface.map(|name| bare_name(name).to_owned());
                found.push(Function {
                    interface,
                    name: name.to_owned(),
                    index,
                    ty,
                });
            }
        };
        for (name, item) in component.component_type().exports(engine) {
            match item.ty {
                // WASI's own entry points, and the one that componentize-py uses while building.
                _ if name.starts_with("wasi:") => {}
                ComponentItem::ComponentInstance(instance)
                    if name == "exports" && instance.get_export(engine, "init").is_some() => {}
                ComponentItem::ComponentInstance(instance) => {
                    instance
                        .exports(engine)
                        .for_each(|(function, _)| add(Some(name), function));
                }
                _ => add(None, name),
            }
        }
        let mut namesakes = HashMap::<String, usize>::new();
        for function in &found {
            *namesakes.entry(function.name.clone()).or_default() += 1;
        }
        let mut functions = HashMap::new();
        for function in found {
            let name = match &function.interface {
                Some(interface) if namesakes[&function.name] > 1 => {
                    format!("{interface}_{}", function.name)
                }
                _ => function.name.clone(),
            };
            // Two versions of one interface can still clash.
            let numbered = (2..).map(|number| format!("{name}_{number}"));
            let mut names = [name.clone()].into_iter().chain(numbered);
            let free = names
                .find(|name| !functions.contains_key(name))
                .unwrap_or_default();
            functions.insert(free, function);
        }
        Self {
            component: component.clone(),
            functions,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    pub fn any_is_served(&self) -> bool {
        let docs = Docs::default();
        self.functions
            .iter()
            .any(|(name, function)| function.tool(name, &docs).is_ok())
    }

    pub fn describe(&self, package_docs: Option<&[u8]>, described: &mut Description) {
        let docs = package_docs
            .map(|section| Docs::read(section, &self.component))
            .unwrap_or_default();
        described.kind = "component".into();
        described.manifest.description = docs.of_component();
        let mut functions: Vec<_> = self.functions.iter().collect();
        functions.sort_by_key(|(name, _)| *name);
        for (name, function) in functions {
            match function.tool(name, &docs) {
                Ok(tool) => described.tools.push(tool),
                Err(reason) => described.left_out.push((name.clone(), reason)),
            }
        }
    }

    pub async fn call(&self, guest: Entered<'_>, job: CallTool) -> Returned<ToolResult> {
        let found = self.functions.get(&job.name).and_then(|function| {
            Some((
                function,
                guest.instance.get_func(&mut *guest.store, function.index)?,
            ))
        });
        let Some((function, export)) = found else {
            wasmtime::bail!("it does not export `{}`", job.name);
        };
        let mut arguments: Map<String, Value> = serde_json::from_str(&job.arguments)?;
        let params = match from_json::fields(function.ty.params(), &mut arguments) {
            Ok(fields) => fields
                .into_iter()
                .map(|(_, value)| value)
                .collect::<Vec<_>>(),
            Err(fault) => return Ok(Err(Failure::InvalidArguments(fault.to_string()))),
        };
        let mut results = vec![Val::Bool(false); function.ty.results().len()];
        // Each value that is copied out takes a whole `Val`, which must fit the memory budget.
        let copy_limit = guest.store.hostcall_fuel();
        let room = guest.store.data().plugin.account.room();
        let room = usize::try_from(room).unwrap_or(usize::MAX);
        guest.store.set_hostcall_fuel(copy_limit.min(room));
        let called = export
            .call_async(&mut *guest.store, &params, &mut results)
            .await;
        guest.store.set_hostcall_fuel(copy_limit);
        let trap = called.as_ref().err().and_then(|error| error.downcast_ref());
        if room < copy_limit && trap == Some(&Trap::HostcallFuelExhausted) {
            guest.store.data().incidents.exceed(Limit::ServerMemory);
        }
        called?;

        let (value, is_error) = match results.pop() {
            Some(Val::Result(Ok(value))) => (value.map(|value| *value), false),
            Some(Val::Result(Err(value))) => (value.map(|value| *value), true),
            value => (value, false),
        };
        let ty = function.result_type(is_error);
        let state = guest.store.data();
        let text = match (value, &ty) {
            (Some(Val::String(text)), _) => return Ok(Ok(ToolResult::of_text(text, is_error))),
            (Some(value), Some(ty)) => to_json::text(
                &value,
                ty,
                !is_error && is_wrapped(ty),
                state.plugin.settings.limits.output,
            ),
            _ if is_error => return Ok(Ok(ToolResult::of_text("The call failed.", true))),
            _ => return Ok(Ok(ToolResult::of_text("Done.", false))),
        };
        Ok(Ok(match text {
            Err(error) if error.is_io() => {
                state.incidents.exceed(Limit::Output);
                ToolResult::of_text("", true)
            }
            Ok(text) if is_error => ToolResult::of_text(text, true),
            Ok(text) => ToolResult {
                content: Vec::new(),
                structured: Some(text),
                is_error,
                extra: None,
            },
            Err(error) => ToolResult::of_text(error.to_string(), true),
        }))
    }
}

/// Structured content must be an object, so anything but a record goes under `result`.
fn is_wrapped(ty: &Type) -> bool {
    !matches!(ty, Type::Record(_))
}

impl Function {
    /// The type of what a successful call gives, or of what a failed one does.
    fn result_type(&self, is_error: bool) -> Option<Type> {
        match self.ty.results().next()? {
            Type::Result(result) if is_error => result.err(),
            Type::Result(result) => result.ok(),
            ty => (!is_error).then_some(ty),
        }
    }

    fn tool(&self, name: &str, docs: &Docs) -> Result<Tool, String> {
        if self.name.starts_with('[') {
            return Err("it belongs to a resource, which JSON cannot carry".into());
        }
        let schemas = schema::Schemas {
            docs,
            interface: self.interface.as_deref(),
        };
        let description = docs.of_function(self.interface.as_deref(), &self.name);
        let input = schemas.object(self.ty.params(), None)?;
        let mut tool = Tool::new(name, description, input);
        self.result_type(true)
            .map(|ty| schemas.of(&ty))
            .transpose()?;
        if let Some(ty) = self.result_type(false).filter(|ty| *ty != Type::String) {
            let mut output = schemas.of(&ty)?;
            if is_wrapped(&ty) {
                let properties = json!({ "result": output });
                output =
                    json!({ "type": "object", "properties": properties, "required": ["result"] });
            }
            tool.output_schema = Some(output.to_string());
        }
        Ok(tool)
    }
}
