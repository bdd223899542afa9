//! The life of the gateway's process: it sets itself up, serves, and finishes when it is told to.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::rc::Rc;

use boundary_report::Cause;
use boundary_report::event::{Layer, LogEvent};
use boundary_supervisor::event_log::EventLog;
use boundary_sys::error::{Step, StepError};
use boundary_sys::signal::{Signal, unblock};
use futures_util::StreamExt;
use rustix::net::{Shutdown, shutdown};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use signal_hook_tokio::Signals;
use tokio::net::{TcpListener, UdpSocket, UnixDatagram, UnixListener};
use tokio::task::{LocalSet, spawn_local, yield_now};
use tokio::time::timeout;

use crate::configurator::Configurator;
use crate::connections::{Connections, accept};
use crate::gateway::Gateway;
use crate::host_routes::HostRoutes;
use crate::interception::{DNS_PORT, Handshakes, InterceptingSockets, PacketLog, SandboxSockets};
use crate::ledger::Ledger;
use crate::link::{self, DRAIN_TIMEOUT, GatewayEnd};
use crate::name_server::NameServer;
use crate::proxy::Proxies;
use crate::relay::Relay;
use crate::settings::Changes;
use crate::{control, outbound, privileges};

const START: &str = "start the gateway";

/// What a gateway starts with.
pub struct Launch<'a> {
    pub changes: Changes,
    pub proxies: Proxies,
    pub event_log: EventLog,
    pub link: &'a GatewayEnd,
    /// The requests of `boundary net` arrive at this listening socket, which must not block.
    pub control: Option<BorrowedFd<'a>>,
    /// This socket becomes readable when our parent has died, or wants us to end.
    pub parent: BorrowedFd<'a>,
}

/// Runs the gateway in this process, which must have one thread, until it is told to finish.
pub fn serve(launch: Launch<'_>) {
    let link = &launch.link.socket;
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let served = runtime
        .step(START)
        .and_then(|runtime| LocalSet::new().block_on(&runtime, run(launch)));
    if let Err(error) = served {
        link::answer(link, &Err(error));
    }
}

async fn run(launch: Launch<'_>) -> Result<(), StepError> {
    let link = &launch.link.socket;
    // All that does not need the sandbox comes first, while the boundary process is still making it.
    let event_log = launch.event_log.of(Layer::Gateway);
    let signals = Signals::new([Signal::TERM.number()]).step(START)?;
    unblock(Signal::TERM);
    let connections = Rc::new(Connections::new());
    let relay = Relay::new().step(START)?;
    let host_routes = HostRoutes::open()?;
    let ledger = launch.link.ledger.try_clone().step(START)?;
    let control = launch
        .control
        .map(control_listener)
        .transpose()
        .step(START)?;
    let parent_is_done = message_or_end(launch.parent).step(START)?;
    privileges::restrict_files()?;

    let Some(namespaces) = link::receive_namespaces(link) else {
        return Ok(());
    };
    let tree_is_gone = message_or_end(link.as_fd()).step(START)?;
    if let Some(user) = &namespaces.user {
        // This gives us the capabilities to configure the sandbox's network, and none on the host.
        move_into_link_name_space(user.as_fd(), Some(LinkNameSpaceType::User))
            .step("enter the sandbox's user namespace")?;
    }
    let (sandbox_sockets, intercepting) = SandboxSockets::start(namespaces.network)?;
    privileges::drop_capabilities(namespaces.user.is_none())?;
    privileges::restrict_calls()?;

    let gateway = Rc::new(Gateway {
        rules: RefCell::default(),
        address_book: RefCell::default(),
        ledger: RefCell::new(Ledger::new(ledger, event_log)),
        connections,
        relay,
        proxies: launch.proxies,
        host_routes,
        sandbox_sockets,
    });
    gateway
        .ledger
        .borrow_mut()
        .event_log
        .started("filtered network");
    let mut configurator = Configurator::new(Rc::clone(&gateway));
    configurator.apply(&launch.changes).await?;
    serve_sandbox(&gateway, intercepting).step(START)?;
    spawn_local(log_stop_request(Rc::clone(&gateway), signals));
    link::answer(link, &Ok(configurator.published_ports()));

    let serve_control = async {
        match control {
            Some(listener) => control::serve(listener, &mut configurator).await,
            None => std::future::pending().await,
        }
    };
    tokio::select! {
        () = serve_control => {}
        () = tree_is_gone => {}
        () = parent_is_done => {}
    }
    finish(&gateway, configurator).await;
    // The report can be written while this process is still being taken down.
    let _ = shutdown(link, Shutdown::Both);
    Ok(())
}

fn control_listener(socket: BorrowedFd<'_>) -> io::Result<UnixListener> {
    UnixListener::from_std(socket.try_clone_to_owned()?.into())
}

/// Returns a future that ends when the socket has a message or is closed.
fn message_or_end(socket: BorrowedFd<'_>) -> io::Result<impl Future<Output = ()> + use<>> {
    let socket = std::os::unix::net::UnixDatagram::from(socket.try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let socket = UnixDatagram::from_std(socket)?;
    Ok(async move {
        let _ = socket.recv(&mut [0]).await;
    })
}

/// Starts the tasks that answer the sandbox.
fn serve_sandbox(gateway: &Rc<Gateway>, sockets: InterceptingSockets) -> io::Result<()> {
    let handshakes = Rc::new(sockets.handshakes);
    let name_server = Rc::new(NameServer::new(Rc::clone(gateway)));
    let packets = PacketLog::new(sockets.packet_log)?;
    spawn_local(outbound::serve(
        Rc::clone(gateway),
        packets,
        Rc::clone(&handshakes),
    ));
    spawn_local(Rc::clone(&name_server).serve_udp(UdpSocket::from_std(sockets.name_server)?));
    for listener in sockets.listeners {
        let listener = TcpListener::from_std(listener)?;
        spawn_local(sort_connections(
            listener,
            Rc::clone(&handshakes),
            Rc::clone(&name_server),
        ));
    }
    Ok(())
}

/// Tells the connections that were made to the name server from those that were intercepted.
async fn sort_connections(
    listener: TcpListener,
    handshakes: Rc<Handshakes>,
    name_server: Rc<NameServer>,
) {
    loop {
        let (stream, source) = accept(&listener).await;
        let Ok(destination) = stream.local_addr() else {
            continue;
        };
        if destination.ip().is_loopback() && destination.port() == DNS_PORT {
            name_server.serve_tcp(stream);
        } else {
            handshakes.deliver(stream, source, destination);
        }
        // An `accept` that finds nothing is slow, so a lone connection's first bytes go before it.
        // With several, a pause after each could leave the last ones waiting until they time out.
        if !handshakes.has_several() {
            yield_now().await;
        }
    }
}

/// A service manager sends TERM to every process of a service. The commands need their network
/// throughout the grace period, so the gateway only notes it.
async fn log_stop_request(gateway: Rc<Gateway>, mut signals: Signals) {
    if signals.next().await.is_some() {
        let cause = Cause::Signal;
        gateway
            .ledger
            .borrow_mut()
            .event_log
            .record(LogEvent::StopRequested { cause });
    }
}

/// Delivers what the commands wrote before they ended, and closes everything.
async fn finish(gateway: &Gateway, configurator: Configurator) {
    // This lets the tasks see the last things that the commands did.
    yield_now().await;
    drop(configurator);
    let _ = timeout(DRAIN_TIMEOUT, gateway.relay.all_sent()).await;
    gateway.connections.close_where(|_| true).await;
    let mut ledger = gateway.ledger.borrow_mut();
    ledger.complete();
    ledger.event_log.record(LogEvent::LayerExited);
}
