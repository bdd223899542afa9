//! Checks the diagnosis and `--input-timeout` with real tools. `.ci/run` lists their packages.

use std::net::TcpListener;
use std::path::Path;

use boundary_tests::hang::*;
use boundary_tests::*;

/// Runs the test if the machine has all these programs.
fn with_programs(programs: &[&str], test: impl FnOnce(&TestContext)) {
    only_where(one_setting, |ctx| {
        match programs.iter().find(|name| !ctx.has_program(name)) {
            Some(missing) => skip(&format!("{missing} is not installed")),
            None => test(ctx),
        }
    });
}

#[test]
fn prompts_pagers_and_editors_run_into_the_input_timeout() {
    with_programs(&["git", "ssh-keygen", "less", "vim", "sqlite3"], |ctx| {
        for (name, script) in [
            ("git", "echo url=https://example.org | git credential fill"),
            ("ssh-keygen", "ssh-keygen -t ed25519 -f key"),
            ("less", "seq 100000 | less"),
            ("vim", "git init -q; git -c core.editor=vim config --edit"),
            ("sqlite3", "sqlite3"),
        ] {
            let expected = format!("{name} is waiting for input from the terminal /dev/*");
            assert_prompts(ctx, "--tty", script, &expected);
        }
    });
}

#[test]
fn node_is_stopped_at_a_prompt_unless_it_has_more_to_wait_for() {
    with_programs(&["node"], |ctx| {
        let prompt = "readline.createInterface(process.stdin, process.stdout).question('?', Date)";
        for options in ["", "--tty"] {
            let script = format!("node -e \"{prompt}\"");
            assert_prompts(ctx, options, &script, "node is waiting for input from *");
        }
        for (more, waits_for, expected) in [
            (
                "http.createServer().listen(0, '127.0.0.1')",
                "socket",
                "clients on 127.0.0.1:*",
            ),
            ("setTimeout(Date, 1e6)", "input", "input from stdin"),
        ] {
            let script = format!("exec node -e \"{more}; {prompt}\"");
            assert_waits(
                ctx,
                &script,
                waits_for,
                &format!("node is waiting for {expected}"),
            );
        }
    });
}

#[test]
fn ssh_waits_for_a_server_that_says_nothing() {
    with_programs(&["ssh"], |ctx| {
        let server = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        let script = format!("ssh -F /dev/null ssh://{address}");
        let expected = format!("ssh is waiting for data from {address}");
        assert_waits(ctx, &script, "socket", &expected);
    });
}

#[test]
fn the_holder_of_a_database_is_named() {
    with_programs(&["sqlite3"], |ctx| {
        ctx.write("second", "sqlite3 db '.timeout 999000' 'begin exclusive'");
        let script = "sqlite3 db 'begin exclusive' '.shell sh second'";
        let expected = "sqlite3 is waiting for a lock on */db, held by sqlite3";
        assert_waits(ctx, script, "lock", expected);
    });
}

#[test]
fn a_cargo_build_names_the_one_that_holds_its_folder() {
    with_programs(&["cc"], |ctx| {
        let toolchain = Path::new(env!("CARGO")).ancestors().nth(2).unwrap();
        if !toolchain.exists() {
            return skip("the Rust toolchain is out of reach");
        }
        ctx.import(toolchain, "toolchain");
        ctx.write("Cargo.toml", "[package]\nname = 'sample'\n[workspace]");
        ctx.write("src/lib.rs", "");
        ctx.write(
            "build.rs",
            r#"fn main() { std::fs::write("building", "").unwrap(); loop { std::thread::park() } }"#,
        );
        let script = format!(
            "export PATH=$PWD/toolchain/bin:$PATH CARGO_HOME=$PWD/home
            (cargo build --offline &); {}; cargo build --offline",
            until_exists("building")
        );
        let expected = "cargo is waiting for a lock on *, held by cargo";
        assert_waits(ctx, &script, "lock", expected);
    });
}
