//! Asks the host for what neither fuel nor the memory limit counts.

wit_bindgen::generate!({ world: "greedy" });

use std::net::TcpStream;

struct Greedy;
export!(Greedy);

impl exports::example::plain::greed::Guest for Greedy {
    fn random(bytes: u64) -> u64 {
        wasip2::random::random::get_random_bytes(bytes).len() as u64
    }

    fn handles() {
        loop {
            std::mem::forget(wasip2::clocks::monotonic_clock::subscribe_duration(
                u64::MAX,
            ));
        }
    }

    fn aliases(count: u32) -> Vec<String> {
        let text = "\x01".repeat(1 << 20).leak();
        // SAFETY: none; the strings share one buffer on purpose. The host refuses the result, so
        // they are never freed.
        let alias =
            |_| unsafe { String::from_raw_parts(text.as_mut_ptr(), text.len(), text.len()) };
        (0..count).map(alias).collect()
    }

    fn connect(port: u16) -> Result<(), String> {
        TcpStream::connect(("127.0.0.1", port))
            .map(drop)
            .map_err(|error| error.to_string())
    }
}
