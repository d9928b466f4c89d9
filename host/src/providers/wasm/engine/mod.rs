//! The engine that all plugins share, and the compiled programs in it.

pub mod config;
pub mod program;
pub mod runtime;
pub mod ticker;
