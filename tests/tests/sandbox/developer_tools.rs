//! Checks that Cargo, Python and git work with no flag but `--sandbox`.

use std::path::Path;

use boundary_tests::*;
use rustix::mount::mount_bind_recursive;

use crate::fake_host::*;

const POOL_AND_SERVER: &str = r#"
import http.server, multiprocessing, sys, threading, urllib.request
with multiprocessing.Pool(2) as pool:
    print(sys.prefix != sys.base_prefix, pool.map(abs, [-1, -2]))
server = http.server.HTTPServer(("localhost", 0), http.server.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(urllib.request.urlopen(f"http://localhost:{server.server_port}/page").read().decode())
"#;

#[test]
fn cargo_builds_and_tests_a_crate() {
    with_fake_host(|host| {
        // Cargo is at `bin/cargo` in its toolchain.
        let toolchain = match Path::new(env!("CARGO")).ancestors().nth(2) {
            Some(folder) if folder.exists() => folder,
            _ => return skip("the Rust toolchain is out of reach"),
        };
        host.mkdir("@/toolchain");
        mount_bind_recursive(toolchain, host.expand("@/toolchain")).unwrap();
        host.create_files("@/home/.cargo/marker");
        host.write(
            "Cargo.toml",
            "[package]\nname = 'sample'\nedition = '2021'\n[lib]\ndoctest = false\n[workspace]",
        );
        host.write(
            "src/lib.rs",
            r#"#[test] fn writes() {
                std::fs::write(std::env::temp_dir().join("x"), "").unwrap()
            }"#,
        );
        let script = host.expand("PATH=@/toolchain/bin:$PATH; cargo build -q; cargo test -q");
        assert!(
            host.sh("--sandbox", &script)
                .succeeds()
                .contains("1 passed")
        );
        assert!(host.exists("target/debug/libsample.rlib"));
        assert_eq!(host.command("ls -A @/home/.cargo").output(), "marker\n");
    });
}

#[test]
fn python_runs_a_venv_a_process_pool_and_a_server() {
    with_fake_host(|host| {
        if !host.exists("/usr/bin/python3") {
            return skip("python3 is not installed");
        }
        host.create_files("page");
        host.write("work.py", POOL_AND_SERVER);
        let outcome = host
            .sh(
                "--sandbox",
                "python3 -m venv --without-pip venv; venv/bin/python work.py",
            )
            .finish();
        assert_eq!(
            (outcome.ending, outcome.stdout.as_str()),
            (Exited(0), "True [1, 2]\nhost\n")
        );
    });
}

#[test]
fn git_commits_in_a_repository_and_in_a_worktree_elsewhere() {
    with_fake_host(|host| {
        if !host.exists("/usr/bin/git") {
            return skip("git is not installed");
        }
        host.write(
            "@/home/.gitconfig",
            "[user]\nname = Tester\nemail = tester\n[init]\ndefaultBranch = main\n",
        );
        host.command("git init -q @/home/main").output();
        let commit = |folder: &str| {
            let script = "pwd >file; git add file; git commit -qm sandboxed; \
                          ! git config core.pager x 2>/dev/null";
            host.sh(&format!("--sandbox --cwd {folder}"), script)
                .succeeds();
        };
        commit("@/home/main");
        host.command("git -C @/home/main worktree add -q -b side")
            .args([host.ctx.path("side")])
            .output();
        commit("side");
        assert_eq!(
            host.command("git -C @/home/main log --format=%an:%s side")
                .output(),
            "Tester:sandboxed\n".repeat(2)
        );
        host.sh("--sandbox --cwd side --read side", "git log >/dev/null")
            .succeeds();
    });
}
