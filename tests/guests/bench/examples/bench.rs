#[path = "../../../../bench/peers/logic.rs"]
mod logic;

/// The tools that every server in the benchmark offers.
#[toolcrib_sdk::plugin]
mod bench {
    /// Return the text.
    #[tool]
    fn echo(text: String) -> String {
        text
    }

    /// Write and read JSON records.
    #[tool(read_only)]
    fn records(count: u32) -> String {
        super::logic::records(count)
    }
}
