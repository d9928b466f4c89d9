//! Turns a document's security schemes into the credentials that the plugin needs.

use serde_json::Value;

use super::MOST_CHOICES;
use crate::policy::{BaseUrl, Need, Placement};
use crate::providers::openapi::document::{Document, items, members, shown, word};
use crate::providers::openapi::operation::Location;

/// More would only bury the first under hints.
const MOST_NEEDS: usize = 8;

pub struct Security<'a> {
    document: &'a Document,
    origin: String,
    given: &'a [Placement],
    schemes: Vec<Scheme<'a>>,
    needs: Vec<Need>,
}

struct Scheme<'a> {
    name: &'a str,
    placement: Placement,
    /// The parameter that it stands in for.
    parameter: Option<(Location, &'a str)>,
    /// What the operator has to type.
    value: String,
}

impl<'a> Security<'a> {
    pub fn new(document: &'a Document, base: &BaseUrl, given: &'a [Placement]) -> Self {
        let schemes = members(&document.root["components"]["securitySchemes"]);
        let schemes = schemes.take(MOST_CHOICES);
        Self {
            schemes: schemes
                .filter_map(|(name, scheme)| Scheme::read(name, document.resolve(scheme).ok()?))
                .collect(),
            origin: base.origin(),
            needs: Vec::new(),
            document,
            given,
        }
    }

    /// Whether a credential goes where this parameter would.
    pub fn supplies(&self, place: Location, name: &str) -> bool {
        let is = |(own_place, own): (Location, &str)| match place {
            Location::Header => own_place == place && own.eq_ignore_ascii_case(name),
            _ => own_place == place && own == name,
        };
        let takes_its_place = |given: &Placement| match given {
            Placement::Header(own) if own.eq_ignore_ascii_case("cookie") => {
                place == Location::Cookie
            }
            Placement::Header(own) => is((Location::Header, own.as_str())),
            Placement::Query(own) => is((Location::Query, own.as_str())),
            Placement::Bearer | Placement::Basic => false,
        };
        self.given.iter().any(takes_its_place)
            || self.schemes.iter().filter_map(|it| it.parameter).any(is)
    }

    /// Notes what a served operation needs. Any one of its requirements is enough.
    pub fn note(&mut self, operation: &Value) {
        let requirements = (operation.get("security")).unwrap_or(&self.document.root["security"]);
        let schemes = &self.schemes;
        let known = |name: &String| schemes.iter().find(|scheme| scheme.name == name.as_str());
        let choices = items(requirements).iter().take(MOST_CHOICES);
        let choices = choices.filter_map(|all| {
            let all = members(all).take(MOST_NEEDS).map(|(name, _)| known(name));
            all.collect::<Option<Vec<_>>>()
        });
        // One that is met comes first, and then a bearer token, which is the easiest to set.
        let best = choices.min_by_key(|all| {
            let is_met = all.iter().all(|it| self.given.contains(&it.placement));
            let is_bearer = all.iter().all(|it| it.placement == Placement::Bearer);
            (!is_met, !is_bearer)
        });
        for scheme in best.unwrap_or_default() {
            let reason = format!("the API takes {}", scheme.value);
            let need = Need::for_credential(&self.origin, &scheme.placement, reason);
            let is_new = self.needs.iter().all(|known| known.kind != need.kind);
            if is_new && self.needs.len() < MOST_NEEDS {
                self.needs.push(need);
            }
        }
    }

    pub fn needs(self) -> Vec<Need> {
        self.needs
    }
}

impl<'a> Scheme<'a> {
    /// None for one that no credential can meet, such as a client certificate.
    fn read(name: &'a str, scheme: &'a Value) -> Option<Self> {
        let lower = |key: &str| word(&scheme[key]).unwrap_or_default().to_ascii_lowercase();
        let key = word(&scheme["name"]).filter(|key| !key.is_empty());
        let (placement, parameter, value) =
            match (&*lower("type"), &*lower("scheme"), &*lower("in")) {
                ("http", "basic", _) => (Placement::Basic, None, "user:password".into()),
                ("http", "bearer", _) => (Placement::Bearer, None, "a bearer token".into()),
                ("oauth2" | "openidconnect", ..) => {
                    (Placement::Bearer, None, "an OAuth access token".into())
                }
                ("http", ..) => {
                    let placement = Placement::Header("Authorization".into());
                    (placement, None, "a whole Authorization header".into())
                }
                ("apikey", _, "header") => {
                    let key = key.filter(|key| http::HeaderName::try_from(*key).is_ok())?;
                    let placement = Placement::Header(key.into());
                    (
                        placement,
                        Some((Location::Header, key)),
                        "an API key".into(),
                    )
                }
                ("apikey", _, "query") => {
                    let placement = Placement::Query(key?.into());
                    (
                        placement,
                        Some((Location::Query, key?)),
                        "an API key".into(),
                    )
                }
                ("apikey", _, "cookie") => {
                    let value =
                        format!("a cookie, written as {}", shown(&format!("{}=VALUE", key?)));
                    let placement = Placement::Header("Cookie".into());
                    (placement, Some((Location::Cookie, key?)), value)
                }
                _ => return None,
            };
        Some(Self {
            name,
            placement,
            parameter,
            value,
        })
    }
}
