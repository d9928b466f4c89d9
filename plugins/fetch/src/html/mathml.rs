//! MathML formulas, each on one line.

use dom_query::{Document, NodeRef};

use super::MAX_DEPTH;
use super::formula::{fraction, root, scripts};

pub fn flatten(document: &Document) {
    // KaTeX draws each formula a second time, in spans whose order is not that of reading.
    document.select(".katex-mathml + .katex-html").remove();
    for formula in document.select("math:not(math math)").nodes() {
        if let Some(text) = line(formula, 0) {
            formula.set_text(text);
            formula.rename("code");
        }
    }
}

/// None if it nests too deep, which the converter then reports as for any other element.
fn line(node: &NodeRef, depth: usize) -> Option<String> {
    if depth > MAX_DEPTH {
        return None;
    }
    let children = node.element_children();
    let parts = children.iter().map(|child| line(child, depth + 1));
    let parts = parts.collect::<Option<Vec<_>>>()?;
    Some(match (&*node.node_name().unwrap_or_default(), &parts[..]) {
        ("annotation" | "annotation-xml" | "mphantom", _) => String::new(),
        ("mtext", _) => node.text().to_string(),
        ("mspace", _) => " ".into(),
        // The invisible operators: applying a function, times, a comma and plus.
        (_, []) => node
            .text()
            .trim()
            .replace(|c| matches!(c, '\u{2061}'..='\u{2064}'), " "),
        ("mfrac", [above, below]) => {
            let thickness = node.attr("linethickness");
            let has_bar = thickness.is_none_or(|it| it.contains(|c| !"0.emptx".contains(c)));
            fraction(above, below, has_bar)
        }
        ("msub" | "munder", [base, below]) => format!("{base}{}", scripts(below, "")),
        ("msup" | "mover", [base, above]) => format!("{base}{}", scripts("", above)),
        ("msubsup" | "munderover", [base, below, above]) => {
            format!("{base}{}", scripts(below, above))
        }
        ("msqrt", _) => root(&parts.concat(), ""),
        ("mroot", [of, degree]) => root(of, degree),
        ("mtable", _) => parts.join("; "),
        ("mtr" | "mmultiscripts", _) => parts.join(", "),
        ("mfenced", _) => {
            let (open, close) = (node.attr_or("open", "("), node.attr_or("close", ")"));
            format!("{open}{}{close}", parts.join(", "))
        }
        _ => parts.concat(),
    })
}
