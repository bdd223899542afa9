//! Checks that no layer of the sandbox gives way to root inside. Each refusal has a control.

use std::cell::OnceCell;
use std::io::Write;

use boundary_tests::network::{OTHER_SITE, SITE, TestNetwork};

use crate::host::*;
use crate::layer::Layer;

#[test]
fn read_only_and_hidden_paths_hold() {
    check_with(
        EVERYONE,
        Layer::new().file("opt/key", "key").file("opt/a.pem", "pem"),
        r#"
        mkdir -p data/private shown; echo text >shown/file
        for name in file secret a.pem private/file; do echo text >data/$name; done
        look='cat /data/secret /data/a.pem /opt/key /opt/a.pem; ls /data/private'
        OPTIONS="--mount data:/data --write shown"
        prints "touch /data/file $PWD/shown/file; $look" 'text text keypemfile'

        set -f
        OPTIONS="--mount data:/data:ro --read shown --hide data/secret --hide /data/private
            --hide /opt/key --hide-matching data/*.pem --hide-matching /opt/*.pem"
        prints "$look" ''
        denied 'touch /data/file' 'chmod 777 /data/file' "touch $PWD/shown/file" 'ln /data/file /link' \
            'mount -o remount,bind,rw /data' 'umount -l /data/secret' 'mount --bind /data /tmp' \
            'rm /opt/key' 'mv /opt /moved && grep key /moved/key' 'unshare -m true' 'unshare -U true'
        "#,
    );
}

#[test]
fn nothing_of_the_host_shows_even_to_a_root_that_climbs_out_of_a_chroot() {
    check(
        EVERYONE,
        r#"
        prints 'ls /; ls /sys /sys/devices/system' 'bin dev etc proc sys tmp /sys: devices /sys/devices/system: cpu'
        prints 'ls /../../bin /proc/self/root/../bin/sh' '/proc/self/root/../bin/sh /../../bin: busybox sh'
        prints 'chroot /bin /busybox ls /../..' 'busybox sh'
        prints 'find /dev -type b; ls /proc/self/fd' '0 1 2 3'
        denied 'mknod /tmp/null c 1 3' 'chmod 666 /dev/null' 'chmod 444 /proc/version' \
            'hostname "$(hostname)"' ': >>/proc/sys/kernel/pid_max' ': >>/proc/sys/kernel/core_pattern'
        "#,
    );
}

#[test]
fn the_layers_above_are_out_of_reach() {
    check(
        EVERYONE,
        r#"
        mkdir data; OPTIONS='--mount data:/data'
        inside 'sleep 100 & cat /proc/$!/environ; ls /proc/$!/root/ /proc/$!/fd/; kill $!'
        for layer in 1 '$PPID'; do
            denied "cat /proc/$layer/environ" "ls /proc/$layer/root/" "ls /proc/$layer/cwd/" \
                ": </proc/$layer/mem" "readlink /proc/$layer/fd/2"
        done
        "#,
    );
}

#[test]
fn the_evidence_the_store_and_the_workspaces_are_out_of_reach_in_a_mounted_home() {
    check(
        EVERYONE,
        r#"
        OPTIONS='--workspace other'; inside true
        OPTIONS="--mount $HOME:/host --report report --events events"
        prints 'cd /host; touch project/control
            find .cache/boundary/images .local/state/boundary/workspaces -mindepth 1' ''
        denied 'touch /host/.cache/boundary/images/new' 'mv /host/.cache /host/moved' \
            'echo forged >>/host/project/events' 'rm /host/project/events'
        inside 'echo forged >/host/project/report || true'
        exits 1 grep forged report events; test -e control
        "#,
    );
}

#[test]
fn a_live_boundarys_state_folder_is_out_of_reach() {
    as_each(EVERYONE, |host| {
        host.import_task([]);
        let boundary = host.hold("--image task --mount ..:/host");
        host.check(
            r#"
            test -n "$(ls ~/state)"
            ok exec --state ~/state -- sh -ec 'touch /host/control; ls -A /host/state'; printed ''
            exits 1 boundary exec --state ~/state -- sh -c 'touch /host/state/new || mv /host/state /host/moved'
            "#,
        );
        boundary.stop();
    });
}

#[test]
fn a_mounted_repository_is_protected_and_what_is_planted_is_disarmed() {
    as_each(EVERYONE, |host| {
        if !host.has(&["git"]) {
            return;
        }
        host.import_task([]);
        host.check(
            r#"
            new_repository .; OPTIONS='--mount .:/work'
            denied 'touch /work/.git/hooks/pre-commit' 'echo >>/work/.git/config' 'mv /work/.git /work/old'
            inside 'touch /work/.git/control; echo /tmp >/work/.git/commondir; chown app /work/.git/commondir'
            absent .git/commondir; test -e .git/control
            "#,
        );
        let plant = "cd /work; cp -r .git nested.git; mkdir nested; mv nested.git nested/.git
            echo harm >nested/.git/hooks/pre-commit; chmod +x nested/.git/hooks/pre-commit
            chown -R app nested; chmod 700 nested; echo /tmp >.git/commondir; touch ready; sleep 100";
        let run = host.command("boundary run --image task --mount .:/work -- sh -ec");
        let run = run.args([plant]).start();
        host.ctx.await_file("home/project/ready");
        run.kill();
        host.check("all_mine .; absent .git/commondir nested/.git/hooks/pre-commit");
    });
}

#[test]
fn the_networks_rules_hold_and_what_they_allow_works() {
    let network = OnceCell::new();
    as_each(EVERYONE, |host| {
        // The identities of one user share a process, which can enter a network only once.
        let network = network.get_or_init(|| TestNetwork::enter(host.ctx));
        host.import_task([]);
        let (allowed, other) = (network.listen(SITE, 80), network.listen(OTHER_SITE, 80));
        let script = format!(
            "ip link set lo down || ip addr add {OTHER_SITE} dev lo || echo kept
            nc example.net 80 || nc {OTHER_SITE} 80 || echo refused
            su app -c 'nc {OTHER_SITE} 80 || nc example.org 80'"
        );
        let run = host.command("boundary run --image task --allow-host example.org:80 -- sh -c");
        let run = run.args([script]).start();
        allowed.accept().write_all(b"hello").unwrap();
        assert_eq!(run.finish().stdout, "kept\nrefused\nhello");
        assert!(!other.was_reached());
    });
}

#[test]
fn the_limits_cover_other_users_and_the_writes_to_the_root() {
    check(
        EVERYONE,
        r#"
        fork='for n in $(seq 30); do sleep 100 & done; echo all'
        prints "su app -c '$fork'" all
        # Before Linux 6.14 only an rlimit is left, and each of the image's users would get a whole one.
        older=$(printf '%s\n' 6.14 "$(uname -r)" | sort -V | head -n 1)
        if [ $IDS = range ] && [ $older != 6.14 ]; then
            refused '--pids on root' run --image task --pids 20 -- sh -c :
            OPTIONS='--pids 20 --user app'; denied "$fork"
        else
            OPTIONS='--pids 20'; denied "su app -c '$fork'"
        fi
        said fork
        exits 137 boundary run --image task --memory 16M --report report -- \
            sh -c 'su app -c "dd if=/dev/zero of=/dev/null bs=64M"'
        grep -q memory_limit report
        OPTIONS='--memory 16M'; inside 'dd if=/dev/zero of=/file bs=1M count=2'
        # The home is on a disk if a tmpfs cannot hold the writes, and then they go there too.
        if [ "$(stat -f -c %T ~)" = tmpfs ]; then
            denied 'dd if=/dev/zero of=/file bs=1M count=64'; said 'No space left'
        fi
        "#,
    );
}
