//! Gives each allowed name an address of its own, by which a connection to it is recognised.
//! No query leaves the machine.

use std::collections::HashMap;
use std::net::Ipv4Addr;

/// Many servers refuse to connect to a private or reserved address, so these look public. Their
/// block holds no public service, and in the sandbox every address leads to the host.
const FIRST_ADDRESS: u32 = Ipv4Addr::new(11, 1, 0, 1).to_bits();

/// Beyond this many names, the oldest one's address is used again.
const MOST_NAMES: usize = 1 << 15;

const HEADER: usize = 12;
const TYPE_A_IN_INTERNET: [u8; 4] = [0, 1, 0, 1];
const NO_SUCH_NAME: u8 = 3;
const SECONDS_VALID: u32 = 60;

#[derive(Default)]
pub struct Names {
    names: Vec<String>,
    places: HashMap<String, usize>,
    given: usize,
}

impl Names {
    pub fn name_of(&self, address: Ipv4Addr) -> Option<&str> {
        let place = address.to_bits().checked_sub(FIRST_ADDRESS)?;
        self.names.get(place as usize).map(String::as_str)
    }

    fn address_of(&mut self, name: &str) -> Ipv4Addr {
        let place = self.places.get(name).copied().unwrap_or_else(|| {
            let place = self.given % MOST_NAMES;
            self.given += 1;
            match self.names.get_mut(place) {
                Some(old) => drop(self.places.remove(&std::mem::replace(old, name.into()))),
                None => self.names.push(name.into()),
            }
            self.places.insert(name.into(), place);
            place
        });
        Ipv4Addr::from_bits(FIRST_ADDRESS + place as u32)
    }

    /// None for anything but a standard query with one question.
    pub fn answer(&mut self, query: &[u8], allows: impl Fn(&str) -> bool) -> Option<Vec<u8>> {
        let (header, mut rest) = query.split_first_chunk::<HEADER>()?;
        if header[2] & 0xf8 != 0 || header[4..6] != [0, 1] {
            return None;
        }
        let mut labels = Vec::new();
        while let (&length @ 1..64, after) = rest.split_first()? {
            let (label, after) = after.split_at_checked(length.into())?;
            labels.push(String::from_utf8_lossy(label).to_ascii_lowercase());
            rest = after;
        }
        let (kind, after) = rest.strip_prefix(&[0])?.split_first_chunk::<4>()?;
        let name = labels.join(".");
        // Libraries ask for an address's name, and for services, unbidden. That deserves no hint.
        let is_host = !name.ends_with(".arpa") && !name.starts_with('_');
        let exists = is_host && name.len() <= 253 && allows(&name);
        let has_address = exists && *kind == TYPE_A_IN_INTERNET;

        let mut reply = query[..query.len() - after.len()].to_vec();
        reply[2] |= 0x84; // an authoritative answer
        reply[3] = 0x80 | if exists { 0 } else { NO_SUCH_NAME }; // recursion is available
        reply[6..HEADER].copy_from_slice(&[0, has_address.into(), 0, 0, 0, 0]);
        if has_address {
            reply.extend([0xc0, HEADER as u8]); // the question's name
            reply.extend(TYPE_A_IN_INTERNET);
            reply.extend(SECONDS_VALID.to_be_bytes());
            reply.extend([0, 4]);
            reply.extend(self.address_of(&name).octets());
        }
        Some(reply)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const QUERY: &[u8] = b"id\x01\0\0\x01\0\0\0\0\0\0\x03API\x04test\0\0\x01\0\x01";

    #[test]
    fn only_a_whole_query_is_answered() {
        let mut names = Names::default();
        for length in 0..QUERY.len() {
            assert_eq!(names.answer(&QUERY[..length], |_| true), None);
        }
        let reply = names.answer(QUERY, |name| name == "api.test").unwrap();
        assert!(reply.ends_with(&[11, 1, 0, 1]));
        assert_eq!(names.answer(&reply, |_| true), None);
    }

    #[test]
    fn the_oldest_name_gives_up_its_address() {
        let mut names = Names::default();
        let first = names.address_of("first");
        for number in 0..MOST_NAMES {
            names.address_of(&number.to_string());
        }
        assert_eq!(names.name_of(first), Some(&*(MOST_NAMES - 1).to_string()));
        assert_ne!(names.address_of("first"), first);
        assert_eq!(names.places.len(), MOST_NAMES);
    }
}
