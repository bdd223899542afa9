//! Checks that each command of a live boundary has its own denials, and the boundary has them all.

use boundary_tests::*;

use crate::fake_host::*;

#[test]
fn each_command_has_its_own_denials() {
    with_fake_host(|host| {
        host.create_files("@/home/first @/home/second");
        let hold = "boundary hold --state state --sandbox --explain --quiet";
        let mut boundary = host.command(hold).start();
        host.ctx.await_live();
        for (name, option) in [("first", "--explain"), ("second", "")] {
            let exec = format!("boundary exec --state state --report exec.json {option}");
            let outcome = host
                .command(&format!("{exec} cat @/home/{name}"))
                .finish_client();
            let run = host.read_explanation("exec.json", outcome);
            assert_eq!(run.denied, [format!("read @/home/{name}")]);
            assert_eq!(run.outcome.stderr.contains("--read"), !option.is_empty());
        }
        let outcome = host.ctx.client("stop", "").finish_client();
        boundary.await_exit();
        let all = host.read_explanation("state/report.json", outcome);
        assert_eq!(all.flags, "--read @/home/first --read @/home/second");
    });
}

#[test]
fn a_hidden_program_gets_a_message_that_names_read_even_without_explain() {
    with_fake_host(|host| {
        let program = host.expand("@/home/tools/program");
        host.ctx.write_executable(&program, "#!/bin/sh\n");
        let _boundary = host
            .command("boundary hold --state state --sandbox")
            .start();
        host.ctx.await_live();
        for launcher in ["run --sandbox", "exec --state state"] {
            for (path, is_on_host) in [(&*program, true), ("@/home/tools/missing", false)] {
                let outcome = host
                    .command(&format!("boundary {launcher} {path}"))
                    .finish_client();
                assert_eq!(outcome.ending, Exited(127));
                assert_eq!(
                    outcome.stderr.contains("--read"),
                    is_on_host,
                    "{}",
                    outcome.stderr
                );
            }
        }
    });
}

#[test]
fn the_helper_serves_a_command_until_the_death_of_the_launcher_has_reached_it() {
    only_where(one_containment, |ctx| {
        let script = "exec 3<>gate; : >app.ready; read -r _ <&3; : >made; exec sleep 100";
        let _reader = ctx.fifo("gate");
        let mut run = ctx
            .run_sh("--sandbox --explain --net none", script)
            .start_until_ready(&["app"]);
        let starved = trace::Starved::new(processes::await_named(processes::BOUNDARY));
        run.signal(libc::SIGKILL);
        run.await_exit();
        await_that("the helper to notice", || {
            let helpers = processes::named("boundary-helper");
            helpers.iter().all(|helper| helper.state == 'S')
        });
        ctx.write("gate", "\n");
        ctx.await_file("made");
        drop(starved);
        run.finish_without_parent();
        assert_eq!(ctx.report().cause, "launcher_lost");
    });
}

#[test]
fn the_helper_serves_a_command_until_the_death_of_the_boundary_process_has_reached_it() {
    // Without a PID namespace, the command lives on until a layer gets to kill it.
    let applies = |setting: Setting| setting.containment == Containment::Subreaper;
    only_where(applies, |ctx| {
        let script = "exec 3<>gate; : >app.ready; read -r _ <&3; : >first; : >made; exec sleep 100";
        let _reader = ctx.fifo("gate");
        let run = ctx
            .run_sh("--sandbox=best-effort --quiet --explain --net host", script)
            .start_until_ready(&["app"]);
        let boundary = processes::await_named(processes::BOUNDARY);
        let layers = [run.pid(), processes::await_named(processes::SUPERVISOR)];
        let starved = layers.map(trace::Starved::new);
        processes::signal(boundary, libc::SIGKILL);
        await_that("the boundary process to die", || {
            !processes::is_alive(boundary)
        });
        ctx.write("gate", "\n");
        ctx.await_file("made");
        drop(starved);
        run.finish();
        assert_eq!(ctx.report().cause, "supervisor_lost");
    });
}

#[test]
fn only_the_limit_that_was_passed_is_named() {
    with_fake_host(|host| {
        let hold = "boundary hold --state state --sandbox --explain --quiet --cpu-time 1h";
        let _boundary = host.command(hold).start();
        host.ctx.await_live();
        let exec = "boundary exec --state state --report exec.json --explain --cpu-time 0.1s";
        let burn = host.command(exec).args(["sh", "-c", "while :; do :; done"]);
        let run = host.read_explanation("exec.json", burn.finish_client());
        assert_eq!(run.flags, "--cpu-time 0.2s");
        let report: serde_json::Value = serde_json::from_str(&host.ctx.read("exec.json")).unwrap();
        assert_eq!(report["denied"][0]["count"], 1);
    });
}
