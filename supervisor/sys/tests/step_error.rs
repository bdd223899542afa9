//! Checks that a `StepError` keeps its cause, in this process and across the control protocol.

use std::error::Error;
use std::io;

use boundary_sys::error::{Step, StepError};
use rustix::io::Errno;
use serde_json::json;

#[test]
fn an_errno_is_the_source() {
    let error = Err::<(), _>(Errno::NOENT).step("open it").unwrap_err();
    assert_eq!(
        error.to_string(),
        "cannot open it: No such file or directory"
    );
    assert_eq!(
        error.source().unwrap().to_string(),
        "No such file or directory"
    );
    assert!(error.is(Errno::NOENT));
}

#[test]
fn a_failure_without_an_errno_keeps_its_text() {
    let failed = Err::<(), _>(io::Error::other("line 3 is cut short"));
    let error = failed.step("read it").unwrap_err();
    assert_eq!(error.to_string(), "cannot read it: line 3 is cut short");
    assert_eq!(error.source().unwrap().to_string(), "line 3 is cut short");
    assert!(!error.is(Errno::INVAL));
}

#[test]
fn an_errno_is_sent_and_read_as_in_protocol_1() {
    let error = StepError::new("open it", Errno::NOENT);
    let released = json!({"step": "open it", "errno": 2});
    assert_eq!(serde_json::to_value(&error).unwrap(), released);
    assert_eq!(
        serde_json::from_value::<StepError>(released).unwrap(),
        error
    );
}

#[test]
fn a_reason_is_sent_beside_the_errno_that_protocol_1_requires() {
    let error = StepError::because("read it", "too long");
    let sent = json!({"step": "read it", "errno": 22, "reason": "too long"});
    assert_eq!(serde_json::to_value(&error).unwrap(), sent);
    assert_eq!(serde_json::from_value::<StepError>(sent).unwrap(), error);
}

#[test]
fn an_impossible_errno_from_a_peer_can_be_shown() {
    let error: StepError = serde_json::from_value(json!({"step": "go", "errno": -7})).unwrap();
    assert_eq!(error.to_string(), "cannot go: Unknown error -7");
}
