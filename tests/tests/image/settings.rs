//! Checks that a command gets the image's settings, and what root inside is able to do.

use serde_json::{Value, json};

use crate::host::*;
use crate::layer::{Layer, shell_layer};
use crate::layout::{TestImage, digest};

fn image_with(settings: Value) -> TestImage {
    let mut image = TestImage::of([&shell_layer()]);
    image.settings = settings;
    image
}

#[test]
fn the_command_the_variables_and_the_directory_are_the_images_unless_others_are_given() {
    as_each(EVERYONE, |host| {
        let image = image_with(json!({
            "Entrypoint": ["sh", "-c"],
            "Cmd": ["echo $A $B $HOME $PWD $PATH"],
            "Env": ["A=first", "A=a=1", "B=b", "PATH=/opt:/bin", "no sign"],
            "WorkingDir": "/new/folder",
        }));
        host.import("task", image);
        host.check(
            r#"
            export SECRET=mine
            ok run --quiet --image task; printed 'a=1 b /root /new/folder /opt:/bin'
            ok run --quiet --image task --env B=given --env HOME=/h --cwd ../other
            printed 'a=1 given /h /new/other /opt:/bin'
            prints 'echo "[$SECRET]"' '[]'
            OPTIONS='--keep-env SECRET'; prints 'echo $SECRET' mine
            exits 127 boundary run --image task -- git
            "#,
        );
    });
}

#[test]
fn the_user_is_looked_up_in_the_image() {
    as_each(EVERYONE, |host| {
        host.import("task", image_with(json!({"User": "app"})));
        host.check(
            r#"
            who='echo $(id -u):$(id -g) $HOME'
            prints "$who" '1000:1001 /home/app'
            if [ $IDS = range ]; then prints 'id -G' '1001 50'; denied 'echo >/etc/passwd'; fi
            prints 'echo >/tmp/file; echo >/dev/shm/file; grep CapEff /proc/self/status' \
                'CapEff: 0000000000000000'
            OPTIONS='--user root'; prints "$who" '0:0 /root'
            OPTIONS='--user app:staff'; prints "$who" '1000:50 /home/app'
            OPTIONS='--user 7:8'; prints "$who" '7:8 /'
            refused daemon run --image task --user daemon -- sh
            if [ $IDS = range ]; then refused 65535 run --image task --user 70000:0 -- sh; fi
            "#,
        );
    });
}

#[test]
fn an_image_needs_no_shell_and_no_users() {
    as_each(EVERYONE, |host| {
        let program = std::fs::read(crate::layer::BUSYBOX).unwrap();
        let layer = Layer::new().file("id", program).mode(0o755);
        host.import("bare", TestImage::of([&layer]));
        host.check(
            r#"
            ok run --quiet --image bare -- /id -u; printed 0
            ok run --quiet --image bare --user 5 -- /id -u; printed 5
            refused command run --image bare
            "#,
        );
    });
}

#[test]
fn root_changes_the_image_and_the_changes_are_thrown_away() {
    check(
        EVERYONE,
        r#"
        if [ $IDS = range ]; then expected='1000:50 1000'; else expected='0:0 0'; fi
        prints 'touch /new; chown app:staff /new; stat -c %u:%g /new; su app -c "id -u"; rm -r /etc' \
            "$expected"
        inside 'test ! -e /new; test -s /etc/passwd'
        same $(count $STORE/scratch) 0
        "#,
    );
}

#[test]
fn the_report_names_the_image_and_says_whether_ids_are_pretended() {
    as_each(EVERYONE, |host| {
        let image = image_with(Value::Null);
        let id = digest(&image.configuration());
        host.import("task", image);
        let report = host.check("OPTIONS='--report report'; inside true; cat report");
        let report: Value = serde_json::from_str(&report).unwrap();
        let ids = match host.identity {
            Identity::SingleId => "pretended",
            _ => "range",
        };
        assert_eq!(
            report["image"],
            json!({"name": "task", "id": id, "ids": ids})
        );
    });
}

#[test]
fn a_policy_names_the_image_and_its_mounts_from_its_own_folder() {
    check(
        ANYONE,
        r#"
        mkdir -p policy/data; echo text >policy/data/file; cp ~/task.tar policy/copy.tar
        for image in task ./copy.tar; do
            printf 'version = 1\nimage = "%s"\nmount = ["data:/data:ro"]\n' $image >policy/file.toml
            IMAGE= OPTIONS='--policy policy/file.toml'
            prints 'id -u; cat /data/file' '0 text'; denied 'touch /data/new'
        done
        "#,
    );
}

#[test]
fn ids_are_pretended_in_a_container_that_lacks_the_users_range() {
    as_each(&[Identity::WithRange], |host| {
        host.write("root.tar", shell_layer().tar());
        host.check(
            r#"
            mkdir root; tar -xf root.tar -C root
            exits 0 unshare --map-current-user boundary run --image ./root --report report -- sh -c :
            grep -q pretended report
            "#,
        );
    });
}

#[test]
fn an_image_whose_range_is_gone_must_be_imported_again() {
    as_each(&[Identity::WithRange], |host| {
        host.import_task([]);
        boundary_tests::id_ranges::withhold(host.ctx);
        host.check(
            r#"
            refused 'import it again' run --image task -- sh
            ok image import ~/task.tar; prints 'id -u' 0
            "#,
        );
    });
}

#[test]
fn only_the_images_own_command_is_stopped_with_the_images_signal() {
    const WAITING: &str = r#"for name in USR1 TERM; do trap "echo $name; exit" $name; done
        echo >/w/ready; while :; do sleep 100 & wait; done"#;
    as_each(ANYONE, |host| {
        let with_signal =
            |name| image_with(json!({"StopSignal": name, "Cmd": ["sh", "-c", WAITING]}));
        host.import("task", with_signal("SIGUSR1"));
        host.import("odd", with_signal("SIGODD"));
        host.check(&format!(
            r#"
            mkfifo ready
            start() {{ boundary run --quiet --mount .:/w --image "$@" >out & read _ <ready; }}
            start task; kill $!; wait $! || :; holds out USR1
            start task --stop-file ~/stop; touch ~/stop; wait $! || :; holds out USR1
            start task --signal TERM; kill $!; wait $! || :; holds out TERM
            start task -- sh -c '{WAITING}'; kill $!; wait $! || :; holds out TERM
            refused SIGODD run --image odd; said --signal
            start odd --signal TERM; kill $!; wait $! || :; holds out TERM
            "#
        ));
    });
}
