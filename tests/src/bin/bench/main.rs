//! Runs the benchmark: `cargo run --release --bin bench [-- SECTION...]`
//!
//! Contenders take turns within one run, so that a change in the machine's speed affects them all
//! alike. Everything runs in the benchmark's own PID namespace, and ends with it.

mod explain;
mod footprint;
mod image;
mod network;
mod sandlock;
mod scale;
mod speed;
mod stats;
mod subject;
mod workspace;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use boundary_tests::release_boundary;

use self::subject::Bench;

/// This variable is set once the benchmark has its own PID and mount namespaces.
const INSIDE: &str = "BOUNDARY_BENCH_INSIDE";

type Section = (&'static str, fn(&Bench));

const SECTIONS: [Section; 15] = [
    ("start", speed::start),
    ("sandbox", speed::sandbox),
    ("exec", speed::exec),
    ("stop", speed::stop),
    ("relay", speed::relay),
    ("network", network::measure),
    ("footprint", footprint::measure),
    ("watchdog", footprint::watchdog),
    ("trees", scale::trees),
    ("crowd", scale::crowd),
    ("many", scale::many),
    ("workspace", workspace::measure),
    ("explain", explain::measure),
    ("image", image::measure),
    ("sandlock", sandlock::measure),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    let names = SECTIONS.map(|(name, _)| name);
    for name in &wanted {
        if !names.contains(&name.as_str()) {
            eprintln!("no section {name:?}; there are: {}", names.join(", "));
            return ExitCode::FAILURE;
        }
    }
    if !rustix::process::geteuid().is_root() {
        eprintln!("run the benchmark as root: some of the peers can make namespaces only then");
        return ExitCode::FAILURE;
    }
    if std::env::var_os(INSIDE).is_none() {
        let error = Command::new("unshare")
            .args(["-pf", "--mount-proc", "--kill-child"])
            .arg(std::env::current_exe().unwrap())
            .args(wanted)
            .env("BOUNDARY_BIN", release_boundary())
            .env(INSIDE, "1")
            .exec();
        panic!("cannot run unshare: {error}");
    }
    assert_eq!(std::process::id(), 1, "unset {INSIDE}");
    let bench = Bench::new(&release_boundary());
    for (name, section) in SECTIONS {
        if !wanted.is_empty() && !wanted.iter().any(|wanted| wanted == name) {
            continue;
        }
        println!("\n## {name}");
        section(&bench);
        // The peers leave orphans, and we are PID 1.
        while let Ok(Some(_)) = rustix::process::wait(rustix::process::WaitOptions::NOHANG) {}
    }
    ExitCode::SUCCESS
}
