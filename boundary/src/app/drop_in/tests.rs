//! Checks what must hold for any command line. The `drop_in` suite compares the meaning of each
//! flag with the real tool.

use std::ffi::CString;

use std::os::unix::ffi::OsStringExt;

use boundary_supervisor::policy::MAX_DURATION;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const FLAGS: &str =
    "-- - -s -g -e -p -w -v -vv -l -h -c -r -k -f --signal --kill-after=1 --rewrite --fore --ver";
const VALUES: &str =
    "0 1 143 256 -1 1.5m 1e999 nan 0x1p9999 15:3 15:0 9:19 SIGTERM KILL RTMIN+3 true";
const VARIABLES: &str =
    "TINI_VERBOSITY TINI_KILL_PROCESS_GROUP POSIXLY_CORRECT DUMB_INIT_SETSID DUMB_INIT_DEBUG";

fn one_of(words: &'static str) -> impl Strategy<Value = &'static str> {
    select(words.split(' ').collect::<Vec<_>>())
}

fn word() -> impl Strategy<Value = OsString> {
    prop_oneof![
        3 => one_of(FLAGS).prop_map(OsString::from),
        5 => one_of(VALUES).prop_map(OsString::from),
        1 => "-{0,2}[0-9a-fxpsmhk.:=+\u{e9}]{0,8}".prop_map(OsString::from),
        1 => vec(1..=u8::MAX, 0..4).prop_map(OsString::from_vec),
    ]
}

fn environment_entry() -> impl Strategy<Value = CString> {
    let join = |(name, value): (&str, OsString)| [name.as_bytes(), &value.into_vec()].join(&b'=');
    (one_of(VARIABLES), word()).prop_map(move |parts| CString::new(join(parts)).unwrap())
}

/// Returns the policy that a command line gives, or `None` if it is refused with a message.
fn policy<T: Tool>(words: &[OsString], environment: &[CString]) -> Option<StopPolicy> {
    match T::parse(&[&[T::NAME.into()], words].concat(), environment) {
        Ok(tool) => {
            assert!(!tool.command().is_empty());
            Some(tool.translate(Containment::Subreaper).policy)
        }
        Err(refusal) => {
            assert!(!refusal.to_string().is_empty());
            None
        }
    }
}

fn command_after<T: Tool>(flags: &[&str], command: &[OsString]) -> Vec<OsString> {
    let arguments: Vec<_> = [T::NAME]
        .iter()
        .chain(flags)
        .map(OsString::from)
        .chain(command.iter().cloned())
        .collect();
    T::parse(&arguments, &[]).unwrap().command().to_vec()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn an_init_never_has_a_deadline_or_a_grace(
        words in vec(word(), 0..5),
        environment in vec(environment_entry(), 0..3),
    ) {
        let policies = [
            policy::<Tini>(&words, &environment),
            policy::<DumbInit>(&words, &environment),
        ];
        for policy in policies.into_iter().flatten() {
            prop_assert_eq!((policy.timeout, policy.grace), (None, None));
        }
    }

    #[test]
    fn timeout_makes_only_sound_policies(words in vec(word(), 0..6)) {
        prop_assert!(policy::<Timeout>(&words, &[]).is_none_or(|policy| policy.is_valid()));
    }

    #[test]
    fn no_interval_is_zero_or_too_long(
        text in "[ +-]?(0x)?[0-9a-f.]{0,20}([ep][+-]?[0-9]{1,11})?[smhd\u{e9}]?",
    ) {
        let limit = interval::parse(&text).unwrap_or_default().0;
        prop_assert!(limit.is_none_or(|limit| !limit.is_zero() && limit <= MAX_DURATION));
    }

    #[test]
    fn the_commands_own_arguments_are_untouched(arguments in vec(word(), 0..5)) {
        let command = [vec!["program".into()], arguments].concat();
        prop_assert_eq!(&command_after::<Tini>(&["-g", "--"], &command), &command);
        prop_assert_eq!(&command_after::<DumbInit>(&["-c"], &command), &command);
        prop_assert_eq!(&command_after::<Timeout>(&["-v", "5"], &command), &command);
    }
}
