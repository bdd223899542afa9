//! Checks that programs on `PATH` work in hidden folders, and that planted links show nothing.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use boundary_tests::*;

use crate::fake_host::*;

fn program(host: &FakeHost, name: &str, text: &str) {
    host.write(name, &host.expand(text));
    let path = host.ctx.path(&host.expand(name));
    fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
}

fn with_path<'a>(host: &FakeHost<'a>, folders: &str, options: &str, script: &str) -> Launch<'a> {
    let path = host.expand(&format!("{folders}:@/system:@/bin:/usr/bin:/bin"));
    host.sh(options, &host.expand(script)).env("PATH", path)
}

#[test]
fn a_program_on_path_runs_with_its_libraries_and_without_the_data_beside_it() {
    with_fake_host(|host| {
        program(host, "@/system/tool", "#!/bin/sh\necho system");
        program(
            host,
            "@/home/sdk/bin/tool",
            "#!/bin/sh\ncat @/home/sdk/lib/data",
        );
        program(host, "@/home/scripts/loose", "#!/bin/sh\necho loose");
        program(host, "@/home/topmost", "#!/bin/sh\necho topmost");
        host.create_files("@/home/sdk/lib/data @/home/sdk/notes @/home/sdk/bin/.env");
        host.create_files("@/home/scripts/notes @/home/notes @/home/unused/file");
        let folders = "@/home/unused/../sdk/bin:@/home/scripts:@/home";
        let run = |options, script| with_path(host, folders, options, script).succeeds();
        assert_eq!(
            run("--sandbox", "tool; loose; topmost"),
            "hostloose\ntopmost\n"
        );
        let read = "cd; cat notes */notes sdk/bin/.env unused/file 2>/dev/null || :";
        assert_eq!(run("", read), "host".repeat(5));
        assert_eq!(run("--sandbox", read), "");
        assert_eq!(run("--sandbox --hide @/home/sdk", "tool"), "system\n");
    });
}

#[test]
fn a_linked_program_gets_its_venv_and_that_venvs_interpreter() {
    with_fake_host(|host| {
        program(
            host,
            "@/home/python/bin/python",
            "#!/bin/sh\ncat @/home/venv/pyvenv.cfg",
        );
        program(host, "@/home/app/tool", "#!@/home/venv/bin/python\n");
        host.create_files("@/home/venv/pyvenv.cfg @/home/venv/pip.conf @/home/app/notes");
        host.mkdir("@/home/venv/bin");
        host.mkdir("@/home/.local/bin");
        host.symlink("@/home/venv/bin/python", "@/home/python/bin/python");
        host.symlink("@/home/.local/bin/tool", "../../app/tool");
        let script = "tool; cat ~/venv/pip.conf; ls ~/app";
        assert_eq!(
            with_path(host, "@/home/.local/bin", "--sandbox", script).succeeds(),
            "hosttool\n"
        );
    });
}

#[test]
fn links_in_the_home_lead_to_toolchains_and_settings() {
    with_fake_host(|host| {
        program(host, "@/home/built/bin/rustc", "#!/bin/sh\necho built");
        host.create_files("@/home/disk/cargo/credentials.toml @/home/dotfiles/cargo.toml");
        host.mkdir("@/home/.rustup/toolchains");
        host.symlink("@/home/.rustup/toolchains/dev", "@/home/built");
        host.symlink("@/home/.cargo", "disk/cargo");
        host.symlink("@/home/.cargo/config.toml", "@/home/dotfiles/cargo.toml");
        let script = "~/.rustup/toolchains/dev/bin/rustc; cat ~/.cargo/*";
        assert_eq!(host.sh("--sandbox", script).succeeds(), "built\nhost");
    });
}

#[test]
fn the_shells_path_to_the_working_directory_stays_valid() {
    with_fake_host(|host| {
        host.create_files("@/disk/project/file @/disk/other/file");
        host.symlink("@/home/code", "@/disk");
        let enter = format!(
            r#"cd {} && export PWD && exec "$@""#,
            host.expand("@/home/code/project")
        );
        let pwd = |options| {
            let launch = host.run(&format!("--sandbox {options} -- env"));
            let listed = launch.called_by_sh(&enter).succeeds();
            let mut values = listed.lines().filter_map(|line| line.strip_prefix("PWD="));
            values.next().unwrap().to_owned()
        };
        assert_eq!(pwd(""), host.expand("@/home/code/project"));
        assert_eq!(pwd("--cwd @/disk/other"), host.expand("@/disk/other"));
        let launch = host.sh("--sandbox", "cat ~/code/project/file");
        assert_eq!(launch.called_by_sh(&enter).succeeds(), "host");
    });
}

#[test]
fn a_pointer_that_a_command_wrote_shows_nothing_and_gets_a_warning() {
    with_fake_host(|host| {
        program(host, "@/home/private/bin/tool", "#!/bin/sh\necho private");
        let cwd = host.ctx.folder().display().to_string();
        for plant in [
            "ln -s ~/private/bin tools",
            "mkdir tools; ln -s ~/private/bin/tool tools/tool",
            "mkdir tools; echo \"#!$HOME/private/bin/tool\" >tools/tool; chmod +x tools/tool",
            "ln -s ~/private cargo",
        ] {
            host.sh("--sandbox", &format!("rm -rf tools cargo; {plant}"))
                .succeeds();
            let next = |options| {
                with_path(host, &format!("{cwd}/tools"), options, "ls ~")
                    .env("CARGO_HOME", format!("{cwd}/cargo"))
            };
            let outcome = next("--sandbox").finish_client();
            assert_eq!(outcome.stdout, "", "{plant}");
            assert!(
                outcome.stderr.contains("add --read"),
                "{plant}: {}",
                outcome.stderr
            );
            assert_eq!(
                next("--sandbox --read @/home/private").succeeds(),
                "private\n"
            );
        }
    });
}

#[test]
fn a_command_cannot_make_a_granted_path_lead_elsewhere() {
    with_fake_host(|host| {
        host.create_files("@/home/data/file folder/inner/file");
        host.symlink("data", "@/home/data");
        host.assert_allowed("--read data", "read:data/file");
        for change in ["mv folder moved", "rm data"] {
            let script = format!("{change} 2>/dev/null || echo refused");
            let run = |options| host.sh(options, &script).succeeds();
            assert_eq!(
                run("--sandbox --read data --read folder/inner"),
                "refused\n"
            );
            assert_eq!(run("--sandbox --write ."), "");
            host.mkdir("folder/inner");
        }
        host.sh("--sandbox", "ln -s ~/data data").succeeds();
        host.assert_start_refused("--sandbox --read data", r#"use --read "@/home/data""#);
    });
}

#[test]
fn a_link_from_an_earlier_run_with_more_grants_shows_nothing() {
    with_fake_host(|host| {
        program(host, "@/home/private/tool", "#!/bin/sh\necho private");
        host.mkdir("@/home/.cargo/bin");
        host.sh(
            "--sandbox --write @/home/.cargo",
            "ln -s ~/private/tool ~/.cargo/bin",
        )
        .succeeds();
        let outcome = with_path(host, "@/home/.cargo/bin", "--sandbox", "ls ~").finish_client();
        assert_eq!(outcome.stdout, "");
        assert!(outcome.stderr.contains("add --read"), "{}", outcome.stderr);
    });
}

#[test]
fn a_hidden_command_is_reported_with_the_flag_that_shows_it() {
    with_fake_host(|host| {
        program(host, "@/home/job", "#!/bin/sh\necho job");
        let outcome = host.run("--sandbox -- @/home/job").finish_client();
        assert_eq!(outcome.stdout, "");
        let advice = host.expand(r#"add --read "@/home/job""#);
        assert!(outcome.stderr.contains(&advice), "{}", outcome.stderr);
    });
}

#[test]
fn a_link_in_etc_leads_to_a_public_file_only() {
    with_fake_host(|host| {
        host.mount_tmpfs("/etc");
        host.create_files("@/home/public @/home/private");
        for (name, mode) in [("", 0o755), ("public", 0o644), ("private", 0o600)] {
            let path = host.expand(&format!("@/home/{name}"));
            fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        }
        host.symlink("/etc/public", "@/home/public");
        host.symlink("/etc/private", "@/home/private");
        assert_eq!(host.assert_allowed("", "read:/etc/public"), ["host"]);
        host.assert_denied("", "read:/etc/private");
    });
}
