//! Keeps track of the open connections, so that their number is bounded and each can be closed.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, spawn_local};

use crate::inspection_memory::InspectionMemory;
use crate::rules::Destination;

const MAX_CONNECTIONS: u64 = 4096;
/// Lookups, listeners and the gateway's own files share this many descriptors.
const OTHER_DESCRIPTORS: u64 = 2048;
/// A listener waits this long after an error, such as a shortage of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// What a connection depends on. It is closed when that is taken away.
pub(crate) enum AllowedBy {
    /// The rules allow this destination, under any one of its names.
    Rules(Destination),
    /// The rules allow each of these destinations.
    AllOf(Vec<Destination>),
    /// The port that is published at this address of the host.
    Published(SocketAddr),
    /// The port of the host that appears at this port of the sandbox.
    HostPort(u16),
}

pub(crate) struct Connections {
    open: RefCell<HashMap<u64, (AllowedBy, JoinHandle<()>)>>,
    last_id: Cell<u64>,
    limit: usize,
    pub(crate) inspection_memory: InspectionMemory,
}

impl Connections {
    /// Raises the limit on open files, which decides how many connections there can be.
    pub(crate) fn new() -> Self {
        let mut files = getrlimit(Resource::Nofile);
        files.current = files.maximum;
        let _ = setrlimit(Resource::Nofile, files);
        let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        let sockets = files - OTHER_DESCRIPTORS.min(files / 4);
        Self {
            open: RefCell::default(),
            last_id: Cell::new(0),
            limit: MAX_CONNECTIONS.min(sockets / 2) as usize,
            inspection_memory: InspectionMemory::default(),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.open.borrow().len()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len() >= self.limit
    }

    /// Starts the task that `serve` returns. The connection counts as open while that has its handle.
    pub(crate) fn spawn<Task: Future<Output = ()> + 'static>(
        self: &Rc<Self>,
        allowed_by: AllowedBy,
        serve: impl FnOnce(Connection) -> Task,
    ) {
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        let connections = Rc::clone(self);
        let task = spawn_local(serve(Connection { connections, id }));
        self.open.borrow_mut().insert(id, (allowed_by, task));
    }

    /// Resets the connections that are no longer allowed, and returns once their sockets are closed.
    pub(crate) async fn close_where(&self, is_gone: impl Fn(&AllowedBy) -> bool) {
        let mut tasks = Vec::new();
        for (_, (_, task)) in self
            .open
            .borrow_mut()
            .extract_if(|_, (allowed_by, _)| is_gone(allowed_by))
        {
            task.abort();
            tasks.push(task);
        }
        for task in tasks {
            let _ = task.await;
        }
    }
}

/// A task's handle on its own entry.
pub(crate) struct Connection {
    connections: Rc<Connections>,
    id: u64,
}

impl Connection {
    pub(crate) fn set_allowed_by(&self, renewed: AllowedBy) {
        if let Some((allowed_by, _)) = self.connections.open.borrow_mut().get_mut(&self.id) {
            *allowed_by = renewed;
        }
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.connections.open.borrow_mut().remove(&self.id);
    }
}

/// Waits for the next connection, however many attempts fail.
pub(crate) async fn accept(listener: &TcpListener) -> (TcpStream, SocketAddr) {
    loop {
        match listener.accept().await {
            Ok(accepted) => return accepted,
            Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
        }
    }
}
