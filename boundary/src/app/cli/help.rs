//! Holds the text that `--help` shows after the options. The shared parts are macros, because
//! `concat!` takes only literals.

pub(super) const TOP: &str = "\
Examples:
  boundary -- make test                      the same as `boundary run`: nothing outlives the command
  boundary run --timeout 10m -- cargo test   TERM at the deadline, KILL 5 s later, exit 124
  boundary hold --name dev --detach          a live boundary, for `boundary exec --name dev -- ...`
  boundary as timeout -k 5 60 make           or tini, docker-init, dumb-init: that tool's flags and statuses
  boundary run --help                        every option";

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
  boundary image import rootfs.tar.gz        or an OCI archive, or the folder of an OCI layout
  boundary run --image task -- make test     nothing is ever pulled";
