//! Masks secrets in what a server sends back.
//!
//! Each byte of a secret becomes `*`, so lengths and offsets stay true.

use aho_corasick::{AhoCorasick, BuildError};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};

const MASK: u8 = b'*';

pub struct Secrets(AhoCorasick);

impl Secrets {
    /// None if there is nothing to mask.
    pub fn new(spellings: &[String]) -> Result<Option<Self>, BuildError> {
        if spellings.is_empty() {
            return Ok(None);
        }
        let mut builder = AhoCorasick::builder();
        let finder = builder.ascii_case_insensitive(true).build(spellings)?;
        Ok(Some(Self(finder)))
    }

    pub fn scrub_headers(&self, headers: &HeaderMap) -> HeaderMap {
        (headers.iter())
            .filter(|(name, _)| !self.0.is_match(name.as_str()))
            .filter_map(|(name, value)| {
                let value = self.scrubber().take(value.as_bytes(), 0);
                Some((name.clone(), HeaderValue::from_maybe_shared(value).ok()?))
            })
            .collect()
    }

    pub fn scrubber(&self) -> Scrubber<'_> {
        Scrubber {
            secrets: &self.0,
            held: Vec::new(),
            already_matched: 0,
        }
    }
}

/// Masks one body, however it is cut into chunks.
pub struct Scrubber<'a> {
    secrets: &'a AhoCorasick,
    held: Vec<u8>,
    /// How much of `held` belongs to a secret that began before it.
    already_matched: usize,
}

impl Scrubber<'_> {
    /// Holds back a fixed length. Holding back only what looks like the start of a secret would
    /// let a guest guess it byte by byte.
    pub fn next(&mut self, chunk: &[u8]) -> Bytes {
        self.take(chunk, self.secrets.max_pattern_len() - 1)
    }

    pub fn finish(mut self) -> Bytes {
        self.take(&[], 0)
    }

    fn take(&mut self, chunk: &[u8], hold: usize) -> Bytes {
        self.held.extend_from_slice(chunk);
        let cut = self.held.len().saturating_sub(hold);
        let mut ready = self.held[..cut].to_vec();
        let mut matched_to = self.already_matched;
        ready[..matched_to.min(cut)].fill(MASK);
        for found in self.secrets.find_overlapping_iter(&self.held) {
            if found.start() < cut {
                ready[found.start()..found.end().min(cut)].fill(MASK);
                matched_to = matched_to.max(found.end());
            }
        }
        self.already_matched = matched_to.saturating_sub(cut);
        self.held.drain(..cut);
        ready.into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

        #[test]
        fn masks_exactly_the_secrets_wherever_the_chunks_are_cut(
            spellings in vec("[ab]{1,6}", 1..4),
            chunks in vec("[abc]{0,7}", 0..12),
        ) {
            let text = chunks.concat();
            let mut expected = text.clone().into_bytes();
            for start in 0..text.len() {
                for secret in spellings.iter().filter(|it| text[start..].starts_with(*it)) {
                    expected[start..start + secret.len()].fill(MASK);
                }
            }
            let secrets = Secrets::new(&spellings).unwrap().unwrap();
            let mut scrubber = secrets.scrubber();
            let mut scrubbed: Vec<u8> =
                chunks.iter().flat_map(|chunk| scrubber.next(chunk.as_bytes())).collect();
            scrubbed.extend(scrubber.finish());
            prop_assert_eq!(scrubbed, expected);
        }
    }
}
