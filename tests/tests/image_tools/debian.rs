//! Installs real packages in a root that debootstrap has made, from a signed mirror on a test host.

use std::time::Duration;

use boundary_tests::network::TestNetwork;
use boundary_tests::*;

use crate::caller::{Caller, can_run_with, for_each_caller};
use crate::mirror;

/// These options let apt reach the mirror, and check its signature.
const ONLINE: &str = "--allow-host example.org --env DEBIAN_FRONTEND=noninteractive \
                      --mount debian/mirror/key.gpg:/etc/apt/trusted.gpg.d/mirror.gpg:ro";

const UPDATE: &str = "
    echo 'deb http://example.org/ ./' >/etc/apt/sources.list
    apt-get update --error-on=any";

/// The first package adds the user and the group `uuidd`, and gives them a folder. The second has
/// a setuid program.
const INSTALL: &str = "apt-get install --yes --reinstall uuid-runtime mount";

const DESCRIBE_INSTALLED: &str = r"
    dpkg-query --show --showformat '${Status}\n' uuid-runtime
    id --user --name uuidd
    id --group --name uuidd
    stat --format '%a %U:%G' /var/lib/libuuid
    stat --format %a /bin/mount
    uuidgen --md5 --namespace @dns --name example.org";

const LIST_ADDED_USERS: &str = "getent passwd uuidd || echo none";

/// Runs the test as each caller, with the root at `debian/root.tar` and the mirror running.
fn with_debian(test: impl Fn(&Caller)) {
    if !can_run_with(&debian_root::PROGRAMS) {
        return;
    }
    let prepared = debian_root::prepare();
    only_where(one_containment, |ctx| {
        let folder = ctx.import(&prepared, "debian");
        let network = TestNetwork::enter(ctx);
        mirror::serve(&network, folder.join("mirror"));
        for_each_caller(ctx, test);
    });
}

fn import_root(caller: &Caller) {
    let import = caller.boundary("image import debian/root.tar --name debian");
    assert_eq!(import.output(), "debian\n");
}

/// Runs a command that must succeed without a warning from apt, and returns its output. An install
/// may outlast the usual limit, so the limit applies to each silence instead.
#[track_caller]
fn run_apt(command: Launch) -> String {
    let mut run = command.redirect("2>&1").start();
    while !run.reaches_eof_within(Duration::ZERO) {
        let length = run.stdout.text().len();
        run.await_that("more output", |run| {
            run.stdout.at_eof() || run.stdout.text().len() > length
        });
    }
    let Outcome { ending, stdout, .. } = run.finish();
    assert_eq!(ending, Exited(0), "{stdout}");
    assert!(!stdout.contains("\nW: "), "{stdout}");
    stdout
}

/// Returns what [`DESCRIBE_INSTALLED`] prints once the package is installed.
fn installed_description(caller: &Caller) -> String {
    let owner = if caller.has_range {
        "uuidd:uuidd"
    } else {
        "root:root"
    };
    format!(
        "install ok installed\nuuidd\nuuidd\n2775 {owner}\n4755\n04738bdf-b25a-3829-a801-b21a1d25095b\n"
    )
}

/// Installs the package in a root whose changes are thrown away.
fn assert_installs_for_one_run(caller: &Caller, root: &str) {
    let script = format!("{UPDATE}\n{INSTALL}\n{DESCRIBE_INSTALLED}");
    let output = run_apt(caller.run_sh(&format!("{root} {ONLINE}"), &script));
    assert!(output.ends_with(&installed_description(caller)), "{output}");
    caller.assert_ids_are_reported();
    let network = &caller.report()["network"];
    assert_eq!(network["allowed"][0]["host"], "example.org");
    assert_eq!(network["denied"], serde_json::json!([]));

    assert_eq!(caller.run_sh(root, LIST_ADDED_USERS).output(), "none\n");
}

#[test]
fn apt_installs_a_package_in_an_image_only_from_an_allowed_mirror() {
    with_debian(|caller| {
        import_root(caller);
        let elsewhere = "--image debian --allow-host example.net";
        let no_retries = format!("{UPDATE} -o Acquire::Retries=0");
        let refused = caller.run_sh(elsewhere, &no_retries).finish();
        assert_eq!(refused.ending, Exited(100));
        assert!(refused.stderr.contains("Could not resolve 'example.org'"));

        assert_installs_for_one_run(caller, "--image debian");
    });
}

#[test]
fn apt_installs_a_package_in_a_folder_and_leaves_the_folder_as_it_was() {
    with_debian(|caller| {
        let root = caller.home.join("root");
        let sh = |script: &str| {
            let shell = caller.ctx.unwrapped("sh -ec").args([script]);
            shell.env("ROOT", &root).output()
        };
        // Only root could make the devices.
        sh("mkdir $ROOT; tar -xpf debian/root.tar -C $ROOT --numeric-owner --exclude './dev/*'");
        let list = r"find $ROOT -printf '%p %m %U:%G %C@\n'";
        let before = sh(list);

        let options = format!("--sandbox --root {} --overlay /", root.display());
        assert_installs_for_one_run(caller, &options);
        assert!(sh(list) == before, "the folder has changed");
    });
}

#[test]
fn a_workspace_keeps_a_package_until_it_is_purged() {
    with_debian(|caller| {
        import_root(caller);
        let first = format!("--image debian --workspace try {ONLINE}");
        run_apt(caller.run_sh(&first, UPDATE));
        run_apt(caller.run_sh(&format!("--workspace try {ONLINE}"), INSTALL));
        caller.assert_ids_are_reported();

        let diff = caller.boundary("workspace diff try /etc/passwd").output();
        assert!(diff.contains("\n+uuidd:x:"), "{diff}");
        caller.boundary("workspace snapshot try ready").output();
        caller.boundary("workspace fork try@ready copy").output();

        run_apt(caller.run_sh("--workspace try", "apt-get purge --yes uuid-runtime"));
        let purged = caller.run_sh("--workspace try", "command -v uuidgen || echo none");
        assert_eq!(purged.output(), "none\n");
        let forked = caller.run_sh("--workspace copy", DESCRIBE_INSTALLED);
        assert_eq!(forked.output(), installed_description(caller));
        let untouched = caller.run_sh("--image debian", LIST_ADDED_USERS);
        assert_eq!(untouched.output(), "none\n");
    });
}

#[test]
fn with_a_range_new_users_and_postgresql_work() {
    with_debian(|caller| {
        if !caller.has_range {
            return;
        }
        import_root(caller);
        let install = format!("{UPDATE}\napt-get install --yes postgresql");
        run_apt(caller.run_sh(&format!("--image debian --workspace db {ONLINE}"), &install));

        let hold = caller.ctx.hold_command("--quiet --workspace db");
        let boundary = hold.env("HOME", &caller.home).start();
        caller.ctx.await_live();
        assert_a_new_user_works(caller.ctx);
        assert_postgresql_works(caller.ctx);
        boundary.stop();
    });
}

fn assert_a_new_user_works(ctx: &TestContext) {
    let add = "useradd --create-home --uid 1500 --groups staff ann";
    ctx.exec_sh("", add).output();
    let describe = "id; touch ~/new; stat --format '%n %U' ~/new; test -r /etc/shadow || echo kept";
    let expected = "uid=1500(ann) gid=1500(ann) groups=1500(ann),50(staff)\n\
                    /home/ann/new ann\nkept\n";
    let through_su = ctx.exec("-- su --login ann --command").args([describe]);
    assert_eq!(through_su.output(), expected);
    assert_eq!(ctx.exec_sh("--user ann", describe).output(), expected);
}

fn assert_postgresql_works(ctx: &TestContext) {
    // Debian's script starts as root, and runs the server as `postgres`.
    ctx.start_job(
        "",
        "pg_ctlcluster --foreground $(ls /etc/postgresql) main start",
    );
    await_that("PostgreSQL to accept connections", || {
        ctx.exec("-- pg_isready").finish_client().ending == Exited(0)
    });
    // The server asks the kernel which user is at the other end of its socket.
    let query = "psql -qAt -c 'create table numbers as select generate_series(1, 100000) n' \
                 -c 'select current_user, sum(n) from numbers'";
    let answer = ctx.exec_sh("--user postgres", query).output();
    assert_eq!(answer, "postgres|5000050000\n");
    let impostor = ctx.exec_sh("--user ann", "psql --username postgres");
    let complaint = impostor.finish_client().stderr;
    assert!(
        complaint.contains("Peer authentication failed"),
        "{complaint}"
    );
}
