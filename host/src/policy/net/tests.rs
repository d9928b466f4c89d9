use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn reach_of(grant: &str, url: &str) -> Reach {
    reach(&[grant.parse().unwrap()], &url.parse().unwrap())
}

fn spells_a_public_address(host: &str) -> bool {
    is_public(literal_address(&format!("http://{host}/").parse().unwrap()).unwrap())
}

#[test]
fn a_grant_covers_its_scheme_host_and_port() {
    use Reach::*;
    for (grant, url, expected) in [
        ("a.test", "https://a.test/x?y", Named),
        ("a.test", "https://A.TEST.:443", Named),
        ("a.test", "http://a.test", Denied),
        ("a.test", "http://a.test:443", Denied),
        ("a.test", "https://a.test:8443", Denied),
        ("a.test", "https://b.a.test", Denied),
        ("a.test", "https://a.test@b.test", Denied),
        ("a.test:8443", "https://a.test:8443", Named),
        ("HTTP://A.test/", "http://a.test", Named),
        ("http://a.test:*", "http://a.test:81", Named),
        ("bücher.test", "https://xn--bcher-kva.test", Named),
        ("*.a.test", "https://c.b.a.test", PublicOnly),
        ("*.a.test", "https://a.test", Denied),
        ("*.a.test", "https://ba.test", Denied),
        ("*", "http://a.test:81", PublicOnly),
        ("*", "ftp://a.test", Denied),
        ("tcp://a.test:443", "https://a.test", Denied),
        ("tcp://a.test:443", "tcp://a.test:443", Denied),
        ("https://*", "http://a.test", Denied),
        ("http://[::1]", "http://[0::1]:80", Named),
        ("http://[::1]:81", "http://[::1]:81", Named),
        ("http://127.0.0.1", "http://0x7f.1", Named),
        ("http://localhost", "http://127.0.0.1", Denied),
    ] {
        assert_eq!(reach_of(grant, url), expected, "{grant} for {url}");
    }
}

#[test]
fn a_bad_grant_says_what_is_wrong() {
    for (grant, cause) in [
        ("", "host is not valid"),
        ("ftp://a.test", "http or https"),
        ("https://a.test/api", "leave out the path"),
        ("a.test:0", "port"),
        ("tcp://a.test", "needs a port"),
        ("a.test:https", "port"),
        ("a*.test", "first label"),
        ("*.*.test", "first label"),
        ("*.10.0.0.1", "IP address"),
        ("::1", "brackets"),
        ("a.test,b.test", "one host"),
        ("https://me:hunter2@a.test", "credentials"),
    ] {
        let error = grant.parse::<NetGrant>().unwrap_err();
        assert!(error.contains(cause), "{grant}: {error}");
        assert!(!error.contains("hunter2"));
    }
}

#[test]
fn only_public_addresses_are_public() {
    let private = "127.0.0.1 127.1 2130706433 0x7f000001 0177.0.0.1 0 10.1.2.3 172.31.255.255 \
        192.168.0.1 169.254.169.254 100.100.100.200 168.63.129.16 224.0.0.1 255.255.255.255 \
        [::] [::1] [::ffff:10.0.0.1] [::10.0.0.1] [64:ff9b::a00:1] [64:ff9b:1::1] [2002:a00:1::] \
        [2001::1] [fe80::1] [fec0::1] [fd00:ec2::254] [ff02::1]";
    for host in private.split_whitespace() {
        assert!(!spells_a_public_address(host), "{host}");
    }
    let public = "1.1.1.1 172.32.0.1 100.128.0.1 223.255.255.255 [2606:4700::1] [64:ff9b::101:101]";
    for host in public.split_whitespace() {
        assert!(spells_a_public_address(host), "{host}");
    }
}

const NAME: &str = "[ab]{1,2}(\\.[ab]{1,2}){0,3}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

    #[test]
    fn a_wildcard_matches_whole_labels(domain in NAME, name in NAME) {
        let labels = |name: &str| name.split('.').map(String::from).collect::<Vec<_>>();
        let below = name != domain && labels(&name).ends_with(&labels(&domain));
        let expected = if below { Reach::PublicOnly } else { Reach::Denied };
        prop_assert_eq!(reach_of(&format!("*.{domain}"), &format!("https://{name}")), expected);
    }

    #[test]
    fn a_grant_reads_back_as_it_prints(
        text in "(https?://|tcp://)?(\\*|(\\*\\.)?[a-zA-Zé0-9.]{1,6}|\\[::[0-9]\\])(:[0-9*]{1,3})?/?|.{0,12}"
    ) {
        if let Ok(grant) = text.parse::<NetGrant>() {
            prop_assert_eq!(grant.to_string().parse(), Ok(grant));
        }
    }

    #[test]
    fn no_spelling_changes_the_verdict(bits: u32) {
        let address = Ipv4Addr::from_bits(bits);
        for host in [
            format!("{bits}"),
            format!("{bits:#x}"),
            format!("0{bits:o}"),
            format!("[::ffff:{address}]"),
            format!("[64:ff9b::{address}]"),
        ] {
            prop_assert_eq!(spells_a_public_address(&host), is_public(address.into()));
        }
    }
}
