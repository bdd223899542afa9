//! Tests what `--report` records, and where it can be written.

use std::fs::{self, File};
use std::io::read_to_string;
use std::os::unix::fs::{PermissionsExt, symlink};

use boundary_tests::*;

use crate::{assert_refused, chmod};

#[test]
fn a_plain_run_is_described_in_full() {
    everywhere(|ctx| {
        let outcome = ctx.run("-- sleep 0.1").finish();
        let report = ctx.report();
        assert_eq!(
            (report.version, report.cause.as_str(), report.exit_status),
            (1, "exited", 0)
        );
        assert_eq!(report.main_process(), (Some(0), None));
        assert_eq!(report.containment, ctx.setting.containment.name());
        assert_eq!((report.leftover_count, report.survivor_count), (0, 0));
        assert!(report.leftovers.is_empty() && report.survivors.is_empty());
        assert!(!report.escalated && report.error.is_none());
        assert!((0.1..outcome.elapsed.as_secs_f64() + 0.001).contains(&report.wall_seconds));
    });
}

#[test]
fn processor_time_is_summed_and_memory_is_the_largest_process() {
    everywhere(|ctx| {
        let script =
            "(fixture burn --mib 32 --cpu-ms 60 &); fixture burn --mib 32 --cpu-ms 60; true";
        ctx.run_sh("--leftovers wait", script).finish();
        let report = ctx.report();
        assert!(report.cpu_seconds >= 0.11);
        assert!((32 << 20..64 << 20).contains(&report.max_rss_bytes));
    });
}

#[test]
fn the_report_replaces_an_older_file_in_one_step_after_the_run() {
    everywhere(|ctx| {
        ctx.write("report.json", "older");
        let older = File::open(ctx.path("report.json")).unwrap();
        let run = ctx.run("-- fixture app").start_until_ready(&["app"]);
        assert!(!ctx.read("report.json").contains("cause"));
        run.stop();
        assert_eq!(ctx.report().cause, "signal");
        assert_eq!(
            read_to_string(older).unwrap(),
            "older",
            "it was rewritten in place"
        );
        assert_eq!(
            ctx.files(),
            ["app.log", "app.ready", "events.jsonl", "report.json"]
        );
    });
}

#[test]
fn the_report_can_go_to_a_descriptor() {
    everywhere(|ctx| {
        let outcome = ctx
            .run_sh("--report /dev/fd/5", "exit 3")
            .redirect("5>&1 >/dev/null")
            .finish();
        assert_eq!(Report::parse(&outcome.stdout).exit_code, Some(3));
    });
}

#[test]
fn the_report_does_not_overwrite_what_a_descriptors_file_holds() {
    everywhere(|ctx| {
        ctx.run("--report /dev/fd/1 -- echo output")
            .redirect(">both")
            .finish();
        let both = ctx.read("both");
        assert_eq!(
            Report::parse(both.strip_prefix("output\n").expect("the output")).exit_code,
            Some(0)
        );
    });
}

#[test]
fn the_report_can_go_to_a_fifo() {
    everywhere(|ctx| {
        let reader = ctx.fifo("pipe");
        ctx.run_sh("--report pipe", "exit 3").finish();
        assert_eq!(
            Report::parse(&read_to_string(reader).unwrap()).exit_code,
            Some(3)
        );
    });
}

#[test]
fn a_path_that_cannot_be_written_is_refused_before_the_command_starts() {
    everywhere(|ctx| {
        ctx.touch("folder/file");
        for flag in ["--report", "--events"] {
            for path in [
                "missing/out",
                "folder",
                "folder/file/out",
                "/dev/fd/9",
                "/dev/fd/0",
            ] {
                let launch = ctx
                    .run(&format!("{flag} {path} -- touch ran"))
                    .redirect("<folder/file");
                assert_refused(ctx, &launch.finish(), path);
            }
        }
    });
}

#[test]
fn no_environment_value_is_recorded() {
    everywhere(|ctx| {
        let outcome = ctx
            .run_sh("-v", "sleep 3600 &")
            .env("TOKEN", "swordfish")
            .finish();
        for evidence in [
            ctx.read("report.json"),
            ctx.read("events.jsonl"),
            outcome.stderr,
        ] {
            assert!(!evidence.is_empty() && !evidence.contains("swordfish"));
        }
    });
}

#[test]
fn the_command_may_remove_the_reports_folder_and_make_it_again() {
    everywhere(|ctx| {
        fs::create_dir(ctx.path("out")).unwrap();
        assert_eq!(
            ctx.run_sh("--report out/report", "rm -r out; mkdir out; exit 3")
                .finish()
                .ending,
            Exited(3)
        );
        assert_eq!(Report::parse(&ctx.read("out/report")).exit_code, Some(3));
    });
}

#[test]
fn a_report_keeps_the_mode_of_the_file_that_it_replaces() {
    everywhere(|ctx| {
        ctx.write("report.json", "old");
        chmod(ctx, "report.json", 0o640);
        ctx.run("-- true").finish();
        assert_eq!(ctx.report().exit_code, Some(0));
        let metadata = fs::metadata(ctx.path("report.json")).unwrap();
        assert_eq!(metadata.permissions().mode() & 0o777, 0o640);
    });
}

#[test]
fn a_report_is_written_through_a_dangling_link() {
    everywhere(|ctx| {
        symlink("target", ctx.path("report.json")).unwrap();
        ctx.run("-- true").finish();
        assert!(ctx.path("report.json").is_symlink());
        assert_eq!(Report::parse(&ctx.read("target")).exit_code, Some(0));
    });
}
