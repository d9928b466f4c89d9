//! Optional arguments, as they are listed and as models send them.

use toolcrib_sdk::data;

// A number that is listed without `"minimum": 0`, which every conversation would pay for many
// times. A doc comment would be listed too.
#[data]
#[serde(transparent)]
pub struct Count(#[schemars(with = "i64")] pub u64);

pub fn number(option: &Option<Count>) -> Option<usize> {
    option
        .as_ref()
        .map(|count| count.0.try_into().unwrap_or(usize::MAX))
}

/// Models write 0 for an option that they do not want.
pub fn positive(option: &Option<Count>) -> Option<usize> {
    number(option).filter(|&count| count > 0)
}

/// Models write "" for an option that they do not want.
pub fn given(option: Option<&str>) -> Option<&str> {
    option.filter(|text| !text.is_empty())
}
