//! Logs everything that a process inherits, as text that a test can compare.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::{env, fs, io};

use nix::unistd::{getpgrp, getpid};

use crate::record::Record;
use crate::sys;

const DESCRIPTORS_PROBED: i32 = 1024;
const STATUS_FIELDS: [&str; 11] = [
    "Umask",
    "Uid",
    "Gid",
    "SigPnd",
    "ShdPnd",
    "SigBlk",
    "SigIgn",
    "CapPrm",
    "CapEff",
    "CapAmb",
    "NoNewPrivs",
];

/// Log the inherited state, one fact a line, and exit
#[derive(clap::Args)]
pub struct State {
    /// Arguments that are only there to be logged
    #[arg(last = true)]
    _arguments: Vec<OsString>,
}

impl State {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        // Descriptors come first: opening anything could take the number of one that was closed.
        let mut facts = Vec::new();
        for fd in 0..DESCRIPTORS_PROBED {
            if let Some(flags) = sys::status_flags(fd) {
                facts.push(format!("fd {fd} {flags:o}"));
            }
        }
        for argument in env::args_os() {
            facts.push(format!("arg {}", escape(&argument)));
        }
        for (key, value) in env::vars_os() {
            facts.push(format!("env {}={}", escape(&key), escape(&value)));
        }
        facts.push(format!("cwd {}", escape(env::current_dir()?.as_os_str())));
        // The group is zero when its leader is outside this PID namespace. Unlike rustix, nix can
        // represent that.
        facts.push(format!("leads-group {}", getpgrp() == getpid()));

        // The files are logged as text, so that a test's failure shows what the kernel showed.
        for line in fs::read_to_string("/proc/self/status")?.lines() {
            if STATUS_FIELDS.iter().any(|field| line.starts_with(field)) {
                facts.push(collapse_spaces(line));
            }
        }
        for line in fs::read_to_string("/proc/self/limits")?.lines() {
            facts.push(collapse_spaces(line));
        }

        record.log(facts.join("\n"))?;
        record.mark_ready()?;
        Ok(0)
    }
}

fn collapse_spaces(line: &str) -> String {
    line.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn escape(text: &OsStr) -> String {
    text.as_bytes().escape_ascii().to_string()
}
