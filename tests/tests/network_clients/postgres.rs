//! Runs psql against PostgreSQL.

use std::fs;
use std::path::PathBuf;

use boundary_tests::*;

use crate::client::*;
use crate::servers::*;

const SETTINGS: &str = "
listen_addresses = '*'
unix_socket_directories = ''
dynamic_shared_memory_type = mmap
ssl = on
ssl_cert_file = '../site.pem'
ssl_key_file = '../site.key'
";

/// The rows go to the server in bulk, and the server says what arrived and whether TLS carried it.
const QUERIES: &str = r"
    -c 'create temporary table numbers (n int)' -c '\copy numbers from pstdin' \
    -c 'select sum(n) from numbers' -c 'select ssl from pg_stat_ssl where pid = pg_backend_pid()'";

/// Finds the server's programs, which Debian keeps off `PATH` in a folder for each version.
fn find_programs() -> Option<PathBuf> {
    let versions = fs::read_dir("/usr/lib/postgresql").ok()?;
    let mut folders = versions.flatten().map(|version| version.path().join("bin"));
    folders.find(|folder| folder.join("initdb").exists())
}

#[test]
fn psql_logs_in_over_tls_and_copies_rows() {
    with_servers(&["psql"], |ctx, servers| {
        let Some(programs) = find_programs() else {
            return skip("PostgreSQL's server is not installed");
        };
        servers.write("settings", SETTINGS);
        servers.sh(&format!(
            "PATH={}:$PATH
            echo secret >password
            initdb --no-sync --username tester --pwfile password --auth scram-sha-256 data
            cat settings >>data/postgresql.conf
            echo 'hostssl all all all scram-sha-256' >data/pg_hba.conf
            pg_ctl start --wait --pgdata data",
            programs.display()
        ));
        let tls = format!("sslmode=verify-full&sslrootcert={AUTHORITY}");
        let url = format!("postgresql://tester:secret@$HOST/postgres?{tls}");
        let client = Client {
            script: &format!(r#"seq 100000 | psql -qAt "{url}" {}"#, QUERIES.trim()),
            port: 5432,
            output: "5000050000\nt\n",
            complaint: NO_SUCH_NAME,
        };
        for host in HOSTS {
            client.assert_needs(ctx, host);
        }
    });
}
