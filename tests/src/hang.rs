//! Runs a script that hangs, and checks what `boundary` says about it.
//!
//! An expected diagnosis is a pattern, in which `*` stands for any text. It leaves out the PIDs.

use std::fs::File;

use serde_json::Value;

use crate::{Exited, Launch, Setting, TestContext, User, await_that, one_containment};

/// These options stop a command at its first prompt, and leave ample time to examine it.
pub const STOP_AT_PROMPT: &str = "--input-timeout 10ms --diagnosis-time 1s";

/// Selects a single setting, for a test of what does not depend on the setting.
pub fn one_setting(setting: Setting) -> bool {
    one_containment(setting) && setting.user == User::Ordinary
}

/// A standard input on which nothing arrives, and which ends only when this is dropped.
pub struct SilentInput {
    _writer: File,
}

impl SilentInput {
    /// Makes the FIFO `input` in the working folder.
    pub fn new(ctx: &TestContext) -> Self {
        let _reader = ctx.fifo("input");
        let writer = File::options().write(true).open(ctx.path("input"));
        Self {
            _writer: writer.expect("open the FIFO"),
        }
    }

    /// Makes this the command's standard input.
    pub fn attach<'ctx>(&self, launch: Launch<'ctx>) -> Launch<'ctx> {
        launch.redirect("<input").env("TERM", "xterm")
    }
}

/// Returns whether a diagnosis fits the pattern.
pub fn fits(diagnosis: Option<&str>, pattern: &str) -> bool {
    let mut pieces = diagnosis.unwrap_or_default().split(" (pid ");
    let mut text = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        text += piece.split_once(')').map_or(piece, |(_pid, rest)| rest);
    }
    match pattern.split_once('*') {
        Some((start, end)) => text.starts_with(start) && text[start.len()..].ends_with(end),
        None => text == pattern,
    }
}

/// Checks the diagnosis in the default report.
#[track_caller]
pub fn assert_diagnosis(ctx: &TestContext, pattern: &str) {
    let diagnosis = ctx.report().diagnosis;
    assert!(
        fits(diagnosis.as_deref(), pattern),
        "{diagnosis:?} is not {pattern:?}"
    );
}

/// Checks that `--input-timeout` stops the script, with this diagnosis.
#[track_caller]
pub fn assert_prompts(ctx: &TestContext, options: &str, script: &str, pattern: &str) {
    let input = SilentInput::new(ctx);
    let launch = ctx.run_sh(&format!("{STOP_AT_PROMPT} {options}"), script);
    assert_eq!(input.attach(launch).finish().ending, Exited(124));
    assert_eq!(ctx.report().cause, "input_timeout");
    assert_diagnosis(ctx, pattern);
    std::fs::remove_file(ctx.path("input")).expect("remove the FIFO");
}

/// Checks that `status` comes to give this diagnosis and this kind of wait, and that
/// `--input-timeout` leaves the script alone.
#[track_caller]
pub fn assert_waits(ctx: &TestContext, script: &str, waits_for: &str, pattern: &str) {
    // A bystander reads the input, so that only the script's own wait keeps the timeout off. A
    // deadlock would not, since nothing but input can then move the tree.
    let bystander = match waits_for {
        "thread" => "",
        _ => "(cat <&9 &) 9<&0;",
    };
    let input = SilentInput::new(ctx);
    let options = format!("{STOP_AT_PROMPT} --state state --heartbeat 60ms");
    let launch = ctx.run_sh(&options, &format!("{bystander} {script}"));
    let mut run = input.attach(launch).start();
    await_diagnosis(ctx, waits_for, pattern);
    run.await_more_stderr_lines(2);
    run.stop();
    assert_eq!(ctx.report().cause, "signal", "{script}");
    std::fs::remove_file(ctx.path("input")).expect("remove the FIFO");
    ctx.remove_state();
}

/// Waits until `status` gives this diagnosis for the first command, and a process has this wait.
#[track_caller]
pub fn await_diagnosis(ctx: &TestContext, waits_for: &str, pattern: &str) {
    let mut previous = Value::Null;
    await_that(pattern, || {
        let command = &ctx.status()["commands"][0];
        if command["diagnosis"] != previous {
            previous = command["diagnosis"].clone();
            eprintln!("diagnosis: {previous}");
        }
        let mut processes = command["processes"].as_array().into_iter().flatten();
        fits(previous.as_str(), pattern) && processes.any(|it| it["waits_for"] == waits_for)
    });
}
