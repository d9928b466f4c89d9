//! Word's equations, each on one line.

use roxmltree::Node;

use super::package::{children, value};
use crate::formula::{fraction, root, scripts};

pub fn line(node: Node) -> String {
    let all = |name| children(node, name).map(line).collect::<Vec<_>>();
    let part = |name| all(name).concat();
    let property = |of, name, default| value(node, &[of, name]).unwrap_or(default);
    let limits = || scripts(&part("sub"), &part("sup"));
    match node.tag_name().name() {
        "t" => node.text().unwrap_or_default().into(),
        "del" | "moveFrom" => String::new(),
        "f" => {
            let has_bar = property("fPr", "type", "bar") != "noBar";
            fraction(&part("num"), &part("den"), has_bar)
        }
        "sSub" | "sSup" | "sSubSup" => part("e") + &limits(),
        "sPre" => format!(" {}{}", limits(), part("e")),
        "limLow" => part("e") + &scripts(&part("lim"), ""),
        "limUpp" => part("e") + &scripts("", &part("lim")),
        "nary" => {
            let operator = property("naryPr", "chr", "∫");
            format!("{operator}{} {}", limits(), part("e"))
        }
        "rad" => root(&part("e"), &part("deg")),
        "func" => format!("{}({})", part("fName"), part("e")),
        "acc" => part("e") + property("accPr", "chr", "\u{302}"),
        "bar" => format!("bar({})", part("e")),
        "d" => [
            property("dPr", "begChr", "("),
            &all("e").join(property("dPr", "sepChr", "|")),
            property("dPr", "endChr", ")"),
        ]
        .concat(),
        "m" => all("mr").join("; "),
        "mr" => all("e").join(", "),
        "eqArr" => all("e").join("; "),
        _ => node.children().map(line).collect(),
    }
}
