//! The benchmark: `cargo run --release --bin bench [-- SECTION...]`
//!
//! Contenders take turns within one run, so that a drift of the machine meets them all alike. Everything happens in a
//! PID namespace of the benchmark's own, and ends with it.

mod footprint;
mod scale;
mod speed;
mod stats;
mod subject;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use self::subject::Bench;

/// Set once the benchmark has its own PID and mount namespaces.
const INSIDE: &str = "BOUNDARY_BENCH_INSIDE";

type Section = (&'static str, fn(&Bench));

const SECTIONS: [Section; 9] = [
    ("start", speed::start),
    ("sandbox", speed::sandbox),
    ("exec", speed::exec),
    ("stop", speed::stop),
    ("relay", speed::relay),
    ("footprint", footprint::measure),
    ("trees", scale::trees),
    ("crowd", scale::crowd),
    ("many", scale::many),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    if let Some(unknown) = wanted
        .iter()
        .find(|name| SECTIONS.iter().all(|(section, _)| section != name))
    {
        eprintln!(
            "no section {unknown:?}; there are: {}",
            SECTIONS.map(|(name, _)| name).join(", ")
        );
        return ExitCode::FAILURE;
    }
    if !rustix::process::geteuid().is_root() {
        eprintln!("run the benchmark as root: some of the peers can make namespaces only then");
        return ExitCode::FAILURE;
    }
    if std::env::var_os(INSIDE).is_none() {
        let mut inside = Command::new("unshare");
        inside
            .args(["-pf", "--mount-proc", "--kill-child"])
            .arg(std::env::current_exe().unwrap())
            .args(wanted);
        panic!(
            "cannot run unshare: {}",
            inside
                .env("BOUNDARY_BIN", program())
                .env(INSIDE, "1")
                .exec()
        );
    }
    assert_eq!(std::process::id(), 1, "unset {INSIDE}");
    let bench = Bench::new(&program());
    for (name, section) in SECTIONS
        .iter()
        .filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|it| it == name))
    {
        println!("\n## {name}");
        section(&bench);
        // The peers leave orphans, and we are PID 1.
        while let Ok(Some(_)) = rustix::process::wait(rustix::process::WaitOptions::NOHANG) {}
    }
    ExitCode::SUCCESS
}

/// The program as it is released, unless `BOUNDARY_BIN` names another.
fn program() -> PathBuf {
    std::env::var_os("BOUNDARY_BIN")
        .map(PathBuf::from)
        .unwrap_or_else(|| {
            let mut build = Command::new(env!("CARGO"));
            build
                .args([
                    "build",
                    "--quiet",
                    "--release",
                    "--package",
                    "boundary-runtime",
                ])
                .current_dir(env!("CARGO_MANIFEST_DIR"));
            assert!(build.status().unwrap().success());
            std::env::current_exe()
                .unwrap()
                .parent()
                .and_then(Path::parent)
                .unwrap()
                .join("release/boundary")
        })
}
