//! Holds the parts of `--help` that no option declares. The shared parts are macros, because
//! `concat!` takes only literals.

use clap::{Arg, Command};

pub(super) const TOP: &str = "\
Examples:
  boundary -- make test                 short for `boundary run -- make test`
  boundary run --timeout 10m -- make    TERM at the deadline, KILL 5 s later
  boundary run --sandbox -- make        it can change only this folder
  boundary hold --name dev --detach     then: boundary exec --name dev -- make

`boundary COMMAND -h` shows a command's common options, and --help shows all.";

/// Describes `boundary as`, for the help, the manual pages and the completions. clap never parses
/// the rest of such a line, because each drop-in has a parser of its own.
pub(super) fn drop_in_subcommand() -> Command {
    Command::new("as")
        .about("Stand in for tini, docker-init, dumb-init or timeout")
        .defer(|command| {
            let name = Arg::new("NAME")
                .required(true)
                .help("tini, docker-init, dumb-init or timeout");
            let arguments = Arg::new("ARG")
                .num_args(0..)
                .help("That tool's flags, and the command to run");
            command.args([name, arguments]).after_help(AS)
        })
}

const AS: &str = "\
It takes that tool's flags and variables, and gives its exit statuses. A link to
boundary with the tool's name does the same.

Examples:
  boundary as timeout -k 5 60 make
  boundary as tini --help             lists that tool's flags";

macro_rules! values {
    () => {
        "\
A duration D is like 30, 1.5, 500ms, 2m or 1h30m. A signal SIG is like TERM, SIGTERM, 15 or RTMIN+3.
A SIZE is like 4096, 512M or 1.5GiB, in powers of 1024.

"
    };
}

macro_rules! statuses {
    () => {
        "\
Exit status:
  the command's own, or death by the signal that ended it
  124       a deadline began the stop
  125       boundary itself failed, or a process outlived KILL
  137       --memory was exceeded
  126, 127  the command could not be run, or was not found

"
    };
}

macro_rules! live_examples {
    () => {
        "\
Examples:
  boundary hold --name dev --detach
  boundary exec --name dev --detach -- python3 -u -m http.server    prints the job's id
  boundary exec --name dev --timeout 30s -- curl --retry 5 --retry-connrefused localhost:8000
  boundary status --name dev
  boundary stop --name dev"
    };
}

pub(super) const RUN: &str = concat!(
    values!(),
    statuses!(),
    "\
Examples:
  boundary run --timeout 10m -- cargo test
  boundary run --sandbox --memory 4G -- make
  boundary run --stop-file job.stop --report job.json -- ./job.sh     stop it with: touch job.stop
  boundary run --stop-order main-first --grace 25s -- gunicorn app:app
  boundary run -v --timeout 1s -- sh -c 'setsid sleep 60 & sleep 60'  watch a stop, step by step"
);
pub(super) const HOLD: &str = concat!(values!(), live_examples!());
pub(super) const EXEC: &str = concat!(values!(), statuses!(), live_examples!());
pub(super) const CP: &str = "\
:PATH is a path inside, DIR/. is a folder's content, and - is a tar archive on
stdin or stdout.

Example: boundary cp --name dev build.sh :/tmp/build.sh";
pub(super) const WORKSPACE: &str = "\
Examples:
  boundary run --workspace try -- ./agent    the folder itself is untouched
  boundary workspace diff try
  boundary workspace apply try src           only the changes in src
  boundary workspace snapshot try good
  boundary workspace fork try@good other";
pub(super) const IMAGE: &str = "\
Examples:
  docker save my-task | boundary image import - --name task
  boundary image import rootfs.tar.gz        or an OCI archive or layout
  boundary run --image task -- make test     nothing is ever pulled";
