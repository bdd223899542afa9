//! Checks the lookup against account files that are odd or broken.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn resolve(passwd: &[u8], group: &[u8], wanted: &str) -> Result<(Identity, Vec<u8>)> {
    let accounts = Accounts {
        passwd: passwd.into(),
        group: group.into(),
    };
    accounts
        .resolve(wanted, 0, 7)
        .map(|(identity, home)| (identity, home.into()))
}

#[test]
fn a_broken_entry_never_means_root() {
    for passwd in [
        "app",
        "app:x::",
        "app:x:oops:1",
        "app:x:-1:1",
        "app:x:4294967295:1",
        "#app:x:0:0",
    ] {
        assert!(resolve(passwd.as_bytes(), b"", "app").is_err(), "{passwd}");
    }
    assert_eq!(
        resolve(b"1000:x:0:0", b"", "1000").unwrap().0,
        Identity {
            uid: 1000,
            gid: 7,
            groups: vec![]
        }
    );
}

#[test]
fn the_files_are_bytes_with_any_line_ending() {
    let resolved = resolve(
        b"\napp:x:5:6:\xff:/h\xe9\r\n",
        b"a:x:8:other, app\r\nb:x:9:apple",
        "app",
    )
    .unwrap();
    assert_eq!(
        resolved,
        (
            Identity {
                uid: 5,
                gid: 6,
                groups: vec![8]
            },
            b"/h\xe9".into()
        )
    );
}

#[test]
fn too_many_groups_are_refused() {
    let resolve = |groups| resolve(b"app:x:5:6", &b"g:x:8:app\n".repeat(groups), "app");
    assert!(resolve(MAX_GROUPS).is_ok() && resolve(MAX_GROUPS + 1).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_number_is_that_uid_whatever_the_files_hold(
        text in "(([a1\u{e9}\0#,]?:){2}([01]:){0,3}[a/\0,]{0,2}\n){0,4}",
        uid in 0..3_u32,
    ) {
        let file = text.as_bytes();
        let (identity, home) = resolve(file, file, &uid.to_string()).unwrap();
        prop_assert_eq!(identity.uid, uid);
        prop_assert!(!home.is_empty() && !home.contains(&0));
    }
}
