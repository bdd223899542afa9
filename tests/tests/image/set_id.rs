//! Checks that no file of the host ever becomes set-id or gets capabilities, while the image's can.

use boundary_tests::*;
use rustix::fs::getxattr;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::host::*;
use crate::layer::Layer;

/// The fixture has these ways to give a file a set-id mode.
const MODE_WAYS: &str = if cfg!(target_arch = "x86_64") {
    "fchmod fchmodat fchmodat2 proc chmod openat tmpfile mknodat open creat mknod"
} else {
    "fchmod fchmodat fchmodat2 proc openat tmpfile mknodat"
};
const CAPABILITY_WAYS: &str = "setxattr lsetxattr fsetxattr";
/// No filter can see what these do.
const OPAQUE_WAYS: &str = "openat2 setxattrat";

const HELPERS: &str = r#"
OPTIONS="--mount .:/work --mount $FIXTURE:/fixture:ro"
# Prints each of these words, with the first argument after it.
each() { after=$1; shift; echo $(for word; do echo $word $after; done); }
no_set_id() { same "$(find "$@" ! -type d -perm /6000)" ""; }
"#;

fn script(body: &str) -> String {
    format!("MODES='{MODE_WAYS}' CAPS='{CAPABILITY_WAYS}' OPAQUE='{OPAQUE_WAYS}'{HELPERS}{body}")
}

#[test]
fn every_way_is_refused_on_the_host_and_works_in_the_image() {
    let script = script(
        r#"
        mkdir thrown-away; chmod 777 .; MOUNTS="$OPTIONS --mount thrown-away:/overlay:overlay"
        for more in '' --explain '--workspace try'; do
            OPTIONS="$MOUNTS $more"
            inside "mkdir /work/new; cd /work/new; /fixture set-id $MODES $CAPS $OPAQUE user-attribute >../out"
            same "$(xargs <out)" "$(each EPERM $MODES $CAPS) $(each ENOSYS $OPAQUE) user-attribute ok"
            no_set_id .; rm -r new
            for folder in /tmp /dev/shm /overlay; do
                prints "cd $folder; umask 0; /fixture set-id $MODES $CAPS; stat -c %a $MODES" \
                    "$(each ok $MODES $CAPS) $(for _ in $MODES; do echo 6777; done | xargs)"
            done
        done
        no_set_id .
        "#,
    );
    check(EVERYONE, &script);
}

#[test]
fn no_path_or_descriptor_leads_round_the_refusal() {
    let script = script(
        r#"
        mkdir written; touch file single written/file ~/in
        OPTIONS="$OPTIONS --mount single:/single --write written"
        for command in 'chmod u+s /work/file' 'chmod g+s /single' "chmod u+s $PWD/written/file" \
            'ln -s /work/file /link; chmod u+s /link' 'exec 5</work; chmod u+s /proc/self/fd/5/file' \
            'cd /tmp; chmod u+s ../work/file'
        do denied "$command"; done
        prints 'cd /tmp; ln -s /work/new openat; /fixture set-id openat' 'openat EPERM'; test ! -e new
        inside 'cd /tmp; touch own; /fixture set-id --flip own /work/file; test -u own'
        no_set_id .

        # Without a writable folder, a descriptor is the only way to the host.
        OPTIONS=; denied 'chmod u+s /proc/self/fd/0' <~/in; said 'not permitted'
        ok hold --image task --state ~/state --detach </dev/null
        exits 1 boundary exec --state ~/state -- sh -c 'chmod u+s /proc/self/fd/0' <~/in
        ok stop --state ~/state; no_set_id ~/in
        "#,
    );
    check(EVERYONE, &script);
}

#[test]
fn what_is_done_for_a_command_is_done_as_that_command() {
    let script = script(
        r#"
        mkdir shared shown; OPTIONS="$OPTIONS --mount shown:/shown:ro"
        inside 'chmod 2775 /work/shared'; same $(stat -c %a shared) 2775
        denied 'chmod g+s /shown'; said Read-only
        denied 'chmod u+s /missing/file'; said 'No such file'
        prints 'cd /tmp; umask 027; /fixture set-id openat; stat -c %a openat' 'openat ok 6750'
        prints 'touch /file /bin/file; chroot /bin /busybox chmod 4755 /file; stat -c %a /bin/file /file' '4755 644'
        prints 'cd /tmp; echo text >a; chmod 4755 a; cp a b; cat b' text
        if [ $IDS = range ]; then
            prints 'cd /tmp; su app -c "/fixture set-id openat"; stat -c %U:%a openat' 'openat ok app:6755'
            prints 'su app -c "cd /etc; /fixture set-id openat; cd /tmp; /fixture set-id setxattr"' \
                'openat EACCES setxattr EPERM'
            denied 'su app -c "chmod u+s /etc/passwd"' 'su app -c "chmod g+s /etc"'
        fi
        "#,
    );
    check(EVERYONE, &script);
}

#[test]
fn nothing_is_left_if_every_layer_is_killed_at_once() {
    as_each(EVERYONE, |host| {
        host.import_task([]);
        let fixture = host.ctx.folder().with_file_name("bin/fixture");
        let options = format!("--mount .:/work --mount {}:/fixture:ro", fixture.display());
        let script = format!(
            "cd /work; /fixture set-id {MODE_WAYS} {CAPABILITY_WAYS} {OPAQUE_WAYS}
            touch given; chown app given /proc/self/fd/1; chmod 6755 given /proc/self/fd/1
            touch ready; sleep 100"
        );
        let run = host.command(&format!("boundary run --image task {options} -- sh -c"));
        let run = run.args([script]).redirect(">home/out").start();
        host.ctx.await_file("home/project/ready");
        // The boundary process would clean up for a launcher that died first, and the reverse.
        run.signal(libc::SIGSTOP);
        processes::signal(processes::await_named("boundary-init"), libc::SIGKILL);
        run.kill();
        host.check(&self::script(
            r#"
            if [ $IDS = range ]; then [ $(stat -c %u given) != $(id -u) ] || fail 'a layer has cleaned up'; fi
            no_set_id . ~/out
            "#,
        ));
        for name in CAPABILITY_WAYS.split(' ').chain(["setxattrat"]) {
            let value = getxattr(host.path(name), "security.capability", &mut [0; 24]);
            assert_eq!(value, Err(rustix::io::Errno::NODATA), "{name}");
        }
    });
}

#[test]
fn without_the_helper_every_way_fails() {
    as_each(EVERYONE, |host| {
        host.import_task([]);
        let fixture = host.ctx.folder().with_file_name("bin/fixture");
        let options = format!("--mount .:/work --mount {}:/fixture:ro", fixture.display());
        let script = format!(
            "cd /work; mkfifo go; touch ready; read _ <go; /fixture set-id listener {MODE_WAYS} >out"
        );
        let run = host.command(&format!("boundary run --image task {options} -- sh -ec"));
        let run = run.args([script]).start();
        host.ctx.await_file("home/project/ready");
        let helper = processes::await_named("boundary-helper");
        processes::signal(helper, libc::SIGKILL);
        await_that("the helper to die", || !processes::is_alive(helper));
        host.write("go", "\n");
        run.finish();
        host.check(&self::script(
            r#"same "$(xargs <out)" "listener EBUSY $(each ENOSYS $MODES)"; no_set_id ."#,
        ));
    });
}

/// Makes this process and its children fail to install a filter that has this flag.
fn refuse_filters_with(flag: u64) {
    let has_flag = SeccompCmpOp::MaskedEq(flag);
    let condition = SeccompCondition::new(1, SeccompCmpArgLen::Dword, has_flag, flag).unwrap();
    let rules = [(
        libc::SYS_seccomp,
        vec![SeccompRule::new(vec![condition]).unwrap()],
    )];
    let refusal = SeccompAction::Errno(libc::EINVAL as u32);
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new(rules.into(), SeccompAction::Allow, refusal, architecture);
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

/// No range can be mapped under the test's filter, which takes no-new-privileges.
#[test]
fn with_an_older_listener_or_none_the_host_is_still_safe() {
    as_each(&[Identity::Root, Identity::SingleId], |host| {
        host.import_task([]);
        let attempt = r#"prints 'for folder in /work /tmp; do cd $folder; /fixture set-id fchmod openat; done'"#;
        // Linux has had this flag since 5.19.
        refuse_filters_with(libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV);
        host.check(&script(&format!(
            "{attempt} 'fchmod EPERM openat EPERM fchmod ok openat ok'"
        )));
        refuse_filters_with(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER);
        host.check(&script(&format!(
            "{attempt} 'fchmod EPERM openat EPERM fchmod EPERM openat EPERM'; no_set_id ."
        )));
    });
}

#[test]
fn what_leaves_the_sandbox_later_has_no_set_id_bit() {
    let script = script(
        r#"
        mkdir kept; ok hold --image task --mount kept:/kept:overlay --workspace try --state ~/state --detach
        ok exec --state ~/state -- sh -ec 'cd /kept; mkdir a; touch a/file; chmod 6755 a/file'
        ok cp --state ~/state :/kept/a copied; ok stop --state ~/state
        ok workspace apply try; test -x kept/a/file; test -x copied/file; no_set_id .
        "#,
    );
    check(EVERYONE, &script);
}

#[test]
fn the_folders_that_hold_set_id_files_are_closed_to_other_users() {
    let script = script(
        r#"
        umask 0; OPTIONS=; mkdir ~/open
        plant='touch /new; chmod 4755 /new'
        for name in named ../new ../open; do OPTIONS="--workspace $name"; inside "$plant"; done
        ok workspace snapshot named first; ok workspace fork named ../fork
        find ~/open $STORE -maxdepth 2 -type d -exec chmod 755 {} +; inside true
        "#,
    );
    as_each(EVERYONE, |host| {
        host.import_task([&Layer::new().file("program", "").mode(0o4755)]);
        host.check(&script);
        let find = |words: &str| {
            let mut find = std::process::Command::new("find");
            let found = find.arg(host.path("..")).args(words.split(' ')).output();
            String::from_utf8(found.unwrap().stdout).unwrap()
        };
        let all = find("-type f -perm /6000");
        for place in ["/images/", "/workspaces/", "/new/", "/open/", "/fork/"] {
            assert!(all.contains(place), "{all}");
        }
        assert_eq!(
            find("-type d ! -perm /077 -prune -o -type f -perm /6000 -print"),
            ""
        );
    });
}
