//! Plugins that are programs.

pub mod sandbox;
