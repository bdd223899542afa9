//! Gives the analysis snapshots that are made by hand.

use boundary_report::{Cause, WaitsFor};

use super::{findings, waits_only_for_input};
use crate::waits::snapshot::Direction::{Read, Write};
use crate::waits::snapshot::*;

const SUPERVISOR: i32 = 1;
const STDIN: Target = Target::Pipe(100);
const ASLEEP: Call = Call::Sleep(SleepLength::Other);
const JOINING: Call = Call::Futex {
    is_timed: false,
    is_private: true,
};

fn member(pid: i32, parent: i32, name: &str, threads: &[Call]) -> Member {
    let member = Member {
        pid,
        parent,
        name: name.into(),
        threads: threads.into(),
        has_all_descriptors: true,
        ..Member::default()
    };
    member.with(0, STDIN, Read)
}

impl Member {
    fn with(mut self, number: i32, target: Target, direction: Direction) -> Self {
        let descriptor = Descriptor {
            target,
            is_readable: direction == Read,
            is_writable: direction == Write,
        };
        self.descriptors.insert(number, descriptor);
        self
    }
}

fn shell() -> Member {
    member(2, SUPERVISOR, "sh", &[Call::Child(None)])
}

fn watching(watched: &[(i32, Direction)], timeout: Timeout) -> Call {
    Call::Watch {
        watched: watched.into(),
        timeout,
    }
}

fn reading(number: i32) -> Call {
    watching(&[(number, Read)], Timeout::Never)
}

fn tree(members: impl Into<Vec<Member>>) -> Snapshot {
    Snapshot {
        members: members.into(),
        is_complete: true,
        ..Snapshot::default()
    }
}

fn diagnosis(snapshot: &Snapshot) -> String {
    findings(snapshot, None).diagnosis.unwrap()
}

#[test]
fn the_diagnosis_follows_children_and_pipes_to_the_prompt() {
    let snapshot = tree([
        shell(),
        member(3, 2, "tee", &[reading(0)]).with(0, Target::Pipe(7), Read),
        member(4, 2, "git", &[reading(3)])
            .with(1, Target::Pipe(7), Write)
            .with(3, Target::Terminal("/dev/tty".into()), Read),
    ]);
    assert_eq!(
        diagnosis(&snapshot),
        "git (pid 4) is waiting for input from the terminal /dev/tty"
    );
    assert!(waits_only_for_input(&snapshot));
}

#[test]
fn a_reader_of_the_trees_own_pipe_does_not_wait_for_input() {
    let snapshot = tree([
        member(2, SUPERVISOR, "cat", &[reading(0)]).with(0, Target::Pipe(7), Read),
        member(3, SUPERVISOR, "sleep", &[ASLEEP]).with(1, Target::Pipe(7), Write),
    ]);
    assert_eq!(
        diagnosis(&snapshot),
        "cat (pid 2) is waiting for data from a pipe that is held open by sleep (pid 3)"
    );
    assert!(!waits_only_for_input(&snapshot));
}

#[test]
fn a_pipe_is_not_taken_for_input_while_some_of_the_tree_is_unseen() {
    let mut snapshot = tree([member(2, SUPERVISOR, "cat", &[reading(0)])]);
    assert_eq!(
        diagnosis(&snapshot),
        "cat (pid 2) is waiting for input from stdin"
    );
    snapshot.is_complete = false;
    assert_eq!(
        findings(&snapshot, None).processes[0].waits_for,
        WaitsFor::Pipe
    );
    assert!(!waits_only_for_input(&snapshot));
}

#[test]
fn a_process_that_nothing_waits_for_is_not_blamed() {
    let snapshot = tree([
        member(2, SUPERVISOR, "sh", &[Call::Child(Some(3))]),
        member(3, 2, "sleep", &[ASLEEP]),
        member(4, 2, "spinner", &[Call::Running]),
    ]);
    assert_eq!(diagnosis(&snapshot), "sleep (pid 3) is sleeping");
}

#[test]
fn two_processes_that_wait_for_each_other_end_the_search() {
    let writing = watching(&[(1, Write)], Timeout::Never);
    let snapshot = tree([
        shell().with(3, Target::Pipe(7), Read),
        member(3, 2, "yes", &[writing]).with(1, Target::Pipe(7), Write),
    ]);
    assert_eq!(
        diagnosis(&snapshot),
        "yes (pid 3) is waiting for room in a full pipe to sh (pid 2)"
    );
    assert!(!waits_only_for_input(&snapshot));
}

#[test]
fn a_server_that_also_watches_its_input_waits_for_clients() {
    let call = watching(&[(0, Read), (3, Read)], Timeout::Never);
    let server = member(2, SUPERVISOR, "node", &[call]).with(3, Target::Socket(9), Read);
    let mut snapshot = tree([server]);
    snapshot
        .sockets
        .insert(9, Socket::Listening("127.0.0.1:80".into()));
    assert_eq!(
        diagnosis(&snapshot),
        "node (pid 2) is waiting for clients on 127.0.0.1:80"
    );
    assert!(!waits_only_for_input(&snapshot));
}

#[test]
fn a_connection_is_not_taken_for_half_of_a_pair() {
    for (neighbour, is_pair) in [
        (Socket::Local(None), true),
        (Socket::Listening("127.0.0.1:80".into()), false),
    ] {
        let call = watching(&[(0, Read), (3, Read)], Timeout::Never);
        let mut snapshot = tree([member(2, SUPERVISOR, "tool", &[call])
            .with(3, Target::Socket(8), Write)
            .with(4, Target::Socket(9), Write)]);
        snapshot.sockets = [(8, Socket::Local(None)), (9, neighbour)].into();
        assert_eq!(waits_only_for_input(&snapshot), is_pair);
    }
}

#[test]
fn only_threads_that_can_go_on_by_themselves_keep_a_prompt_alive() {
    let timed = Call::Futex {
        is_timed: true,
        is_private: true,
    };
    for (threads, is_only_input) in [
        (vec![JOINING, reading(0)], true),
        (vec![reading(0), timed.clone()], false),
        (vec![watching(&[(0, Read)], Timeout::OfTheCall)], true),
        (vec![watching(&[(0, Read)], Timeout::OfATimer)], false),
        (vec![timed, reading(0)], false),
        (vec![reading(0), ASLEEP], false),
        (vec![reading(0), Call::Running], false),
        (vec![reading(0), Call::Unknown], false),
        (vec![JOINING, JOINING], false),
    ] {
        let snapshot = tree([member(2, SUPERVISOR, "tool", &threads)]);
        assert_eq!(
            waits_only_for_input(&snapshot),
            is_only_input,
            "{threads:?}"
        );
    }
}

#[test]
fn a_prompt_on_a_terminal_of_the_trees_own_is_no_input_of_the_tree() {
    let snapshot = tree([
        member(2, SUPERVISOR, "expect", &[reading(3)]).with(3, Target::TerminalMaster, Read),
        member(3, 2, "ssh", &[reading(0)]).with(0, Target::Terminal("/dev/pts/1".into()), Read),
    ]);
    assert!(!waits_only_for_input(&snapshot));
}

#[test]
fn a_limit_on_memory_names_the_largest_process_in_harmless_text() {
    let mut large = member(3, 2, "a\x1b[2J", &[ASLEEP]);
    large.resident_bytes = 300 << 20;
    let found = findings(&tree([shell(), large]), Some(Cause::MemoryLimit));
    assert_eq!(
        found.diagnosis.unwrap(),
        "a\\u{1b}[2J (pid 3) is the largest process, with 300 MiB"
    );
}
