//! Everything a process inherits, as text that can be compared.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::{env, fs, io, process};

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
        let mut facts: Vec<_> = (0..DESCRIPTORS_PROBED)
            .filter_map(|fd| Some(format!("fd {fd} {:o}", sys::status_flags(fd)?)))
            .collect();
        facts.extend(env::args_os().map(|argument| format!("arg {}", escape(&argument))));
        facts.extend(
            env::vars_os().map(|(key, value)| format!("env {}={}", escape(&key), escape(&value))),
        );
        facts.push(format!("cwd {}", escape(env::current_dir()?.as_os_str())));
        facts.push(format!(
            "leads-group {}",
            sys::process_group() == process::id()
        ));

        let status = fs::read_to_string("/proc/self/status")?;
        let wanted = status
            .lines()
            .filter(|line| STATUS_FIELDS.iter().any(|field| line.starts_with(field)));
        let limits = fs::read_to_string("/proc/self/limits")?;
        facts.extend(
            wanted
                .chain(limits.lines())
                .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")),
        );

        record.log(facts.join("\n"))?;
        record.mark_ready()?;
        Ok(0)
    }
}

fn escape(text: &OsStr) -> String {
    text.as_bytes().escape_ascii().to_string()
}
