//! Holds what `-h` shows where all the options would not fit a screen of 24 lines by 80 columns.
//!
//! These pages are written by hand, because clap's headings and defaults would leave room for few
//! options. A test checks their size, and that `--help` has each option that they name.

use std::ffi::OsString;

/// Returns the page to show in place of clap's, for a command line that asks for help.
pub(super) fn page_for(arguments: &[OsString]) -> Option<&'static str> {
    if arguments.iter().any(|word| word == "--help") {
        return None;
    }
    match arguments.get(1)?.to_str()? {
        "-h" => Some(TOP),
        "run" => Some(RUN),
        "hold" => Some(HOLD),
        "exec" => Some(EXEC),
        "net" => Some(NET),
        _ => None,
    }
}

const TOP: &str = "\
Run a command so that it stops completely, in bounded time, with evidence

Usage: boundary <COMMAND>

  run        Run one command; when this returns, all its processes are gone
  as         Stand in for tini, docker-init, dumb-init or timeout
  workspace  Review, apply, snapshot or fork what a run has changed
  image      Import, list or remove the images that --image runs
  doctor     Show what this machine allows

A live boundary stays open and runs many commands:
  hold, stop, wait        Start one, stop it, or wait for it to end
  exec                    Run a command in it
  list, status, logs      See what is running, and what has run
  attach, signal, resize  Control one of its jobs
  cp, net                 Copy files in or out, or change its network

Example: boundary run --timeout 10m -- make test

`boundary COMMAND -h` shows a command's common options, and --help shows all.
";

const RUN: &str = "\
Run one command; when this returns, every process that it started is gone

Usage: boundary run [OPTIONS] [--] <COMMAND>...

Common options (`boundary run --help` has all, with examples and exit statuses):
  --timeout D        Stop after this long, such as 30s or 10m, and exit 124
  --idle-timeout D   Stop after this long without output, and exit 124
  --grace D          The time from TERM to KILL [default: 5s]
  --stop-file PATH   Stop when this file exists
  --memory SIZE      Stop when it uses more memory, such as 2G, and exit 137
  --max-output SIZE  Keep only the head and the tail of longer output
  --report PATH      Write one JSON object that says how the run ended
  --explain          Say what a hung command waited for, and what was denied
  -v                 Show each step on stderr

  --sandbox          Allow writes only to this folder, and no network
  --read PATH        In the sandbox, show this too, read-only
  --write PATH       In the sandbox, make this writable too
  --allow-host HOST  In the sandbox, allow connections to this host
  --workspace NAME   Use a sandbox, and keep its writes aside for review
  --image NAME       Use a sandbox, with this OCI image as its root
";

const HOLD: &str = "\
Start a live boundary, which stays open and runs commands until it is stopped

Usage: boundary hold [OPTIONS]

Common options (`boundary hold --help` has all, with examples):
  --name NAME        Let `boundary exec` and others find it by this name
  --state DIR        Let them find it by this folder instead
  --detach           Go into the background, and return once it takes commands
  --timeout D        Stop after this long, such as 30s or 10m, and exit 124
  --exec-timeout D   The timeout of each command that names none
  --grace D          The time from TERM to KILL [default: 5s]
  --memory SIZE      Stop when its commands use more memory, such as 2G

  --sandbox          Allow writes only to this folder, and no network
  --read PATH        In the sandbox, show this too, read-only
  --write PATH       In the sandbox, make this writable too
  --allow-host HOST  In the sandbox, allow connections to this host
  --publish PORT     Make this port of the sandbox reachable on the host
  --workspace NAME   Use a sandbox, and keep its writes aside for review
  --image NAME       Use a sandbox, with this OCI image as its root
";

const EXEC: &str = "\
Run a command in a live boundary

Usage: boundary exec <--state DIR|--name NAME> [OPTIONS] [--] <COMMAND>...

Common options (`boundary exec --help` has all, with examples):
  --name NAME        The name that `boundary hold` was given
  --state DIR        Or its state folder
  --detach           Start it as a job, print the job's id and return
  --leftovers keep   Let its background processes live on as a job
  --timeout D        Stop after this long, such as 30s or 10m, and exit 124
  --idle-timeout D   Stop after this long without output, and exit 124
  --grace D          The time from TERM to KILL [default: 5s]
  --memory SIZE      Stop when it uses more memory, such as 2G, and exit 137
  --max-output SIZE  Keep only the head and the tail of longer output
  --tty              Give it a new pseudo-terminal
  --cwd DIR          Run in this directory
  --env NAME=VALUE   Set a variable
  --report PATH      Write one JSON object that says how the command ended
";

const NET: &str = "\
Show or change the filtered network of a live boundary

Usage: boundary net <--state DIR|--name NAME> [OPTIONS]

Options (`boundary net --help` has every form of their values):
  --name NAME              The name that `boundary hold` was given
  --state DIR              Or its state folder
  --json                   Print one JSON object

Changes (each may be repeated; all are made, or none):
  --allow-host HOST        Allow a name, *.suffix, *, an address or a range
  --revoke HOST            Take back an allowance, and close its connections
  --deny-host HOST         Deny this, whatever is allowed
  --undeny HOST            Take back a denial
  --publish PORT           Make a port of the sandbox reachable on the host
  --unpublish PORT         Close a published port
  --host-port PORT         Show a port of the host's loopback in the sandbox
  --revoke-host-port PORT  Close such a port
";
