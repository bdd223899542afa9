//! Carries the requests of `boundary net` to the gateway of a live boundary.
//!
//! The client writes its [`Changes`] as JSON and closes its half. The gateway answers in the same
//! way, with the status or an error.

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::time::Duration;

use boundary_sys::error::{Step, StepError};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::configurator::Configurator;
use crate::settings::{Changes, NetworkStatus};

const MAX_MESSAGE_BYTES: u64 = 4 << 20;
/// Each side waits this long for the other.
const TIMEOUT: Duration = Duration::from_secs(10);
/// The listener waits this long after an error, such as a shortage of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

type Answer = Result<NetworkStatus, StepError>;

/// Asks the gateway at the other end of `socket` for these changes, which may be none.
pub fn request_changes(socket: std::os::unix::net::UnixStream, changes: &Changes) -> Answer {
    const STEP: &str = "ask the gateway";
    match exchange(socket, changes) {
        Ok(answer) => answer,
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(StepError::because(STEP, "it did not answer within 10 s"))
        }
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
            Err(StepError::because(STEP, "it has ended"))
        }
        Err(error) => Err(error).step(STEP),
    }
}

fn exchange(mut socket: std::os::unix::net::UnixStream, changes: &Changes) -> io::Result<Answer> {
    socket.set_read_timeout(Some(TIMEOUT))?;
    socket.set_write_timeout(Some(TIMEOUT))?;
    socket.write_all(&serde_json::to_vec(changes)?)?;
    socket.shutdown(Shutdown::Write)?;
    let mut answer = Vec::new();
    socket.take(MAX_MESSAGE_BYTES).read_to_end(&mut answer)?;
    Ok(serde_json::from_slice(&answer)?)
}

/// Applies the requests one at a time. Reading and answering have tasks of their own, so a client
/// that stalls holds up no other.
pub(crate) async fn serve(listener: UnixListener, configurator: &mut Configurator) {
    let (request_sender, mut requests) = mpsc::channel(1);
    spawn_local(read_requests(listener, request_sender));
    while let Some((mut client, request)) = requests.recv().await {
        let answer = match serde_json::from_slice(&request) {
            Ok(changes) => configurator
                .apply(&changes)
                .await
                .map(|()| configurator.status()),
            Err(error) => Err(StepError::because("understand the request", error)),
        };
        let json = serde_json::to_vec::<Answer>(&answer).unwrap_or_default();
        spawn_local(async move { timeout(TIMEOUT, client.write_all(&json)).await });
    }
}

async fn read_requests(listener: UnixListener, requests: mpsc::Sender<(UnixStream, Vec<u8>)>) {
    loop {
        let Ok((mut client, _)) = listener.accept().await else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let requests = requests.clone();
        spawn_local(async move {
            let mut request = Vec::new();
            let mut reader = (&mut client).take(MAX_MESSAGE_BYTES);
            if let Ok(Ok(_)) = timeout(TIMEOUT, reader.read_to_end(&mut request)).await {
                let _ = requests.send((client, request)).await;
            }
        });
    }
}
