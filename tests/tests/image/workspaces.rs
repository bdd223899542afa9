//! Checks workspaces that keep the changes to an image.

use crate::host::*;
use crate::layer::Layer;
use crate::layout::TestImage;

#[test]
fn a_workspace_keeps_the_changes_and_remembers_its_image() {
    as_each(EVERYONE, |host| {
        host.import_task([&Layer::new().file("t/old", "")]);
        host.import("other", TestImage::marked("other"));
        host.check(
            r#"
            OPTIONS='--workspace try'
            inside 'rm -r /t; mkdir /t; echo kept >/t/new; echo late:x:77:77::/:/bin/sh >>/etc/passwd'
            IMAGE=; prints 'ls /t; cat /t/new' 'new kept'
            OPTIONS='--workspace try --user late'; prints 'id -u' 77
            refused task run --workspace try --image other -- sh
            refused /mistyped workspace diff try /mistyped
            ok image import ~/other.tar --name task
            prints 'cat /t/new' kept
            "#,
        );
    });
}

#[test]
fn snapshots_and_forks_keep_the_files_of_other_owners() {
    check(
        EVERYONE,
        r#"
        if [ $IDS = range ]; then owner=1000:50; else owner=0:0; fi
        look='stat -c "%u:%g %a" /closed /closed/file; cat /closed/file'
        OPTIONS='--workspace try'
        inside 'mkdir /closed; echo first >/closed/file; chown -R app:staff /closed
            chmod 4700 /closed/file; chmod 0 /closed'
        ok workspace snapshot try first; inside 'echo second >/closed/file'
        ok workspace snapshot try second; ok workspace list try
        ok workspace fork try@first named; ok workspace fork try@first ../folder
        ok workspace restore try first; IMAGE=
        for name in try named ../folder; do
            OPTIONS="--workspace $name"; prints "$look" "$owner 0 $owner 4700 first"
            ok workspace remove $name
        done
        absent ~/folder; all_mine ~/.local
        "#,
    );
}

#[test]
fn a_snapshot_of_a_live_boundary_has_the_files_of_other_owners() {
    as_each(WITH_OTHER_USERS, |host| {
        host.import_task([]);
        let boundary = host.hold("--image task --workspace try");
        host.check(
            r#"
            ok exec --state ~/state --user app -- sh -ec 'umask 077; mkdir /tmp/own; echo text >/tmp/own/file'
            ok exec --state ~/state --user app --detach -- sh -c 'sleep 100'
            ok workspace snapshot try live; ok workspace fork try copy; ok workspace diff try /tmp; said +text
            IMAGE= OPTIONS='--workspace copy'; prints 'stat -c %U:%a /tmp/own /tmp/own/file' 'app:700 app:600'
            "#,
        );
        boundary.stop();
    });
}

#[test]
fn a_folder_of_the_image_is_renamed_with_its_owners() {
    let layer = Layer::new()
        .folder("t")
        .mode(0o777)
        .folder("t/folder")
        .owned(1000, 1001)
        .folder("t/folder/closed")
        .owned(7, 8)
        .mode(0o700)
        .file("t/folder/closed/file", "text")
        .owned(7, 8)
        .folder("t/own")
        .owned(1000, 1001)
        .file("t/own/file", "")
        .owned(1000, 1001);
    let script = r#"
        OPTIONS="--workspace try --mount $FIXTURE:/fixture:ro"
        prints '/fixture attempt rename:/t/folder; su app -c "/fixture attempt rename:/t/own"' \
            'rename:/t/folder ok rename:/t/own ok'
        if [ $IDS = range ]; then owners='1000:1001 7:8 7:8'; else owners='0:0 0:0 0:0'; fi
        prints 'cd /t/folder; stat -c %u:%g . closed closed/file; cat closed/file' "$owners text"
        if [ $IDS = range ]; then inside 'su app -c "/fixture attempt rename:/etc"'; said refused; fi
    "#;
    check_with(EVERYONE, layer, script);
}

#[test]
fn diff_gives_a_patch_for_a_repository_in_the_image() {
    as_each(EVERYONE, |host| {
        if !host.has(&["git"]) {
            return;
        }
        host.check(
            r#"
            mkdir -p testbed/src; cd testbed
            echo one >src/one; echo two >src/two; echo '*.o' >.gitignore; new_repository .
            cd ..; tar -cf ~/repository.tar --owner=1000 --group=1001 testbed
            echo upper >testbed/src/one; rm testbed/src/two
            "#,
        );
        let mut image = TestImage::of([&crate::layer::shell_layer()]);
        image
            .layers
            .push(std::fs::read(host.path("../repository.tar")).unwrap());
        let upper = Layer::new().file("testbed/src/one", "upper\n");
        image
            .layers
            .push(upper.file("testbed/src/.wh.two", "").tar());
        host.import("task", image);
        host.check(
            r#"
            OPTIONS='--workspace try'
            inside 'cd /testbed; echo more >>src/one; echo again >src/two; touch src/built.o /etc/other'
            ok workspace diff try; not_said +more; said 'name a path'
            for path in /testbed /testbed/src; do
                boundary workspace diff try $path >~/patch
                same "$(grep ^diff ~/patch | cut -d' ' -f3 | xargs)" 'a/src/one a/src/two'
            done
            git -C testbed apply ~/patch; same "$(cat testbed/src/* | xargs)" 'upper more again'
            ok workspace diff try /testbed --all; said built.o
            ok workspace diff try /etc; said a/other; not_said hosts
            refused image workspace apply try /testbed
            "#,
        );
    });
}

#[test]
fn diff_follows_no_link_of_the_image_to_the_host() {
    as_each(ANYONE, |host| {
        host.write("file", "secret\n");
        let project = host.path("").display().to_string();
        let layer = Layer::new()
            .link("out", &project)
            .link("t/file", &format!("{project}file"))
            .link("t/folder", &project);
        host.import_task([&layer]);
        host.check(
            r#"
            OPTIONS='--workspace try'
            inside 'rm /t/* /out; mkdir /t/folder /out; echo new | tee /t/file /t/folder/file /out/file'
            for path in /t /t/file /t/folder /t/folder/file /out /out/file; do
                ok workspace diff try $path; said +new; not_said secret
            done
            "#,
        );
    });
}

#[test]
fn an_overlay_mount_is_shown_and_applied_as_the_callers() {
    check(
        EVERYONE,
        r#"
        echo old >file; OPTIONS='--workspace try --mount .:/work:overlay'
        inside 'cd /work; echo new >file; mkdir folder; echo made >folder/made
            chown -R app:staff file folder; chmod 4755 folder/made; chmod 700 folder'
        holds file old; prints 'cat /work/file' new
        ok workspace diff try; said +new; said b/folder/made
        ok workspace apply try; holds file new; holds folder/made made; all_mine .
        ok workspace diff try; not_said folder
        "#,
    );
}

#[test]
fn a_patch_starts_in_a_folder_below_new_ones() {
    check(
        ANYONE,
        r#"
        OPTIONS='--workspace try'; inside 'mkdir -p /a/b/c; echo text >/a/b/c/file'
        ok workspace diff try /a/b/c; said '+++ b/file'; not_said outside; not_said ../
        ok workspace diff try /a/b/c --json; not_said ..
        "#,
    );
}

#[test]
fn a_program_stays_setuid_when_its_folder_is_renamed() {
    check_with(
        EVERYONE,
        Layer::new().file("old/program", "").mode(0o4755),
        "OPTIONS='--workspace try'; prints 'mv /old /new; stat -c %a /new/program' 4755",
    );
}
