//! Tests that a folder which the user may not search is just as closed to the command.

use std::fs;

use boundary_tests::*;

use crate::{chmod, needs_a_user_namespace};

#[test]
fn a_folder_in_path_that_cannot_be_searched_does_not_make_a_missing_command_126() {
    everywhere(|ctx| {
        fs::create_dir(ctx.path("closed")).unwrap();
        chmod(ctx, "closed", 0);
        let launch = ctx
            .run("-- no-such-command")
            .called_by_sh(r#"PATH="$PWD/closed:$PATH" exec "$@""#);
        assert_eq!(launch.finish().ending, Exited(127));
    });
}

#[test]
fn the_user_namespace_gives_the_command_no_access_to_a_closed_folder() {
    only_where(needs_a_user_namespace, |ctx| {
        fs::create_dir(ctx.path("closed")).unwrap();
        fs::copy("/bin/true", ctx.path("closed/program")).unwrap();
        chmod(ctx, "closed", 0);
        for (words, status) in [
            ("closed/program", 126),
            ("ls closed/program", 2),
            ("--cwd closed -- true", 125),
        ] {
            assert_eq!(
                ctx.run(words).finish().ending,
                Exited(status),
                "with {words}"
            );
        }
    });
}
