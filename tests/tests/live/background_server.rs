//! Tests an agent's use of a boundary from end to end: one command starts a server, the next calls
//! it, and a third hangs and is cancelled.

use boundary_tests::*;

use crate::fixture_count;

#[test]
fn a_server_outlives_its_command_and_the_cancelling_of_another() {
    everywhere(|ctx| {
        if !ctx.has_program("python3") || !ctx.has_program("curl") {
            return skip("it needs python3 and curl");
        }
        ctx.write("server.py", include_str!("server.py"));
        ctx.write("page", "hello\n");
        let boundary = ctx.hold("--grace 1h");

        let start = format!(
            "python3 -u server.py & {}; echo started",
            until_exists("port")
        );
        assert_eq!(
            ctx.exec_sh("--leftovers keep", &start).output(),
            "started\n"
        );
        let job = ctx.status()["jobs"][0]["id"]
            .as_u64()
            .expect("the server is a job");
        let fetch = |query: &str| {
            ctx.exec(&format!(
                "curl -sS 127.0.0.1:{}/page?{query}",
                ctx.read("port")
            ))
            .output()
        };
        assert_eq!(fetch("before"), "hello\n");

        let hung = ctx
            .exec_sh(
                "--timeout 0.2 --grace 0.1",
                "setsid fixture app --stubborn & wait",
            )
            .finish_client();
        assert_eq!((hung.ending, fixture_count()), (Exited(124), 0));

        assert_eq!(fetch("after"), "hello\n");
        await_that("both requests to be logged", || {
            let log = ctx.job_log(job);
            log.contains("GET /page?before") && log.contains("GET /page?after")
        });
        ctx.client("stop", "").output();
        assert_eq!(boundary.finish().ending, Exited(0));
        assert!(ctx.job_log(job).contains("GET /page?after"));
    });
}
