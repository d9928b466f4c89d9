/// Waits.
#[toolcrib_sdk::plugin]
mod sleep {
    use toolcrib_sdk::Context;

    /// Report progress 0, sleep, then answer.
    #[tool]
    fn sleep(context: &Context, ms: u64) -> &'static str {
        context.progress(0.0, None, Some("sleeping"));
        std::thread::sleep(std::time::Duration::from_millis(ms));
        "slept"
    }

    /// The same, declared read-only.
    #[tool(read_only)]
    fn nap(context: &Context, ms: u64) -> &'static str {
        sleep(context, ms)
    }
}
