//! Serves a folder of packages as `example.org`, on a test host that has no route out.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::thread;

use boundary_tests::network::{SITE, TestNetwork};

/// Starts the server. It is a thread, so that a test can still check that no process is left.
pub(crate) fn serve(network: &TestNetwork, folder: PathBuf) {
    let server = network.listen(SITE, 80);
    thread::spawn(move || {
        for connection in server.0.incoming().flatten() {
            // Apt reports a connection that breaks, and so fails the test.
            let _ = answer_requests(&connection, &folder);
        }
    });
}

/// Apt sends many requests on one connection, and none of them has a body.
fn answer_requests(connection: &TcpStream, folder: &Path) -> io::Result<()> {
    let mut wanted = PathBuf::new();
    for line in BufReader::new(connection).lines() {
        let line = line?;
        if let Some(request) = line.strip_prefix("GET /") {
            wanted = folder.join(request.trim_end_matches(" HTTP/1.1"));
        } else if line.is_empty() {
            send_file(connection, &wanted)?;
        }
    }
    Ok(())
}

fn send_file(mut connection: &TcpStream, path: &Path) -> io::Result<()> {
    let Ok(mut file) = File::open(path) else {
        return connection.write_all(b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n");
    };
    let length = file.metadata()?.len();
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n");
    connection.write_all(head.as_bytes())?;
    io::copy(&mut file, &mut connection)?;
    Ok(())
}
