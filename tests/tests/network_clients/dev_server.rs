//! Reaches a Node server in a sandbox from the host, through `--publish`.

use boundary_tests::*;

use crate::client::*;
use crate::servers::*;

/// It listens on the loopback alone, as dev servers do by default.
const SERVER: &str = "
    require('http')
        .createServer((request, response) => request.pipe(response))
        .listen(3000, process.argv[2], () => console.log('listening'))";

#[test]
fn a_node_server_on_either_loopback_is_reached_only_while_it_is_published() {
    with_servers(&["curl", "node"], |ctx, _| {
        ctx.write("server.js", SERVER);
        let upload = "a line of the upload\n".repeat(100_000);
        ctx.write("upload", &upload);
        let curl = || ctx.unwrapped("curl -fsS --data-binary @upload http://localhost:8080/");
        for address in ["127.0.0.1", "::1", "localhost"] {
            for (option, is_published) in [("--publish 8080:3000", true), ("--net filtered", false)]
            {
                let script = format!("exec node server.js {address}");
                let mut server = sandboxed(ctx, option, &script).start();
                server.await_that("Node to listen", |run| run.stdout.text() == "listening\n");
                if is_published {
                    assert!(curl().output() == upload, "the echo differs");
                } else {
                    assert_fails_at_once(curl(), "Failed to connect");
                }
                assert_eq!(server.stop().ending, Killed(libc::SIGTERM));
            }
        }
    });
}
