use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use boundary_sys::signal::Signal;

use super::children::ChildLookup;
use super::proc::ProcessHandle;
use super::walk::Tree;

/// Starts a script and waits for its first line. Its input stays open until it is waited for.
fn start_shell(script: &str) -> Child {
    let mut shell = Command::new("sh")
        .args(["-c", script])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(shell.stdout.take().unwrap());
    output.read_line(&mut String::new()).unwrap();
    shell
}

#[test]
fn both_lookups_find_parents_before_their_children() {
    let mut shell = start_shell("( (echo ready; read line); true); true");
    let root = shell.id() as i32;
    for lookup in [ChildLookup::cheapest, ChildLookup::scan] {
        let mut found = Vec::new();
        Tree::below(Some(root)).walk_with_zombies(lookup, |handle| {
            found.push(handle.process.clone());
        });
        assert_eq!(found.len(), 2, "{found:?}");
        assert_eq!(found[0].parent, root);
        assert_eq!(found[1].parent, found[0].pid);
    }
    shell.wait().unwrap();
}

#[test]
fn a_name_of_any_bytes_hides_nothing_about_a_process() {
    let mut shell = start_shell(r"printf '\377) Z 1 (:\n' >/proc/self/comm; echo ready; read line");
    let handle = ProcessHandle::open(shell.id() as i32).unwrap();
    assert_eq!(handle.process.name, "\u{fffd}) Z 1 (:\n");
    assert_eq!(handle.process.parent, std::process::id() as i32);
    assert!(handle.process.is_alive());

    // A status that failed to parse would count as no sleep at all.
    let deadline = Instant::now() + Duration::from_secs(30);
    while handle.sleep_count().unwrap_or(0) == 0 {
        assert!(Instant::now() < deadline, "its sleep was never counted");
        std::thread::yield_now();
    }

    handle.signal(Signal::KILL);
    assert_eq!(shell.wait().unwrap().signal(), Some(9));
}

#[test]
fn a_process_with_another_start_time_is_not_reopened() {
    let own = ProcessHandle::open(std::process::id() as i32).unwrap();
    let mut process = own.process;
    assert!(process.reopen().is_some());
    process.started += 1;
    assert!(process.reopen().is_none());
}

#[test]
fn a_thread_of_an_excluded_child_is_not_taken_for_a_new_child() {
    // This process plays the child, and its parent the root.
    let own = ProcessHandle::open(std::process::id() as i32).unwrap();
    let (root, child) = (own.process.parent, own.process.pid);
    let tree = Tree::below(Some(root)).excluding_proc_pids(&[child]);
    let visit_from_new_thread = move || {
        let thread = rustix::thread::gettid().as_raw_nonzero().get();
        tree.visit_newest_children(|handle| assert_ne!(handle.process.pid, thread));
    };
    std::thread::spawn(visit_from_new_thread).join().unwrap();
}
