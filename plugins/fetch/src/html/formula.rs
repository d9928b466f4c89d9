//! The notation for formulas on one line. As bare text, a half would read as 12.

/// In brackets, unless it is one symbol or number.
fn operand(text: &str) -> String {
    match text.chars().count() == 1 || text.chars().all(|c| c.is_ascii_digit()) {
        true => text.into(),
        false => format!("({text})"),
    }
}

/// Without a bar, as in a binomial coefficient, it is no division.
pub fn fraction(above: &str, below: &str, has_bar: bool) -> String {
    let between = if has_bar { "/" } else { " atop " };
    format!("({}{between}{})", operand(above), operand(below))
}

/// What stands below and above the symbol before it. Either may be empty.
pub fn scripts(below: &str, above: &str) -> String {
    [('_', below), ('^', above)]
        .iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(mark, text)| format!("{mark}({text})"))
        .collect()
}

pub fn root(of: &str, degree: &str) -> String {
    match degree {
        "" => format!("sqrt({of})"),
        _ => format!("root({degree}, {of})"),
    }
}
