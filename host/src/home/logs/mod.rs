//! The audit log and the plugins' log.

pub mod audit;
pub mod journal;
pub mod log;
mod spool;
