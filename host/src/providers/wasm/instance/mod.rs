//! One instance of a plugin, and the calls that run in it.

pub mod guest;
pub mod kept;
pub mod lanes;
mod meter;
pub mod prints;
pub mod runner;
pub mod state;
