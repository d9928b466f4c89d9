use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::policy::paths::for_caller;

fn mount(host: &str, guest: &str, writable: bool) -> Mount {
    Mount {
        host: host.into(),
        guest: guest.into(),
        writable,
    }
}

fn layout(grants: &[(impl AsRef<str>, bool)]) -> Layout {
    let mounts = grants.iter();
    Layout {
        mounts: mounts
            .map(|(path, writable)| mount(path.as_ref(), path.as_ref(), *writable))
            .collect(),
        has_private_areas: true,
    }
}

#[test]
fn a_grant_under_tmp_takes_its_whole_branch_from_the_scratch_folder() {
    let layout = layout(&[("/tmp/work/notes", false)]);
    for (path, route) in [
        ("/tmp", Route::Inside(Area::Scratch, "")),
        ("/tmp/worker/a", Route::Inside(Area::Scratch, "worker/a")),
        ("/tmp/work", Route::Above),
        ("/tmp/work/other", Route::Outside),
        ("/tmp/work/notes/a", Route::Inside(Area::Grant(0), "a")),
        ("/data/a", Route::Inside(Area::Data, "a")),
        ("/database", Route::Outside),
    ] {
        assert_eq!(layout.route(path), route, "{path}");
    }
    assert_eq!(layout.signposts("/"), ["data", "tmp"]);
    assert_eq!(layout.signposts("/tmp"), ["work"]);
}

#[test]
fn the_home_folder_has_a_name_only_where_a_grant_shows_it() {
    let name = |host, guest| guest_name_of(Path::new("/home/u"), &mount(host, guest, false));
    assert_eq!(name("/home/u/a/b", "/home/u/a/b").unwrap(), "/home/u");
    assert_eq!(name("/home/u/a", "/out"), None);
    assert_eq!(name("/home/user/a", "/home/user/a"), None);
}

#[test]
fn only_a_runtimes_own_paths_are_probes() {
    for path in ["/0/app.py", "/bundled", "/<string>", "/etc/localtime"] {
        assert!(is_probe(path), "{path}");
    }
    for path in ["/etc/passwd", "/2024/taxes", "/pythons", "/home/u/0"] {
        assert!(!is_probe(path), "{path}");
    }
}

/// Few and overlapping names, so that near misses are common.
const PATH: &str = "(/(a|ab|b)){1,4}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), ..Default::default() })]

    #[test]
    fn the_innermost_grant_decides(grants in vec((PATH, any::<bool>()), 0..5), path in PATH) {
        let holding = || grants.iter().filter(|(top, _)| Path::new(&path).starts_with(top));
        let reals: Vec<_> = grants.iter().map(|(top, w)| (PathBuf::from(top), *w)).collect();
        let by_real_path = innermost(&reals, Path::new(&path));
        match layout(&grants).route(&path) {
            Route::Inside(Area::Grant(index), rest) => {
                let (top, writable) = &grants[index];
                prop_assert_eq!(Path::new(top).join(rest), Path::new(&path));
                prop_assert!(holding().all(|(other, _)| other.len() <= top.len()));
                prop_assert_eq!(*writable, grants.contains(&(top.clone(), true)));
                prop_assert_eq!(by_real_path, Some(index));
            }
            route => {
                let above = grants.iter().any(|(top, _)| Path::new(top).starts_with(&path));
                prop_assert_eq!(route, if above { Route::Above } else { Route::Outside });
                prop_assert_eq!(holding().count(), 0);
                prop_assert_eq!(by_real_path, None);
            }
        }
    }

    #[test]
    fn signposts_lead_to_every_grant_and_nowhere_else(grants in vec((PATH, any::<bool>()), 1..5)) {
        let layout = layout(&grants);
        let mut reached = vec![String::from("/")];
        let mut next = 0;
        while let Some(folder) = reached.get(next).cloned() {
            prop_assert_ne!(layout.route(&folder), Route::Outside);
            reached.extend(layout.signposts(&folder).iter().map(|name| joined(&folder, name)));
            next += 1;
        }
        prop_assert!(grants.iter().all(|(top, _)| reached.contains(top)));
    }

    #[test]
    fn no_caller_reaches_anothers_folder(one in "[a-c]{1,3}", other in "[a-c]{1,3}") {
        let shared = mount("/srv/{caller}", "/srv/{caller}", true);
        let layout = Layout { mounts: vec![for_caller(&shared, &one)], has_private_areas: true };
        let path = format!("/srv/{other}/file");
        prop_assert_eq!(layout.route(&path) == Route::Outside, one != other);
    }
}
