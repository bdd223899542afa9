//! Checks `--hide-matching`.

use boundary_tests::*;

use crate::fake_host::*;

#[test]
fn a_glob_hides_what_it_matches_and_may_match_nothing() {
    with_fake_host(|host| {
        host.create_files(".env .env.local a/.env a/b/key.pem @/home/.cargo/notes");
        host.symlink("a/loop", "..");
        host.symlink("a/null.pem", "/dev/null");
        let all = "read:.env read:.env.local read:a/.env read:a/b/key.pem read:@/home/.cargo/notes";
        for (glob, expected) in [
            ("missing/*", "11111"),
            (".env", "01111"),
            ("*env*", "00111"),
            ("**/.env", "01011"),
            ("**/*.pe[lm]", "11101"),
            ("~/.cargo/n?tes", "11110"),
            ("@/home/.c*/notes", "11110"),
        ] {
            let found = host.assert_allowed(&format!("--hide-matching {glob}"), all);
            let shown: String = found
                .iter()
                .map(|text| if text == "host" { '1' } else { '0' })
                .collect();
            assert_eq!(shown, expected, "{glob}");
        }
        host.assert_allowed("--hide-matching a/*.pem", "write:/dev/null");
    });
}

#[test]
fn a_policys_glob_starts_from_its_folder_whatever_that_is_called() {
    with_fake_host(|host| {
        host.create_files("[a]/one.key [b/one.key one.key");
        for folder in ["[a]", "[b"] {
            host.write(&format!("{folder}/policy"), "hide-matching = ['*.key']");
            let actions = format!("read:{folder}/one.key read:one.key");
            let found = host.assert_allowed(&format!("--policy {folder}/policy"), &actions);
            assert_eq!(found, ["", "host"]);
        }
    });
}

#[test]
fn mistakes_are_refused_with_their_cure() {
    with_fake_host(|host| {
        host.assert_start_refused("--sandbox --hide .env", "use --hide-matching");
        host.assert_start_refused(
            "--sandbox --hide-matching *.{pem,key}",
            "one pattern for each",
        );
        host.assert_start_refused("--sandbox --hide-matching a[", "not a valid pattern");
    });
}

#[test]
fn closing_a_folder_does_not_keep_its_matches_from_being_hidden() {
    with_fake_host_as(User::Ordinary, |host| {
        host.create_files("closed/.env");
        host.sh("--sandbox", "chmod 0 closed").succeeds();
        let script = "chmod 700 closed; cat closed/.env";
        let outcome = host
            .sh("--sandbox --hide-matching **/.env", script)
            .finish_client();
        assert_eq!(outcome.stdout, "");
        assert_eq!(host.sh("", script).succeeds(), "host");
    });
}
