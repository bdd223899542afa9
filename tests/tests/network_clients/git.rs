//! Clones and pushes with git, over HTTPS, HTTP and ssh.

use std::fs;

use boundary_tests::network::SITE;
use boundary_tests::*;
use rustix::mount::mount_bind;

use crate::client::*;
use crate::servers::*;

/// Unlike OpenSSH's server, this one has a package that starts no service.
const DROPBEAR: &str = "/usr/sbin/dropbear";
const COMMIT: &str = "git -c user.name=Test -c user.email=test@example.org commit -q";

const SSH_CONFIG: &str = "
BatchMode yes
IdentityFile key
HostKeyAlias server
UserKnownHostsFile known_hosts
";

fn create_repository(servers: &Servers) {
    servers.sh(&format!(
        "git init -q -b main first; cd first
        echo welcome >README; git add README; {COMMIT} -m first
        git clone -q --bare . ../git/project
        git -C ../git/project config http.receivepack true"
    ));
}

/// Checks a clone and a push for each host. The push is large enough for git to send it in chunks.
#[track_caller]
fn assert_clones_and_pushes(
    ctx: &TestContext,
    servers: &Servers,
    url: &str,
    port: u16,
    complaint: &str,
) {
    // Git can deadlock with its own helper when it streams a push that outgrows its buffer.
    let script = format!(
        r#"export GIT_SSH_COMMAND="cd $PWD; ssh -F ssh_config"
        git clone -q {url} /tmp/clone; cd /tmp/clone; cat README
        head -c 2M /dev/urandom >large; git add large; {COMMIT} -m large
        git -c http.postBuffer=8M push -q; git rev-parse HEAD >$OLDPWD/pushed"#
    );
    let client = Client {
        script: &script,
        port,
        output: "welcome\n",
        complaint,
    };
    for host in HOSTS {
        client.assert_needs(ctx, host);
        let head = servers.read("git/project/refs/heads/main");
        assert_eq!(head, ctx.read("pushed"));
    }
}

#[test]
fn git_clones_and_pushes_over_https_and_http() {
    with_servers(&[APACHE, "/usr/bin/git"], |ctx, servers| {
        create_repository(servers);
        servers.start_apache();
        for (scheme, port) in [("https", 443), ("http", 80)] {
            let url = format!("{scheme}://$HOST/git/project");
            assert_clones_and_pushes(ctx, servers, &url, port, CURL_NO_SUCH_NAME);
        }
    });
}

#[test]
fn git_clones_and_pushes_over_ssh() {
    with_servers(&[DROPBEAR, "/usr/bin/git", "ssh"], |ctx, servers| {
        create_repository(servers);
        start_ssh_server(ctx, servers);
        assert_clones_and_pushes(ctx, servers, "tester@$HOST:git/project", 22, NO_SUCH_NAME);

        // An allowance with no port is for the web alone.
        let script = "ssh -F ssh_config tester@example.org true";
        let command = sandboxed(ctx, "--allow-host example.org", script);
        assert_fails_at_once(command, "Connection refused");
        assert_evidence(ctx, &[], &["example.org:22 not_allowed"]);
    });
}

/// Starts the server with an account `tester`, and gives the client its key and `ssh_config`.
fn start_ssh_server(ctx: &TestContext, servers: &Servers) {
    // The account exists only in the test's mount namespace.
    let (uid, gid, home) = (servers.uid, servers.gid, servers.folder.display());
    let mut accounts = fs::read_to_string("/etc/passwd").unwrap();
    accounts += &format!("tester:x:{uid}:{gid}::{home}:/bin/sh\n");
    servers.write("passwd", &accounts);
    mount_bind(servers.folder.join("passwd"), "/etc/passwd").unwrap();

    let generate = ctx.unwrapped("ssh-keygen -q -t ed25519 -f key -N");
    generate.args([""]).output();
    servers.write("key.pub", &ctx.read("key.pub"));
    servers.sh("chmod 755 .; install -D -m 600 key.pub .ssh/authorized_keys
        dropbearkey -t ed25519 -f host_key
        dropbearkey -y -f host_key | grep ^ssh- >host_key.pub");
    let host_key = servers.read("host_key.pub");
    ctx.write("known_hosts", &format!("server {host_key}"));
    ctx.write("ssh_config", SSH_CONFIG);
    let command = format!("{DROPBEAR} -F -E -s -r host_key -P dropbear.pid");
    servers.start(&command, (SITE, 22));
}
