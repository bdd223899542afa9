//! Reads the commonest command lines without clap.
//!
//! clap must describe every option of a subcommand before it reads one. That alone takes `run` past
//! its budget of 1.25x the time of `unshare` (see `docs/reference/performance.md`).
//!
//! This is no second grammar. Whatever it is not sure of, every mistake included, it leaves to
//! clap, and the tests below hold it to clap's reading of the rest.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use clap::ValueEnum;

use super::exec::Exec;
use super::options::{self, EvidenceOptions, GRACE_VARIABLE, OutputOptions, StopOptions};
use super::run::Run;
use crate::spec::values;
use crate::state::names;

pub(super) fn read_run(words: &[OsString]) -> Option<Box<Run>> {
    let mut run = Box::<Run>::default();
    let Run {
        command,
        stop,
        output,
        evidence,
        boundary_options,
        ..
    } = &mut *run;
    *command = scan(words, |flag, value| {
        match flag {
            "--containment" => {
                boundary_options.containment = ValueEnum::from_str(value?, false).ok()?
            }
            "--sandbox" if value.is_none() => boundary_options.sandbox.sandbox = Some(None),
            _ => set_shared(stop, output, evidence, flag, value)?,
        }
        Some(())
    })?;
    Some(run)
}

pub(super) fn read_exec(words: &[OsString]) -> Option<Box<Exec>> {
    let mut exec = Box::<Exec>::default();
    let Exec {
        command,
        stop,
        output,
        evidence,
        location,
        ..
    } = &mut *exec;
    *command = scan(words, |flag, value| {
        match flag {
            "--state" if location.name.is_none() => location.state = Some(path(value?)?),
            "--name" if location.state.is_none() => {
                location.name = Some(names::parse_name(value?).ok()?)
            }
            _ => set_shared(stop, output, evidence, flag, value)?,
        }
        Some(())
    })?;
    Some(exec)
}

/// Hands each option to `set`, which returns `None` to give up. Returns the command.
fn scan(
    mut words: &[OsString],
    mut set: impl FnMut(&str, Option<&str>) -> Option<()>,
) -> Option<Vec<OsString>> {
    if let Some(grace) = std::env::var_os(GRACE_VARIABLE) {
        set("--grace", Some(grace.to_str()?))?;
    }
    loop {
        words = match words {
            [dashes, command @ ..] if dashes == "--" => {
                return (!command.is_empty()).then(|| command.to_vec());
            }
            [first, ..] if !is_flag(first) => return Some(words.to_vec()),
            [flag, rest @ ..] if flag == "--quiet" || flag == "--sandbox" => {
                set(flag.to_str()?, None)?;
                rest
            }
            [word, rest @ ..] if word.as_encoded_bytes().contains(&b'=') => {
                let (flag, value) = word.to_str()?.split_once('=')?;
                set(flag, Some(value))?;
                rest
            }
            [flag, value, rest @ ..] if flag != "--stop-with-parent" && !is_flag(value) => {
                set(flag.to_str()?, Some(value.to_str()?))?;
                rest
            }
            _ => return None,
        };
    }
}

fn set_shared(
    stop: &mut StopOptions,
    output: &mut OutputOptions,
    evidence: &mut EvidenceOptions,
    flag: &str,
    value: Option<&str>,
) -> Option<()> {
    match (flag, value) {
        ("--timeout", Some(text)) => stop.timeout = Some(values::limit(text).ok()?),
        ("--grace", Some(text)) => stop.grace = values::duration(text).ok()?,
        ("--stop-file", Some(text)) => stop.stop_file = Some(path(text)?),
        ("--stop-with-parent", Some(pid)) => {
            stop.stop_with_parent = Some(Some(pid.parse().ok().filter(|&pid| pid > 0)?));
        }
        ("--idle-timeout", Some(text)) => output.idle_timeout = Some(values::limit(text).ok()?),
        ("--max-output", Some(text)) => output.max_output = Some(options::output_cap(text).ok()?),
        ("--report", Some(text)) => evidence.report = Some(path(text)?),
        ("--events", Some(text)) => evidence.events = Some(path(text)?),
        ("--quiet", None) => evidence.quiet = true,
        _ => return None,
    }
    Some(())
}

fn is_flag(word: &OsStr) -> bool {
    word.as_encoded_bytes().starts_with(b"-")
}

fn path(text: &str) -> Option<PathBuf> {
    (!text.is_empty()).then(|| text.into())
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;
    use proptest::test_runner::RngSeed;

    use crate::app::cli::assert_read_alike;

    const FLAGS: &str = "--timeout --grace --stop-file --stop-with-parent --idle-timeout --max-output --containment \
        --report --events --quiet --state --name --sandbox --tty --";
    const VALUES: &[&str] = &[
        "1", "+7", "0", "-1", "2m", "none", "init", "", "-", "--", "a=b", "=1", "help", "--help",
    ];

    #[test]
    fn common_lines_take_it() {
        for line in [
            "run true",
            "run --timeout 60s -- make --grace",
            "run --quiet --timeout=1s --stop-with-parent=7 --report r --stop-file s -- sh -c -- true",
            "run --sandbox --timeout 10m make",
            "exec --name dev --idle-timeout 1m --max-output 1M make",
        ] {
            assert!(assert_read_alike(line.split(' ')), "{line}");
        }
    }

    #[test]
    fn every_pair_of_options_is_read_alike() {
        for (first, second) in FLAGS
            .split(' ')
            .flat_map(|first| FLAGS.split(' ').map(move |second| (first, second)))
        {
            for subcommand in ["run", "exec"] {
                assert_read_alike([subcommand, first, "1", second, "2", "true"]);
            }
        }
    }

    fn option() -> impl Strategy<Value = Vec<String>> {
        (
            select(Vec::from_iter(FLAGS.split(' '))),
            select(VALUES),
            0..4,
        )
            .prop_map(|(flag, value, form)| match form {
                0 => vec![flag.into()],
                1 => vec![value.into()],
                2 => vec![flag.into(), value.into()],
                _ => vec![format!("{flag}={value}")],
            })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 5000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Default::default()
        })]

        #[test]
        fn what_it_reads_clap_reads_alike(subcommand in "run|exec", options in vec(option(), 0..5)) {
            assert_read_alike([subcommand].into_iter().chain(options.concat()));
        }
    }
}
