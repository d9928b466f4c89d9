//! Masks secrets in what a server sends back.
//!
//! Each byte of a secret becomes `*`, so lengths and offsets stay true.

use aho_corasick::{AhoCorasick, BuildError};
use bytes::Bytes;
use http::{HeaderMap, HeaderValue};

const MASK: u8 = b'*';

pub struct Secrets {
    finder: AhoCorasick,
    /// Some secret holds a line break.
    multiline: bool,
}

impl Secrets {
    /// None if there is nothing to mask.
    pub fn new(spellings: &[String]) -> Result<Option<Self>, BuildError> {
        if spellings.is_empty() {
            return Ok(None);
        }
        let mut builder = AhoCorasick::builder();
        let finder = builder.ascii_case_insensitive(true).build(spellings)?;
        let multiline = spellings.iter().any(|it| it.contains(['\n', '\r']));
        Ok(Some(Self { finder, multiline }))
    }

    pub fn mask_headers(&self, headers: &HeaderMap) -> HeaderMap {
        (headers.iter())
            .filter(|(name, _)| !self.finder.is_match(name.as_str()))
            .filter_map(|(name, value)| {
                let value = self.masker().take(value.as_bytes(), 0);
                Some((name.clone(), HeaderValue::from_maybe_shared(value).ok()?))
            })
            .collect()
    }

    pub fn masker(&self) -> Masker<'_> {
        Masker {
            secrets: self,
            held: Vec::new(),
            already_matched: 0,
        }
    }
}

/// Masks one body, however it is cut into chunks.
pub struct Masker<'a> {
    secrets: &'a Secrets,
    held: Vec<u8>,
    /// How much of `held` belongs to a secret that began before it.
    already_matched: usize,
}

impl Masker<'_> {
    /// Holds back a fixed length. Holding back only what looks like the start of a secret would
    /// let a plugin guess it byte by byte. A whole line goes at once, as an event stream needs.
    pub fn next(&mut self, chunk: &[u8]) -> Bytes {
        let hold = self.secrets.finder.max_pattern_len() - 1;
        let line_end = memchr::memrchr2(b'\n', b'\r', chunk).filter(|_| !self.secrets.multiline);
        let hold = line_end.map_or(hold, |end| hold.min(chunk.len() - end - 1));
        self.take(chunk, hold)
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
        for found in self.secrets.finder.find_overlapping_iter(&self.held) {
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
            spellings in vec("[ab]{1,6}(\n[ab])?", 1..4),
            chunks in vec("[abc\n]{0,7}", 0..12),
        ) {
            let text = chunks.concat();
            let mut expected = text.clone().into_bytes();
            for start in 0..text.len() {
                for secret in spellings.iter().filter(|it| text[start..].starts_with(*it)) {
                    expected[start..start + secret.len()].fill(MASK);
                }
            }
            let secrets = Secrets::new(&spellings).unwrap().unwrap();
            let mut masker = secrets.masker();
            let mut masked: Vec<u8> =
                chunks.iter().flat_map(|chunk| masker.next(chunk.as_bytes())).collect();
            masked.extend(masker.finish());
            prop_assert_eq!(masked, expected);
        }
    }
}
