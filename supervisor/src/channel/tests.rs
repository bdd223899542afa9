//! Checks that messages arrive, whatever their size and number.

use boundary_report::{Cause, Leftover, Report};
use boundary_sys::signal::Signal;
use rustix::net::{SendFlags, sockopt};

use super::*;
use crate::message::Recipient;

fn failed_report(name: &str) -> Report {
    let mut report = Report::blank(None, String::new());
    report.fail(126, format_args!("cannot run {name}: the cause"));
    report
}

fn finished(report: Report) -> Notice {
    Notice::Finished(report.into())
}

fn assert_keeps_status_and_cause(notice: Option<Notice>) {
    let Some(Notice::Finished(final_report)) = notice else {
        panic!("no report arrived: {notice:?}");
    };
    assert_eq!(final_report.report.exit_status, 126);
    let error = final_report.report.error.unwrap();
    assert!(error.starts_with("cannot run "), "{error}");
    assert!(error.ends_with(": the cause"), "{error}");
}

#[test]
fn a_report_of_any_size_fits_what_the_first_release_reads() {
    for character in ["x", "\u{1}", "\"", "é"] {
        for length in [0, 11_000, 65_000, 70_000, 300_000] {
            let (above, mut below) = pair().unwrap();
            below.send(finished(failed_report(&character.repeat(length))));
            let packet = packet::receive(&above.socket).unwrap();
            assert!(packet.len() <= 65_536);
            assert_keeps_status_and_cause(serde_json::from_slice(&packet).ok());
        }
    }
}

#[test]
fn a_message_that_fits_is_unchanged() {
    let (mut above, mut below) = pair().unwrap();
    let notice = finished(failed_report(&"x".repeat(60_000)));
    below.send(notice.clone());
    assert_eq!(above.receive(), Some(notice));
}

#[test]
fn a_long_step_is_shortened_and_keeps_its_errno() {
    let (mut above, mut below) = pair().unwrap();
    let error = StepError::new("x".repeat(128 * 1024), Errno::NAMETOOLONG);
    below.send(Notice::Unenforceable(error));
    let Some(Notice::Unenforceable(error)) = above.receive() else {
        panic!("the notice did not arrive");
    };
    assert!(error.is(Errno::NAMETOOLONG));
}

#[test]
fn a_report_with_a_long_list_fits_the_smallest_socket_buffer() {
    let (mut above, mut below) = pair().unwrap();
    sockopt::set_socket_send_buffer_size(&below, 1).unwrap();
    let mut report = failed_report(&"x".repeat(20_000));
    let leftover = Leftover {
        name: "\u{1}".repeat(15),
        ended_by: Signal::KILL,
    };
    report.leftovers = vec![leftover; 1000];
    below.send(finished(report));
    assert_keeps_status_and_cause(above.receive());
}

#[test]
fn an_oversized_packet_of_the_first_release_is_read_whole() {
    let (mut above, below) = pair().unwrap();
    let notice = finished(failed_report(&"x".repeat(2 * packet::SEND_LIMIT)));
    let packet = serde_json::to_vec(&notice).unwrap();
    net::send(&below, &packet, SendFlags::DONTWAIT).unwrap();
    assert_eq!(above.receive(), Some(notice));
}

#[test]
fn messages_that_find_the_socket_full_arrive_later() {
    let (mut above, mut below) = pair().unwrap();
    let notice = finished(failed_report(&"x".repeat(60_000)));
    for _ in 0..10 {
        below.send(notice.clone());
    }
    for _ in 0..10 {
        assert_keeps_status_and_cause(above.receive());
        assert_eq!(below.receive(), None);
    }
}

#[test]
fn a_flood_of_signals_loses_neither_them_nor_the_stop() {
    let (mut above, mut below) = pair().unwrap();
    for _ in 0..2000 {
        above.send(Order::Forward(Signal::USR1, Recipient::Main));
    }
    let stop = Order::Stop(Cause::Signal, Signal::TERM);
    above.send(stop);
    let mut received: Vec<_> = std::iter::from_fn(|| below.receive()).collect();
    assert_eq!(received.last(), Some(&stop));
    loop {
        // Receiving also sends more of the backlog.
        assert_eq!(above.receive(), None);
        let Some(order) = below.receive() else { break };
        received.push(order);
    }
    assert_eq!(received.len(), 2001);
}

#[test]
fn the_last_message_of_a_peer_that_left_ours_unread_arrives() {
    let (mut above, mut below) = pair().unwrap();
    above.send(Order::Kill(Cause::Signal));
    below.send(Notice::Killing);
    drop(below);
    assert_eq!(above.receive(), Some(Notice::Killing));
    assert_eq!(above.receive(), None);
    assert!(above.is_closed());
}
