//! Checks that what common programs try as a matter of course is not listed.

use crate::tools::*;

#[test]
fn common_programs_list_nothing() {
    with_tools(|host| {
        host.write("main.c", "int main(void) { return 0; }");
        let cargo = format!("{WITH_CARGO} cargo new -q app; cd app; cargo run -q");
        for script in [
            "sh -lc 'ls -l; id'",
            "bash -lic 'cd; ls -la'",
            "python3 -c 'import getpass, json, ssl, subprocess; getpass.getuser()'",
            "node -e 'require(`fs`).promises.readFile(`main.c`); require(`os`).userInfo()'",
            "git init -q; git add main.c; git commit -qm first; git status; git log",
            "gcc -o direct main.c; make main",
            &cargo,
        ] {
            host.assert_nothing_denied("", script);
        }
    });
}
