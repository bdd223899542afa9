//! Checks that Cargo, pip and SQLite work in a workspace, and that their results can be applied.

use std::path::Path;

use boundary_tests::*;

use crate::project::*;

#[test]
fn cargo_fetches_in_one_run_and_builds_offline_in_the_next() {
    with_project(Storage::Disk, |project| {
        // Cargo is at `bin/cargo` in its toolchain.
        let toolchain = match Path::new(env!("CARGO")).ancestors().nth(2) {
            Some(folder) if folder.exists() => project.ctx.import(folder, "toolchain"),
            _ => return skip("the Rust toolchain is out of reach"),
        };
        if !project.has("/usr/bin/git") {
            return;
        }
        project.check(&format!(
            r#"PATH={toolchain}/bin:$PATH; mkdir ~/.cargo; touch ~/.cargo/marker
            cargo new -q --lib --vcs git ~/library; git -C ~/library add -A
            git -C ~/library -c user.name=Tester -c user.email=tester commit -qm first
            cargo init -q --vcs git --name sample; echo "library = {{ git = 'file://$HOME/library' }}" >>Cargo.toml
            echo 'fn main() {{ println!("{{}}", library::add(40, 2)) }}' >src/main.rs
            before=$(find ~/.cargo); next_tick
            OPTIONS="--read {toolchain} --read $HOME/library"; inside 'cargo fetch'
            OPTIONS="--read {toolchain}"; rm -rf ~/library; inside 'cargo run -q --offline'; holds ~/said 42
            ws snapshot built; inside 'cargo build --offline'; not_said Compiling
            inside 'sed -i s/40/41/ src/main.rs; cargo run -q --offline'; holds ~/said 43
            ws apply; said 'git ignores them'; absent target; ls Cargo.lock; same "$(find ~/.cargo)" "$before""#,
            toolchain = toolchain.display()
        ));
    });
}

#[test]
fn pip_installs_into_a_venv_and_upgrades_a_package_of_the_hosts() {
    with_project(Storage::Memory, |project| {
        if !project.has("/usr/share/python-wheels") {
            return;
        }
        project.check(
            r#"for version in 1 2; do python3 - $version <<'END'
import sys, zipfile
version = sys.argv[1]
info = f"sample-{version}.dist-info"
with zipfile.ZipFile(f"sample-{version}-py3-none-any.whl", "w") as wheel:
    wheel.writestr("sample/__init__.py", f"print({version})")
    wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: sample\nVersion: {version}\n")
    wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
    wheel.writestr(f"{info}/RECORD", "")
END
            done
            inside 'python3 -m venv --without-pip venv'"#,
        );
        // Each run of pip takes seconds, so each gets a limit of its own.
        let pip =
            "venv/bin/python $(echo /usr/share/python-wheels/pip-*)/pip install -q --no-index";
        project.check(&format!(
            r#"inside "{pip} sample-1-*"; ws apply; next_tick"#
        ));
        project.check(&format!(
            r#"inside "{pip} sample-2-*; venv/bin/python -c 'import sample'"; said 2
            same "$(venv/bin/python -Bc 'import sample')" 1
            ws apply; same "$(venv/bin/python -c 'import sample')" 2; absent venv/lib/*/*/sample-1*"#
        ));
    });
}

#[test]
fn sqlite_changes_the_hosts_database_from_two_connections() {
    with_project(Storage::Disk, |project| {
        if !project.has("/usr/bin/python3") {
            return;
        }
        project.check(
            r#"cat >sql.py <<'END'
import sqlite3, sys
reader, writer = (sqlite3.connect("data.db", isolation_level=None) for _ in range(2))
for statement in sys.argv[1:]:
    writer.execute(statement)
print(reader.execute("select sum(n) from t").fetchone()[0], *reader.execute("pragma integrity_check").fetchone())
END
            python3 sql.py 'create table t(n)' 'insert into t values (1)'; next_tick
            inside 'python3 sql.py "insert into t values (2)" "pragma journal_mode=wal" "insert into t values (4)"'
            holds ~/said '7 ok'; same "$(python3 sql.py)" '1 ok'
            ws apply; same "$(python3 sql.py)" '7 ok'"#,
        );
    });
}
