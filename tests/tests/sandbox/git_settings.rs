//! Checks that git has the user's own settings in the sandbox, with git outside as the control.

use boundary_tests::*;

use crate::fake_host::*;

const IDENTITY: &str = "[user]\nname = Tester\nemail = home@example.org\n";
const STAGE: &str = "echo x >.env; echo x >notes; git add -A; git ls-files";
const EMAIL: &str = "git commit -q --allow-empty -m x; git log -1 --format=%ae";

fn with_git(test: impl FnOnce(&FakeHost)) {
    with_fake_host(|host| {
        if !host.exists("/usr/bin/git") {
            return skip("git is not installed");
        }
        host.mkdir("@/home/project");
        set_config(host, "");
        test(host);
    });
}

fn set_config(host: &FakeHost, text: &str) {
    host.write("@/home/.gitconfig", &format!("{IDENTITY}{text}"));
}

fn write_program(host: &FakeHost, name: &str, script: &str) {
    host.write(name, &format!("#!/bin/sh\n{script}\n"));
    host.command(&format!("chmod +x {name}")).output();
}

/// Prepares a script that runs in a new repository. `variables` has words like `NAME=VALUE`.
fn in_new_repository<'a>(
    host: &FakeHost<'a>,
    variables: &str,
    options: &str,
    script: &str,
) -> Launch<'a> {
    let script = format!("rm -rf new; git init -q -b main new; cd new; {script}");
    let words = format!("env {variables} boundary run --cwd @/home/project {options} -- sh -ec");
    host.command(&words).args([script])
}

#[track_caller]
fn assert_same_as_outside(host: &FakeHost, variables: &str, script: &str, expected: &str) {
    for options in ["", "--sandbox"] {
        let output = in_new_repository(host, variables, options, script).succeeds();
        assert_eq!(output, expected, "with {options:?}");
    }
}

/// Asserts that the script works outside, and fails inside with a message that has `culprit`.
#[track_caller]
fn assert_fails_visibly(host: &FakeHost, script: &str, culprit: &str) {
    in_new_repository(host, "", "", script).succeeds();
    let outcome = in_new_repository(host, "", "--sandbox", script).finish();
    assert_ne!(outcome.ending, Exited(0));
    assert!(outcome.stderr.contains(culprit), "{}", outcome.stderr);
}

#[test]
fn the_ignore_file_applies_wherever_it_is() {
    with_git(|host| {
        assert_same_as_outside(host, "", STAGE, ".env\nnotes\n");
        host.write("@/home/xdg/git/ignore", ".env\n");
        assert_same_as_outside(host, "XDG_CONFIG_HOME=@/home/xdg", STAGE, "notes\n");

        host.write("@/home/dotfiles/git/ignore", ".env\n");
        host.mkdir("@/home/.config");
        host.symlink("@/home/.config/git", "../dotfiles/git");
        assert_same_as_outside(host, "", STAGE, "notes\n");
        assert_same_as_outside(host, "", "touch .env; git clean -fq; ls .env", ".env\n");

        host.write("@/home/my ignores", "notes\n");
        set_config(host, "[core]\nexcludesFile = ~/my ignores\n");
        assert_same_as_outside(host, "", STAGE, ".env\n");
    });
}

#[test]
fn a_hidden_file_that_a_repository_names_is_not_missed_quietly() {
    with_git(|host| {
        host.write("@/home/ignores", ".env\n");
        host.write("@/home/work", "[user]\nemail = work@example.org\n");
        let run =
            |options: &str, script| host.sh(&format!("--cwd @/home/project {options}"), script);
        let set_up = "git init -q -b main; git config core.excludesFile '~/ignores'
            git config include.path '~/work'; git config lfs.storage ../../store";
        run("", set_up).succeeds();
        let outcome = run("--sandbox", STAGE).finish();
        assert_eq!((outcome.ending, &*outcome.stdout), (Exited(128), ""));
        for name in ["ignores", "work"] {
            let warning = format!("home/{name}\": it is hidden");
            assert!(outcome.stderr.contains(&warning), "{}", outcome.stderr);
        }
        let shown = "--sandbox --read @/home/ignores --read @/home/work";
        let script = format!("{STAGE}; {EMAIL}; mkdir -p ~/store/objects 2>log || echo refused");
        let output = run(shown, &script).succeeds();
        assert_eq!(output, "notes\nwork@example.org\nrefused\n");
    });
}

#[test]
fn attributes_and_line_endings_shape_the_commit() {
    with_git(|host| {
        set_config(host, "[core]\nautocrlf = input\nsafecrlf = false\n");
        host.write("@/home/.config/git/attributes", "raw -text\n");
        let script = r"printf 'a\r\n' | tee raw >text; git add .
            git cat-file -s :raw; git cat-file -s :text";
        assert_same_as_outside(host, "", script, "3\n2\n");
    });
}

#[test]
fn conditional_includes_follow_the_repository_and_the_branch() {
    with_git(|host| {
        host.write("@/home/work", "[include]\npath = more/work\n");
        host.write("@/home/more/work", "[user]\nemail = work@example.org\n");
        for (condition, step) in [
            (
                "gitdir:~/project/new/inner/",
                "git init -q -b x inner; cd inner",
            ),
            (
                "gitdir:./project/new/inner/",
                "git init -q -b x inner; cd inner",
            ),
            ("gitdir/i:INNER/", "git init -q -b x inner; cd inner"),
            ("onbranch:job/", "git checkout -qb job/one"),
            (
                "hasconfig:remote.*.url:git@example.org:*/**",
                "git remote add origin git@example.org:team/x",
            ),
        ] {
            set_config(host, &format!("[includeIf \"{condition}\"]\npath = work\n"));
            let script = format!("{EMAIL}; {step}; {EMAIL}");
            assert_same_as_outside(host, "", &script, "home@example.org\nwork@example.org\n");
        }
    });
}

#[test]
fn variables_choose_the_files_and_override_them() {
    with_git(|host| {
        host.write("@/home/other", "[user]\nname = O\nemail = other\n");
        host.write("@/home/xdg/git/config", "[include]\npath = ../author\n");
        host.write("@/home/xdg/author", "[author]\nemail = author\n");
        host.write("@/home/nameless", "[user]\nname = N\n");
        for (variables, expected) in [
            ("GIT_CONFIG_GLOBAL=@/home/other", "other"),
            (
                "GIT_CONFIG_GLOBAL=/dev/null GIT_CONFIG_SYSTEM=@/home/other",
                "other",
            ),
            (
                "GIT_CONFIG_SYSTEM=@/home/xdg/author GIT_CONFIG_NOSYSTEM=1",
                "home@example.org",
            ),
            ("XDG_CONFIG_HOME=@/home/xdg", "author"),
            ("GIT_CONFIG_PARAMETERS='include.path'='~/other'", "other"),
            ("GIT_CONFIG_GLOBAL=@/home/nameless EMAIL=plain", "plain"),
            (
                "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=user.email GIT_CONFIG_VALUE_0=set",
                "set",
            ),
            (r"GIT_CONFIG_PARAMETERS='User.Email'='it'\''s'", "it's"),
        ] {
            assert_same_as_outside(host, variables, EMAIL, &format!("{expected}\n"));
        }
        let script = "git commit -q --allow-empty -m x; git log --format=%at";
        let literal = "touch a '*'; git add '*'; git ls-files";
        assert_same_as_outside(host, "GIT_LITERAL_PATHSPECS=1", literal, "*\n");
        let date = "GIT_AUTHOR_DATE=2001-09-09T01:46:40Z";
        assert_same_as_outside(host, date, script, "1000000000\n");
    });
}

#[test]
fn a_name_that_looks_like_a_token_is_carried() {
    with_git(|host| {
        let name = "sk-notes-on-the-year-2001";
        host.write(&format!("@/home/{name}/ignore"), ".env\n");
        let included =
            format!("[user]\nemail = {name}@example.org\n[core]\nexcludesFile = ~/{name}/ignore\n");
        host.write("@/home/work", &included);
        let include = format!("[includeIf \"onbranch:{name}\"]\npath = work\n");
        set_config(host, &include);
        let script = format!("git checkout -qb {name}; {STAGE}; {EMAIL}");
        assert_same_as_outside(host, "", &script, &format!("notes\n{name}@example.org\n"));
    });
}

#[test]
fn odd_syntax_is_read_as_git_reads_it() {
    with_git(|host| {
        let text = b"\xef\xbb\xbf; note\r\n[User] Name = \" A \\\"B\\\"\" \\\r\n  Ren\xe9 # c\r\n\
            [gc \"refs/A \\\"b\"]reflogExpire=never\n[Branch.Main]\n\trebase\n\
            [trailer \"x\"]key = \"a;\\tb\\n\\\\\"\n[pull]ff=only";
        std::fs::write(host.expand("@/home/.gitconfig"), text).unwrap();
        let script = "git config --global -lz | od -c";
        let outside = in_new_repository(host, "", "", script).succeeds();
        assert!(outside.contains("351"), "{outside}");
        assert_same_as_outside(host, "", script, &outside);
    });
}

#[test]
fn garbage_collection_keeps_what_the_user_keeps() {
    with_git(|host| {
        let script = "id=$(echo old | git hash-object -w --stdin)
            touch -d 2001-01-01 .git/objects/??/*; git gc -q
            git cat-file -p $id 2>/dev/null || echo lost";
        assert_same_as_outside(host, "", script, "lost\n");
        set_config(host, "[gc]\npruneExpire = never\n");
        assert_same_as_outside(host, "", script, "old\n");
    });
}

#[test]
fn a_filter_runs_or_fails_the_command() {
    with_git(|host| {
        host.write("@/home/.config/git/attributes", "* filter=f\n");
        let script = "echo a >file; git add file; rm file; git checkout -q file; cat file";
        set_config(host, "[filter \"f\"]\nclean = tr a b\n");
        assert_same_as_outside(host, "", script, "b\n");

        write_program(host, "@/home/hidden/clean", "cat");
        set_config(
            host,
            "[filter \"f\"]\nclean = ~/hidden/clean\nrequired = no\n",
        );
        assert_fails_visibly(host, script, "filter 'f' failed");
        set_config(host, "[filter \"f\"]\nclean = ~/hidden/clean\nsmudge =\n");
        assert_fails_visibly(host, script, "filter 'f' failed");
        set_config(host, "[filter \"f\"]\nclean = PASSWORD=made-up cat\n");
        assert_fails_visibly(host, script, "may hold a credential");
        set_config(host, "[filter \"f\"]\nclean = echo --sort-keys\n");
        assert_same_as_outside(host, "", script, "--sort-keys\n");
    });
}

#[test]
fn a_filter_that_is_switched_off_fails_only_if_it_is_required() {
    with_git(|host| {
        host.write("@/home/.config/git/attributes", "* filter=f\n");
        let script = "echo a >file; git add file 2>log && git show :file || echo refused";
        for key in ["clean", "process"] {
            for (required, expected) in [("false", "a\n"), ("true", "refused\n")] {
                let filter = format!("required = {required}\nclean = tr a b\n{key} =\n");
                set_config(host, &format!("[filter \"f\"]\n{filter}"));
                assert_same_as_outside(host, "", script, expected);
            }
        }
    });
}

#[test]
fn git_lfs_commits_a_pointer_and_never_throws_its_object_away() {
    with_git(|host| {
        if !host.exists("/usr/bin/git-lfs") {
            return skip("git-lfs is not installed");
        }
        let filter = "[filter \"lfs\"]\nprocess = git-lfs filter-process\nrequired = true\n";
        // LFS installs hooks, which the sandbox would disarm if the repository stayed.
        let script = "echo 'big filter=lfs' >.gitattributes; echo large >big; git add big
            git cat-file -p :big | tail -n 1; rm big; git checkout -q big; cat big; rm -rf .git";
        set_config(host, filter);
        assert_same_as_outside(host, "GIT_CONFIG_NOSYSTEM=1", script, "size 6\nlarge\n");

        let storage = host.expand("[lfs]\nstorage = @/home/store\n");
        set_config(host, &format!("{filter}{storage}"));
        assert_fails_visibly(host, script, "home/store");
        let granted = in_new_repository(host, "", "--sandbox --write @/home/store", script);
        assert_eq!(granted.succeeds(), "size 6\nlarge\n");
    });
}

#[test]
fn global_hooks_run_even_through_links() {
    with_git(|host| {
        write_program(host, "@/home/tools/check", "echo checked >log");
        write_program(host, "@/home/hooks/post-commit", "echo done >>log");
        host.symlink("@/home/hooks/pre-commit", "../tools/check");
        let script = "git commit -q --allow-empty -m x; cat log";
        set_config(host, "[core]\nhooksPath = ~/hooks\n");
        assert_same_as_outside(host, "", script, "checked\ndone\n");

        write_program(host, "@/home/template/hooks/pre-commit", "echo copied >log");
        set_config(host, "[init]\ntemplateDir = ~/template\n");
        assert_same_as_outside(host, "", script, "copied\n");
    });
}

#[test]
fn a_commit_that_should_be_signed_is_not_made_unsigned() {
    with_git(|host| {
        if !host.exists("/usr/bin/ssh-keygen") {
            return skip("ssh-keygen is not installed");
        }
        host.command("ssh-keygen -q -t ed25519 -f @/home/key -N")
            .args([""])
            .output();
        set_config(
            host,
            "signingKey = ~/key\n[gpg]\nformat = ssh\n[commit]\ngpgSign\n",
        );
        assert_fails_visibly(host, EMAIL, "failed to write commit object");
    });
}

#[test]
fn no_credential_enters() {
    with_git(|host| {
        let secrets = "[user]\npassword = made-up\n[github]\ntoken = made-up\n\
            [credential]\nhelper = !echo made-up\n[http]\nextraHeader = made-up\n\
            proxy = me:made-up@example.org\n[sendemail]\nsmtpPass = made-up\n\
            [url \"https://made-up@example.org/\"]\ninsteadOf = https://example.org/\n\
            [remote \"a\"]\nurl = https://me:made-up@example.org/\n\
            [alias]\nup = !upload made-up\nget = -c http.extraHeader=made-up fetch\n\
            [diff \"a\"]\ntextconv = openssl enc -d -k made-up\n# made-up\n";
        set_config(host, &format!("{secrets}[include]\npath = more\n"));
        host.write("@/home/more", secrets);
        host.write("@/home/.config/git/credentials", "made-up");
        let variables =
            "GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader GIT_CONFIG_VALUE_0=made-up";
        let script = "git config -l; env; find ~ -type f -exec cat {} +";
        let found = |options| in_new_repository(host, variables, options, script).succeeds();
        assert!(found("").contains("made-up"));
        let inside = found("--sandbox");
        assert!(
            inside.contains("Tester") && !inside.contains("made-up"),
            "{inside}"
        );
    });
}

#[test]
fn settings_that_cannot_be_read_stop_git_and_nothing_else() {
    with_git(|host| {
        host.command("mkfifo @/home/fifo").output();
        for (text, reason) in [
            ("[broken\n", "line 4 is not valid"),
            ("[include]\npath = fifo\n", "not a regular file"),
        ] {
            set_config(host, text);
            let outcome = host
                .sh("--sandbox", "echo ran; git config -l >/dev/null")
                .finish();
            assert_eq!((outcome.ending, &*outcome.stdout), (Exited(128), "ran\n"));
            assert!(outcome.stderr.contains(reason), "{}", outcome.stderr);
        }
    });
}

#[test]
fn a_command_in_the_dotfiles_cannot_change_what_the_next_run_shows() {
    with_fake_host(|host| {
        host.write(
            "@/home/dotfiles/config",
            "[include]\npath = dotfiles/local\n",
        );
        host.create_files("@/home/dotfiles/patterns @/home/private");
        host.symlink("@/home/dotfiles/ignore", "patterns");
        host.symlink("@/home/.gitconfig", "dotfiles/config");
        host.mkdir("@/home/.config/git");
        host.symlink("@/home/.config/git/ignore", "@/home/dotfiles/ignore");
        let options = "--sandbox --cwd @/home/dotfiles";
        let script =
            "for name in config ignore patterns; do ! rm $name || exit 1; done; touch local";
        assert_eq!(host.sh(options, script).finish().ending, Exited(0));
        assert!(!host.exists("@/home/dotfiles/local"));

        let script = "printf '[core]\nexcludesFile = ~/private' >config";
        host.sh(&format!("{options} --write @/home/dotfiles/config"), script)
            .succeeds();
        let outcome = host.sh(options, "cat ~/private").finish();
        assert_eq!(outcome.stdout, "");
        assert!(
            outcome.stderr.contains("--read shows it"),
            "{}",
            outcome.stderr
        );
    });
}

#[test]
fn a_link_out_of_a_work_tree_or_to_a_hidden_file_is_named_and_not_followed() {
    with_fake_host(|host| {
        host.create_files("@/home/dotfiles/.git/HEAD @/home/private");
        host.symlink("@/home/dotfiles/ignore", "../private");
        for (path, options) in [
            ("dotfiles/ignore", ""),
            ("private", "--hide @/home/private"),
        ] {
            set_config(host, &format!("[core]\nexcludesFile = ~/{path}\n"));
            let outcome = host
                .sh(&format!("--sandbox {options}"), &format!("cat ~/{path}"))
                .finish();
            assert_eq!(outcome.stdout, "");
            assert!(
                outcome.stderr.contains("has to do without"),
                "{}",
                outcome.stderr
            );
        }
    });
}
