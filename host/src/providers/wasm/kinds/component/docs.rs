//! WIT doc comments, from a component's `package-docs` section.

use serde_json::Value;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, Type};

use super::bare_name;

#[derive(Default)]
pub struct Docs {
    package: Value,
    /// Compiled types have no names, so they are recognised by their shape.
    types: Vec<NamedType>,
}

struct NamedType {
    interface: Option<String>,
    name: String,
    ty: Type,
}

/// The comments on one type.
#[derive(Clone, Copy)]
pub struct TypeDocs<'a>(&'a Value);

impl Docs {
    /// The section is a version byte, then JSON. Comments are optional, so a bad one gives none.
    pub fn read(section: &[u8], component: &Component) -> Self {
        let package =
            serde_json::from_slice(section.get(1..).unwrap_or_default()).unwrap_or_default();
        let (engine, root) = (component.engine(), component.component_type());
        let mut types = Vec::new();
        for (name, item) in root.exports(engine).chain(root.imports(engine)) {
            match item.ty {
                ComponentItem::Type(ty) => types.push(NamedType {
                    interface: None,
                    name: name.into(),
                    ty,
                }),
                ComponentItem::ComponentInstance(instance) => {
                    let interface = Some(bare_name(name).to_owned());
                    for (name, item) in instance.exports(engine) {
                        if let ComponentItem::Type(ty) = item.ty {
                            types.push(NamedType {
                                interface: interface.clone(),
                                name: name.into(),
                                ty,
                            });
                        }
                    }
                }
                _ => {}
            }
        }
        Self { package, types }
    }

    fn worlds(&self) -> impl Iterator<Item = &Value> {
        self.package["worlds"]
            .as_object()
            .into_iter()
            .flat_map(|worlds| worlds.values())
    }

    /// Where the comments of an interface can be, or those of the world's own items.
    fn scopes(&self, interface: Option<&str>) -> Vec<&Value> {
        let Some(name) = interface else {
            return self.worlds().collect();
        };
        let inline = self
            .worlds()
            .flat_map(|w| [&w["interface_exports"][name], &w["interfaces"][name]]);
        [&self.package["interfaces"][name]]
            .into_iter()
            .chain(inline)
            .collect()
    }

    pub fn of_component(&self) -> Option<String> {
        self.worlds().chain([&self.package]).find_map(comment)
    }

    pub fn of_function(&self, interface: Option<&str>, name: &str) -> Option<String> {
        let scopes = self.scopes(interface).into_iter();
        scopes
            .flat_map(|scope| [&scope["func_exports"][name], &scope["funcs"][name]])
            .find_map(comment)
    }

    /// Of two types with one shape, the one in `interface` is the likelier.
    pub fn of_type(&self, interface: Option<&str>, ty: &Type) -> Option<TypeDocs<'_>> {
        let mut alike: Vec<_> = self.types.iter().filter(|named| named.ty == *ty).collect();
        alike.sort_by_key(|named| named.interface.as_deref() != interface);
        alike.into_iter().find_map(|named| {
            let scopes = self.scopes(named.interface.as_deref()).into_iter();
            scopes
                .filter_map(|scope| scope["types"].get(&named.name))
                .next()
                .map(TypeDocs)
        })
    }
}

impl TypeDocs<'_> {
    pub fn summary(self) -> Option<String> {
        comment(self.0)
    }

    /// The comment on a field or a case.
    pub fn of_item(self, name: &str) -> Option<String> {
        comment(&self.0["items"][name])
    }
}

/// A comment stands alone or under `docs`.
fn comment(entry: &Value) -> Option<String> {
    entry
        .as_str()
        .or(entry["docs"].as_str())
        .map(|text| text.trim().to_owned())
}
