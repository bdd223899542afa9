//! A program that uses all that the `boundary` library offered in release 0.1.0.
//!
//! It must compile and pass unchanged against every later version. Most of it is checked by the
//! compiler: the signatures, the trait implementations, and the types that a program could match or
//! build whole.

use std::error::Error;
use std::fmt::{Debug, Display};
use std::io::{self, Read, Write};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::Path;
use std::process::{ChildStderr, ChildStdin, ChildStdout, Stdio};
use std::str::FromStr;
use std::time::Duration;

use boundary::{
    Cause, Child, Command, Containment, Enforcement, Gap, Leftover, LimitsReport, Output, Report,
    SandboxLayer, SandboxMode, SandboxReport, Signal, Survivor,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

const PROGRAM: &str = env!("CARGO_BIN_EXE_boundary");
const LONG: Duration = Duration::from_secs(600);

fn shell(script: &str) -> Command {
    let mut command = Command::new("/bin/sh");
    command.runtime(PROGRAM).arg("-c").args([script]);
    command
}

/// Checks that the value is written as this JSON, and is read back from it.
#[track_caller]
fn assert_json<T: Serialize + DeserializeOwned + Debug + PartialEq>(value: T, json: Value) {
    assert_eq!(serde_json::to_value(&value).unwrap(), json);
    assert_eq!(serde_json::from_value::<T>(json).unwrap(), value);
}

#[test]
fn the_types_keep_their_traits() {
    fn shareable<T: Send + Sync + Unpin + 'static>() {}
    fn data<T: Clone + Debug + PartialEq + Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() {}
    fn record<T: Eq + Serialize + DeserializeOwned>() {}
    fn copy<T: Copy>() {}
    fn debug<T: Debug>() {}
    fn display<T: Display>() {}
    fn ordered<T: Ord>() {}
    fn error<T: Error + Eq + Send + Sync + 'static>() {}
    macro_rules! check {
        ($bound:ident: $($type:ty),*) => { $($bound::<$type>();)* };
    }

    check!(shareable: Command, Child, boundary::tokio::Child);
    check!(debug: Command);
    check!(data: Output, Report, SandboxReport, Gap, Leftover, Survivor, LimitsReport);
    check!(data: Cause, Containment, Enforcement, SandboxLayer, SandboxMode, Signal);
    check!(record: SandboxReport, Gap, Leftover, Survivor, LimitsReport);
    check!(record: Cause, Containment, Enforcement, SandboxLayer, SandboxMode, Signal);
    check!(copy: Cause, Containment, Enforcement, SandboxLayer, SandboxMode, Signal, LimitsReport);
    check!(display: Cause, Containment, SandboxLayer, Signal);
    check!(ordered: Signal);
    check!(error: <Signal as FromStr>::Err, <Signal as TryFrom<String>>::Error);
}

#[test]
fn the_closed_enums_can_be_matched_without_a_wildcard() {
    use Containment::{Init, Namespace, Subreaper};
    for containment in [Init, Namespace, Subreaper] {
        let name = match containment {
            Init => "init",
            Namespace => "namespace",
            Subreaper => "subreaper",
        };
        assert_eq!(containment.to_string(), name);
        assert_json(containment, json!(name));
    }

    use SandboxMode::{BestEffort, Default, Strict};
    for mode in [Default, Strict, BestEffort] {
        let name = match mode {
            Default => "default",
            Strict => "strict",
            BestEffort => "best-effort",
        };
        assert_json(mode, json!(name));
    }
}

#[test]
fn the_open_enums_keep_their_variants_and_names() {
    for (cause, name, is_deadline) in [
        (Cause::Exited, "exited", false),
        (Cause::Signal, "signal", false),
        (Cause::StopFile, "stop_file", false),
        (Cause::Timeout, "timeout", true),
        (Cause::IdleTimeout, "idle_timeout", true),
        (Cause::ParentDied, "parent_died", false),
        (Cause::LauncherLost, "launcher_lost", false),
        (Cause::SupervisorLost, "supervisor_lost", false),
        (Cause::MemoryLimit, "memory_limit", false),
        (Cause::CpuLimit, "cpu_limit", true),
        (Cause::StartFailed, "start_failed", false),
    ] {
        assert_eq!(cause.to_string(), name);
        assert_eq!(cause.is_deadline(), is_deadline);
        assert_json(cause, json!(name));
    }
    for (layer, name) in [
        (SandboxLayer::Files, "files"),
        (SandboxLayer::Overlay, "overlay"),
        (SandboxLayer::Processes, "processes"),
        (SandboxLayer::Network, "network"),
        (SandboxLayer::Ipc, "ipc"),
        (SandboxLayer::Hostname, "hostname"),
        (SandboxLayer::Capabilities, "capabilities"),
        (SandboxLayer::Environment, "environment"),
        (SandboxLayer::Seccomp, "seccomp"),
        (SandboxLayer::Landlock, "landlock"),
        (SandboxLayer::UnixSockets, "unix_sockets"),
    ] {
        assert_eq!(layer.to_string(), name);
        assert_json(layer, json!(name));
    }
}

#[test]
fn the_closed_structs_can_be_built_from_their_fields() {
    let leftover = Leftover {
        name: String::from("sleep"),
        ended_by: Signal::KILL,
    };
    assert_json(leftover, json!({"name": "sleep", "ended_by": "KILL"}));

    let survivor = Survivor {
        name: String::from("stuck"),
        pid: 7_i32,
        state: 'D',
    };
    assert_json(survivor, json!({"name": "stuck", "pid": 7, "state": "D"}));

    let sandbox = SandboxReport {
        mode: SandboxMode::Strict,
        layers: vec![SandboxLayer::Files],
        missing: vec![Gap {
            layer: SandboxLayer::Ipc,
            reason: String::from("refused"),
        }],
    };
    let missing = json!([{"layer": "ipc", "reason": "refused"}]);
    let json = json!({"mode": "strict", "layers": ["files"], "missing": missing});
    assert_json(sandbox, json);

    let limits = LimitsReport {
        memory: Some(Enforcement::Cgroup),
        pids: Some(Enforcement::PidMax),
        cpus: Some(Enforcement::Rlimit),
        cpu_time: Some(Enforcement::Watchdog),
    };
    let json =
        json!({"memory": "cgroup", "pids": "pid_max", "cpus": "rlimit", "cpu_time": "watchdog"});
    assert_json(limits, json);
}

#[test]
fn signals_keep_their_names_and_methods() {
    macro_rules! check_names {
        ($($name:ident)*) => {
            $(assert_eq!(stringify!($name).parse(), Ok(Signal::$name));)*
        };
    }
    check_names!(HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD);
    check_names!(CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS IOT CLD POLL);

    // A constant works as a pattern only while its type derives `PartialEq`.
    assert!(matches!(Signal::new(15_i32), Some(Signal::TERM)));
    assert_eq!(Signal::new(0), None);
    assert_eq!(Signal::all().count(), 64);
    assert_eq!(Signal::TERM.number(), 15_i32);
    assert!(!Signal::KILL.is_catchable());
    assert!(Signal::TSTP.is_job_control());
    assert_eq!(Signal::TERM.follow_up(), Some(Signal::CONT));
    assert_eq!(String::from(Signal::TERM), "TERM");
    let real_time = Signal::try_from(String::from("RTMIN+3")).unwrap();
    assert_json(real_time, json!("RTMIN+3"));
}

#[test]
fn a_report_keeps_its_fields_and_their_types() -> io::Result<()> {
    let report: Report = shell("exit 3").run()?;
    assert!(!report.success() && !report.timed_out());
    assert_eq!(report.version, 1_u32);
    assert_eq!(report.cause, Cause::Exited);
    assert_eq!(report.exit_code, Some(3_u8));
    assert_eq!(report.exit_status, 3_u8);
    let _: Option<Signal> = report.signal;
    let _: Option<Containment> = report.containment;
    let _: &String = &report.containment_reason;
    let _: &Vec<Leftover> = &report.leftovers;
    let _: &Vec<Survivor> = &report.survivors;
    let _: [bool; 2] = [report.escalated, report.truncated];
    let _: [usize; 2] = [report.leftover_count, report.survivor_count];
    let _: [f64; 2] = [report.wall_seconds, report.cpu_seconds];
    let _: [u64; 2] = [report.max_rss_bytes, report.dropped_bytes];
    let _: [Option<u64>; 3] = [report.stdout_bytes, report.stderr_bytes, report.job];
    let _: &Option<SandboxReport> = &report.sandbox;
    let _: Option<LimitsReport> = report.limits;
    let _: &Option<String> = &report.error;
    let json = serde_json::to_value(&report)?;
    assert_json(report, json);
    Ok(())
}

#[test]
fn the_builder_keeps_its_methods() -> io::Result<()> {
    let output: Output = shell(r#"echo "$KEPT$REMOVED $PWD"; echo error >&2"#)
        .env_clear()
        .env("KEPT", "kept")
        .env("REMOVED", "removed")
        .env_remove("REMOVED")
        .current_dir("/")
        .timeout(LONG)
        .idle_timeout(LONG)
        .grace(LONG)
        .signal(Signal::INT)
        .max_output(4096_usize)
        .containment(Containment::Subreaper)
        .memory(1_u64 << 30)
        .option("--kill-wait", "1m")
        .flag("--preserve-status")
        .output()?;
    let Output {
        report,
        stdout,
        stderr,
        ..
    } = output;
    let streams: [Vec<u8>; 2] = [stdout, stderr];
    assert_eq!(streams, [&b"kept /\n"[..], b"error\n"]);
    assert_eq!(report.containment, Some(Containment::Subreaper));

    let _: fn(&mut Command) -> &mut Command = Command::sandbox;
    let absent = Path::new("/no/such/boundary");
    let refused = shell("true").in_boundary(absent).output()?;
    assert_eq!(refused.report.exit_status, 125);
    Ok(())
}

#[test]
fn a_blocking_child_keeps_its_streams_and_methods() -> io::Result<()> {
    let mut child: Child = shell("head -n 1; exec sleep 600")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()?;
    let _: &Option<ChildStderr> = &child.stderr;
    let mut stdin: ChildStdin = child.stdin.take().unwrap();
    let mut stdout: ChildStdout = child.stdout.take().unwrap();
    stdin.write_all(b"line\n")?;
    stdout.read_exact(&mut [0; 5])?;
    assert_eq!(child.try_wait()?, None::<Report>);
    child.stop()?;
    assert_eq!(child.wait()?.cause, Cause::StopFile);

    let child = shell("echo out").stdout(Stdio::piped()).spawn()?;
    assert_eq!(child.wait_with_output()?.stdout, b"out\n");
    Ok(())
}

#[tokio::test]
async fn a_tokio_child_keeps_its_streams_and_methods() -> io::Result<()> {
    // `spawn` takes only a future that is `Send`, as a program on many threads needs.
    tokio::spawn(async {
        assert!(shell("true").run_async().await?.success());
        assert_eq!(shell("echo out").output_async().await?.stdout, b"out\n");

        let mut child: boundary::tokio::Child = shell("cat")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn_async()?;
        let _: &Option<tokio::process::ChildStdout> = &child.stdout;
        let _: &Option<tokio::process::ChildStderr> = &child.stderr;
        let stdin: &mut tokio::process::ChildStdin = child.stdin.as_mut().unwrap();
        stdin.write_all(b"line\n").await?;
        assert_eq!(child.wait_with_output().await?.stdout, b"line\n");

        let mut child = shell("exec sleep 600").spawn_async()?;
        child.stop()?;
        assert_eq!(child.wait().await?.cause, Cause::StopFile);
        Ok(())
    })
    .await?
}
