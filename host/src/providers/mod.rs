//! The kinds of plugin.

pub mod wasm;
