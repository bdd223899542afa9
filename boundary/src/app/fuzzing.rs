//! Asserts what must hold of each parser for any input, beyond not panicking. The targets in
//! `tests/fuzz/` call these.

use std::ffi::{CString, OsStr};
use std::fmt::Debug;
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use boundary_supervisor::message::{Notice, Order};
use boundary_supervisor::policy::MAX_DURATION;
use boundary_sys::signal::Signal;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::app::cli::assert_read_alike;
use crate::app::drop_in::DropIn;
use crate::spec::sandbox_policy::SandboxPolicy;
use crate::spec::values;
use crate::state::protocol::{Payload, Request};

pub fn durations(text: &str) {
    if let Ok(limit) = values::limit(text) {
        assert_ne!(limit.0, Some(Duration::ZERO));
    }
    let Ok(duration) = values::duration(text) else {
        return;
    };
    assert!(duration <= MAX_DURATION);
    let written = format!("{}.{:09}s", duration.as_secs(), duration.subsec_nanos());
    assert_eq!(values::duration(&written), Ok(duration));
    if let Ok(seconds) = text.parse::<f64>() {
        assert!((duration.as_secs_f64() - seconds).abs() < 1e-5);
    }
}

pub fn sizes(text: &str) {
    let Ok(bytes) = values::size(text) else {
        return;
    };
    assert!((1..=1 << 50).contains(&bytes));
    assert_eq!(values::size(&bytes.to_string()), Ok(bytes));
    assert_eq!(values::size(&text.to_ascii_uppercase()), Ok(bytes));
}

pub fn signals(text: &str) {
    let Ok(signal) = text.parse::<Signal>() else {
        return;
    };
    assert!(Signal::all().any(|known| known == signal));
    assert_eq!(signal.to_string().parse(), Ok(signal));
    assert_eq!(signal.number().to_string().parse(), Ok(signal));
}

/// Reads the input as words that end at NUL or a line feed. As in a shell, leading words with `=`
/// are the environment.
pub fn drop_in(bytes: &[u8]) {
    let mut words = bytes.split(|byte| b"\0\n".contains(byte)).peekable();
    let mut environment = Vec::new();
    while let Some(entry) = words.next_if(|word| word.contains(&b'=')) {
        environment.extend(CString::new(entry));
    }
    let mut arguments = words
        .map(|word| OsStr::from_bytes(word).to_owned())
        .collect();
    let Ok(Some(tool)) = DropIn::detect(&mut arguments) else {
        return;
    };
    match tool.dry_run(&arguments, &environment) {
        Ok((command, policy)) => {
            // The command is a subsequence of the arguments. It is not always their tail, because
            // tini also takes flags from among the command's words.
            let mut given = arguments.iter();
            assert!(!command.is_empty() && command.iter().all(|word| given.any(|it| it == word)));
            assert!(policy.is_valid());
        }
        Err(refusal) => assert_ne!(refusal.to_string(), ""),
    }
}

/// Words end at NUL or a line feed.
pub fn shortcut(bytes: &[u8]) {
    assert_read_alike(
        bytes
            .split(|byte| b"\0\n".contains(byte))
            .map(OsStr::from_bytes),
    );
}

pub fn policy(text: &str) {
    match SandboxPolicy::parse(text) {
        Ok(policy) => assert!(policy.version.is_none_or(|version| version == 1)),
        Err(message) => assert_ne!(message, ""),
    }
}

pub fn wire(packet: &[u8]) {
    if let Ok(request) = Request::decode(packet) {
        assert!(Request::decode(&request.encode()).is_ok());
    }
    assert_round_trips::<Payload>(packet);
    assert_round_trips::<Order>(packet);
    assert_round_trips::<Notice>(packet);
}

/// A message that makes no sense closes a channel, so what one layer accepts the next must accept
/// too.
fn assert_round_trips<T: Serialize + DeserializeOwned + Debug>(packet: &[u8]) {
    if let Ok(message) = serde_json::from_slice::<T>(packet) {
        let again =
            serde_json::to_vec(&message).and_then(|packet| serde_json::from_slice::<T>(&packet));
        assert!(again.is_ok(), "{message:?}: {again:?}");
    }
}
