//! Adds the secrets that a plugin never sees, and lists the forms in which they could come back.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use http::header::{AUTHORIZATION, HeaderName, HeaderValue};
use url::{Url, form_urlencoded};

use crate::policy::{Credential, Placement};

/// Masking a shorter part of a secret would hit ordinary text.
const SHORTEST_PART: usize = 6;
/// Some services take an API key as the user name. One this long is taken for a key.
const SHORTEST_KEY_AS_USER: usize = 16;

/// Each replaces what the guest put in its place. None if one cannot be sent in a header.
pub fn add(credentials: &[Credential], request: &mut reqwest::Request) -> Option<()> {
    let origin = request.url().origin();
    for credential in credentials.iter().filter(|it| it.origin == origin) {
        let secret = &credential.value.0;
        let (name, value) = match &credential.placement {
            Placement::Bearer => (AUTHORIZATION, format!("Bearer {secret}")),
            Placement::Basic => (AUTHORIZATION, format!("Basic {}", STANDARD.encode(secret))),
            Placement::Header(name) => (HeaderName::try_from(name).ok()?, secret.clone()),
            Placement::Query(name) => {
                set_parameter(request.url_mut(), name, secret);
                continue;
            }
        };
        let mut value = HeaderValue::try_from(value).ok()?;
        value.set_sensitive(true);
        request.headers_mut().insert(name, value);
    }
    Some(())
}

fn set_parameter(url: &mut Url, name: &str, value: &str) {
    let is_other =
        |pair: &&str| form_urlencoded::parse(pair.as_bytes()).all(|(key, _)| key != name);
    let others = url.query().unwrap_or_default().split('&').filter(is_other);
    url.set_query(Some(&others.collect::<Vec<_>>().join("&")));
    url.query_pairs_mut().append_pair(name, value);
}

/// Each secret and its secret parts: as they are, in a URL and in JSON.
pub fn spellings(credentials: &[Credential]) -> Vec<String> {
    let mut spellings = Vec::new();
    for part in credentials.iter().flat_map(secret_parts) {
        let in_form: String = form_urlencoded::byte_serialize(part.as_bytes()).collect();
        let in_url = in_form.replace('+', "%20");
        let quoted = serde_json::Value::from(part.as_str()).to_string();
        let in_json = &quoted[1..quoted.len() - 1];
        spellings.extend([in_url.replace("%2F", "/"), in_url, in_form]);
        spellings.extend([in_json.replace('/', "\\/"), in_json.into(), part]);
    }
    spellings.retain(|spelling| !spelling.is_empty());
    spellings.sort();
    spellings.dedup();
    spellings
}

fn secret_parts(credential: &Credential) -> Vec<String> {
    let secret = &credential.value.0;
    let mut parts = Vec::new();
    let login = match (&credential.placement, secret.split_once(' ')) {
        (Placement::Basic, _) => Some(secret.clone()),
        (Placement::Header(name), _) if name.eq_ignore_ascii_case("cookie") => {
            let cookies = secret
                .split(';')
                .filter_map(|cookie| cookie.split_once('='));
            parts.extend(cookies.map(|(_, value)| value.trim().to_owned()));
            None
        }
        // A raw header such as `Bearer TOKEN` or `Basic LOGIN`.
        (Placement::Header(_), Some((scheme, token))) => {
            parts.push(token.to_owned());
            let decoded = STANDARD.decode(token).ok();
            let login = decoded.filter(|_| scheme.eq_ignore_ascii_case("basic"));
            login.and_then(|bytes| String::from_utf8(bytes).ok())
        }
        _ => None,
    };
    if let Some(login) = login {
        parts.push(STANDARD_NO_PAD.encode(&login));
        if let Some((user, password)) = login.split_once(':') {
            let is_key = user.len() >= SHORTEST_KEY_AS_USER && !user.contains('@');
            parts.extend(is_key.then(|| user.to_owned()));
            parts.push(password.to_owned());
        }
        parts.push(login);
    }
    parts.retain(|part| part.len() >= SHORTEST_PART);
    parts.push(secret.clone());
    parts
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Secret;

    fn spelled(placement: Placement, value: &str) -> Vec<String> {
        spellings(&[Credential {
            origin: Url::parse("https://api.test").unwrap().origin(),
            placement,
            value: Secret(value.into()),
        }])
    }

    #[test]
    fn a_login_is_known_encoded_and_by_its_password_but_not_by_its_user() {
        let login = "someone@example.test:pass/word";
        let encoded = STANDARD.encode(login);
        let raw = Placement::Header("Authorization".into());
        for known in [
            spelled(Placement::Basic, login),
            spelled(raw, &format!("Basic {encoded}")),
        ] {
            let has = |text: &str| known.iter().any(|it| it == text);
            assert!(has(encoded.trim_end_matches('=')));
            assert!(has("pass/word") && has("pass%2Fword") && has("pass\\/word"));
            assert!(!has("someone@example.test"));
        }
    }

    #[test]
    fn a_key_given_as_the_user_is_known() {
        let known = spelled(Placement::Basic, "0123456789abcdef:X");
        assert!(known.contains(&"0123456789abcdef".into()));
        assert!(!known.contains(&"X".into()));
    }
}
