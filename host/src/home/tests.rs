//! Tests of config edits and of the shared logs, on real files.

use std::fs;

use proptest::prelude::*;

use super::Home;
use super::config::edit::Grant;
use super::logs::journal::Journal;
use crate::policy::tests::seeded;
use crate::policy::{CredentialConfig, Placement, Secret, Source};

fn home_with(config: &str) -> (tempfile::TempDir, Home) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path().into());
    fs::write(&home.config, config).unwrap();
    (folder, home)
}

/// Each way to spell a plugin's table, with comments in every place that can hold one.
const LAYOUTS: [&str; 7] = [
    "",
    "#1 only a comment",
    "#1\n[plugins.p] #2\n#3\nnet = [\"a.example\", \"b.example\"] #4\n#5\nenv = { A = \"1\" } #6\nroots = true #7\n\n#8\n[limits]\n#9\n",
    "[plugins.p]\r\nnet = [ #1\r\n  #2\r\n  \"a.example\", #3\r\n  \"b.example\" #4\r\n] #5\r\n",
    "plugins = { p = { net = [\"a.example\"] }, q = { roots = true } } #1\n",
    "#1\nplugins.p.net = [\"a.example\"] #2\nplugins.q.roots = true\n[limits]\n",
    "#1\n[plugins.p.env]\nZ = \"1\" #2\n\n[[plugins.p.credentials]]\norigin = \"a.example\"\nvalue = \"x\"\n\n#3\n[plugins.q]\nroots = true\n",
];

fn grant() -> impl Strategy<Value = Grant> {
    let text = |text: &str| Source::Text(Secret(text.into()));
    prop_oneof![
        "[abc]\\.example".prop_map(|host| Grant::Net(host.parse().unwrap())),
        "A|B\\.b".prop_map(move |name| Grant::Env(name, text("1"))),
        "[ab]\\.example".prop_map(move |host| {
            Grant::Credential(CredentialConfig {
                origin: host.parse().unwrap(),
                placement: Placement::Bearer,
                value: text("x"),
            })
        }),
        Just(Grant::Roots),
    ]
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn edits_change_only_their_grant_and_keep_comments(
        layout in prop::sample::select(&LAYOUTS[..]),
        steps in prop::collection::vec((any::<bool>(), grant()), 1..8),
    ) {
        let (_folder, home) = home_with(layout);
        let other = home.read_config().unwrap().plugins.remove("q");
        let mut edit = home.edit_config().unwrap();
        let mut expected = Grant::all_of(&edit.table("p"));
        for (is_given, grant) in steps {
            expected.retain(|held| *held != grant);
            if is_given {
                edit.grant("p", &grant).unwrap();
                expected.push(grant);
            } else {
                edit.revoke("p", |held| *held == grant).unwrap();
            }
        }
        edit.save().unwrap();

        let mut config = home.read_config().unwrap();
        let held = Grant::all_of(&config.plugins.remove("p").unwrap_or_default());
        prop_assert!(held.len() == expected.len() && held.iter().all(|grant| expected.contains(grant)));
        prop_assert_eq!(config.plugins.remove("q"), other);
        let text = fs::read_to_string(&home.config).unwrap();
        let comments = |text: &str| text.split('#').skip(1).map(|rest| rest[..1].to_owned()).collect::<Vec<_>>();
        prop_assert_eq!(comments(&text), comments(layout), "{}", text);
    }
}

#[test]
fn forgetting_a_plugin_keeps_the_file_s_heading_first() {
    let (_folder, home) =
        home_with("#:schema s.json\n[plugins.p]\nroots = true\n\n[limits]\nfuel = 1\n");
    let mut edit = home.edit_config().unwrap();
    edit.forget("p").unwrap();
    edit.save().unwrap();
    assert_eq!(
        fs::read_to_string(&home.config).unwrap(),
        "#:schema s.json\n\n[limits]\nfuel = 1\n"
    );
}

#[test]
fn a_reader_follows_the_log_through_rotation_and_a_torn_line() {
    let (_folder, home) = home_with("");
    let journal = Journal::new(&home, "test");
    let mut reader = Journal::new(&home, "test").read().unwrap();
    for number in 100..130 {
        assert_eq!(reader.next_line().unwrap(), None);
        journal
            .append(format!("{number}\n").as_bytes(), 20, 2)
            .unwrap();
        assert_eq!(reader.next_line().unwrap(), Some(number.to_string()));
    }
    assert!(journal.path(2).exists() && !journal.path(3).exists());

    fs::write(journal.path(0), "torn").unwrap();
    journal.append(b"whole\n", 20, 2).unwrap();
    assert_eq!(
        fs::read_to_string(journal.path(0)).unwrap(),
        "torn\nwhole\n"
    );
}
