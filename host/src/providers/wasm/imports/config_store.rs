//! `wasi:config`, which serves the same values as the environment.

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Linker, Lower};

use crate::providers::wasm::instance::state::State;

/// Pre-releases match only by their exact version.
const INTERFACES: [&str; 2] = [
    "wasi:config/store@0.2.0-rc.1",
    "wasi:config/store@0.2.0-draft",
];

#[derive(ComponentType, Lower)]
#[component(variant)]
#[expect(
    dead_code,
    reason = "the signatures name this type, but no look-up fails"
)]
enum Error {
    #[component(name = "upstream")]
    Upstream(String),
    #[component(name = "io")]
    Io(String),
}

pub fn link(linker: &mut Linker<State>) -> wasmtime::Result<()> {
    for name in INTERFACES {
        let mut store = linker.instance(name)?;
        store.func_wrap("get", |guest: StoreContextMut<State>, (key,): (String,)| {
            let mut values = guest.data().settings.grants.env.iter();
            let value = values
                .find(|(name, _)| *name == key)
                .map(|(_, value)| value.clone());
            Ok((Ok::<_, Error>(value),))
        })?;
        store.func_wrap("get-all", |guest: StoreContextMut<State>, (): ()| {
            Ok((Ok::<_, Error>(guest.data().settings.grants.env.clone()),))
        })?;
    }
    Ok(())
}
