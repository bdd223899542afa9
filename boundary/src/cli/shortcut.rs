//! Reads the commonest kind of command line without clap, which takes a seventh of a short run to describe its options.
//!
//! This is no second grammar. Whatever it is not sure of, every mistake included, it leaves to clap, and the test below
//! holds it to clap's reading of the rest.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::ValueEnum;

use super::options::{self, GRACE_VARIABLE};
use super::run::Run;
use super::values;

/// `words` are those after `run`.
pub fn read(mut words: &[OsString]) -> Option<Run> {
    let mut run = Run::default();
    if let Some(grace) = std::env::var_os(GRACE_VARIABLE) {
        set(&mut run, "--grace", grace.to_str()?)?;
    }
    let command = loop {
        words = match words {
            [dashes, command @ ..] if dashes == "--" => break command,
            [first, ..] if !is_flag(first) => break words,
            [flag, rest @ ..] if flag == "--quiet" => {
                run.recording.quiet = true;
                rest
            }
            [word, rest @ ..] if word.as_encoded_bytes().contains(&b'=') => {
                let (flag, value) = word.to_str()?.split_once('=')?;
                set(&mut run, flag, value).map(|()| rest)?
            }
            [flag, value, rest @ ..] if flag != "--stop-with-parent" && !is_flag(value) => {
                set(&mut run, flag.to_str()?, value.to_str()?).map(|()| rest)?
            }
            _ => return None,
        };
    };
    (!command.is_empty()).then(|| Run { command: command.to_vec(), ..run })
}

fn is_flag(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

fn set(run: &mut Run, flag: &str, value: &str) -> Option<()> {
    let Run { stopping, output, recording, enclosure, .. } = run;
    let path = || (!value.is_empty()).then(|| PathBuf::from(value));
    match flag {
        "--timeout" => stopping.timeout = Some(values::limit(value).ok()?),
        "--grace" => stopping.grace = values::duration(value).ok()?,
        "--stop-file" => stopping.stop_file = Some(path()?),
        "--stop-with-parent" => stopping.stop_with_parent = Some(Some(value.parse().ok().filter(|&pid| pid > 0)?)),
        "--idle-timeout" => output.idle_timeout = Some(values::limit(value).ok()?),
        "--max-output" => output.max_output = Some(options::output_cap(value).ok()?),
        "--containment" => enclosure.containment = ValueEnum::from_str(value, false).ok()?,
        "--report" => recording.report = Some(path()?),
        "--events" => recording.events = Some(path()?),
        _ => return None,
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::cli::Cli;

    const FLAGS: &[&str] = &[
        "--timeout",
        "--grace",
        "--stop-file",
        "--stop-with-parent",
        "--idle-timeout",
        "--max-output",
        "--containment",
        "--report",
        "--events",
        "--quiet",
        "--tty",
        "--",
    ];
    const VALUES: &[&str] = &["1", "+7", "0", "-1", "2m", "none", "init", "", "-", "--", "a=b", "=1", "help", "--help"];

    fn by_clap(words: &[OsString]) -> Option<Run> {
        match Cli::try_parse_from(["boundary".into(), "run".into()].iter().chain(words)) {
            Ok(Cli::Run(run)) => Some(*run),
            _ => None,
        }
    }

    #[test]
    fn common_lines_take_it() {
        let from_the_libraries = "--quiet --timeout=1s --stop-with-parent=7 --report r --stop-file s -- sh -c -- true";
        for line in ["true", "--timeout 60s -- make --grace", from_the_libraries] {
            let words: Vec<OsString> = line.split(' ').map(Into::into).collect();
            assert_eq!(Some(read(&words).expect(line)), by_clap(&words), "{line}");
        }
    }

    fn option() -> impl Strategy<Value = Vec<String>> {
        (select(FLAGS), select(VALUES), 0..4).prop_map(|(flag, value, form)| match form {
            0 => vec![flag.into()],
            1 => vec![value.into()],
            2 => vec![flag.into(), value.into()],
            _ => vec![format!("{flag}={value}")],
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn what_it_reads_clap_reads_alike(options in proptest::collection::vec(option(), 0..5)) {
            let words: Vec<OsString> = options.concat().into_iter().map(Into::into).collect();
            if let Some(run) = read(&words) {
                prop_assert_eq!(Some(run), by_clap(&words));
            }
        }
    }
}
