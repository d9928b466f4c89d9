//! The engine's settings, each with its reason.

use std::num::NonZeroUsize;

use serde::{Deserialize, Serialize};
use wasmtime::{
    Config, Enabled, Engine, OptLevel, PoolingAllocationConfig, Strategy, WasmBacktraceDetails,
};

/// Instances that may be alive at once, over all plugins.
const INSTANCES: u32 = 512;

/// Enough for composed components, yet one plugin's calls cannot drain the pool.
const MEMORIES_PER_COMPONENT: u32 = 8;
const TABLES_PER_COMPONENT: u32 = 24;

/// Python links about twenty core modules, and each native extension adds one.
pub const CORE_INSTANCES_PER_COMPONENT: u32 = 200;

/// How instances get their address space. Compiled code works under one layout only.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Layout {
    /// Reserved ahead, 4 GiB for each memory, so that accesses need no bounds check.
    Pooled,
    /// Mapped as needed, for where address space is rationed, as under `ulimit -v`.
    Tight,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Compiler {
    /// Cranelift, whose code runs every call.
    Optimising,
    /// Winch, whose code only ever describes a file. It meters fuel and epochs too, but lacks
    /// some proposals, needs AVX for SIMD on x86-64, and has no other target but AArch64.
    Quick,
}

pub fn new_engine(
    layout: Layout,
    compiler: Compiler,
    memory_budget: u64,
) -> anyhow::Result<Engine> {
    let mut config = code_settings(layout);
    if compiler == Compiler::Quick {
        // Cranelift still makes the trampolines.
        config
            .strategy(Strategy::Winch)
            .cranelift_opt_level(OptLevel::None);
    }
    // Windows would commit the whole pool, which is gigabytes.
    if layout == Layout::Pooled && cfg!(unix) {
        config.allocation_strategy(pool(memory_budget));
    }
    Ok(Engine::new(&config)?)
}

/// What the compiler and the server must agree on.
pub fn code_settings(layout: Layout) -> Config {
    let mut config = Config::new();
    config
        .consume_fuel(true)
        // Host calls burn no fuel, so only a clock can make a loop of them yield.
        .epoch_interruption(true)
        // Only WASI 0.3 needs it, and it slows every call.
        .concurrency_support(false)
        // Interpreters recurse deeply. The rest of the stack is for host calls.
        .max_wasm_stack(2 << 20)
        .async_stack_size(3 << 20)
        // An interpreter's heap has gaps, and would otherwise be copied in on every call.
        .memory_guaranteed_dense_image_size(256 << 20)
        // Traces name functions; offsets would double the size of compiled code.
        .generate_address_map(false)
        .wasm_backtrace_details(WasmBacktraceDetails::Disable)
        .wasm_backtrace_max_frames(NonZeroUsize::new(32))
        // Registering it slows each load, and only Windows needs it.
        .native_unwind_info(cfg!(windows));
    if layout == Layout::Tight {
        config
            .memory_reservation(0)
            .memory_guard_size(64 << 10)
            .memory_reservation_for_growth(16 << 20);
    }
    config
}

fn pool(memory_budget: u64) -> PoolingAllocationConfig {
    const WARM_SLOTS: u32 = 32;
    // Warm pages spare a guest its page faults. Where the kernel cannot say which were written,
    // all are rewritten after each call, so only a few pay.
    let keep_resident = if PoolingAllocationConfig::is_pagemap_scan_available() {
        (memory_budget / 2 / u64::from(WARM_SLOTS)).min(64 << 20) as usize
    } else {
        128 << 10
    };
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(INSTANCES)
        .total_stacks(INSTANCES)
        .total_memories(2 * INSTANCES)
        .total_tables(4 * INSTANCES)
        .total_core_instances(CORE_INSTANCES_PER_COMPONENT * INSTANCES)
        .max_memories_per_component(MEMORIES_PER_COMPONENT)
        .max_memories_per_module(MEMORIES_PER_COMPONENT)
        .max_tables_per_component(TABLES_PER_COMPONENT)
        .max_tables_per_module(8)
        .max_core_instances_per_component(CORE_INSTANCES_PER_COMPONENT)
        // Large Go programs have over 100,000 entries.
        .table_elements(500_000)
        .max_core_instance_size(4 << 20)
        .max_component_instance_size(8 << 20)
        .max_unused_warm_slots(WARM_SLOTS)
        .pagemap_scan(Enabled::Auto)
        .linear_memory_keep_resident(keep_resident)
        .table_keep_resident(keep_resident.min(256 << 10));
    pool
}
