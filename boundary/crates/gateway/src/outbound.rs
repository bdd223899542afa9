//! Decides on each attempt to leave the sandbox, and carries the connections that are allowed.

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use boundary_report::DenialReason;
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::connections::{AllowedBy, Connection};
use crate::gateway::Gateway;
use crate::inspect::Inspector;
use crate::interception::{Handshake, Handshakes, Packet, PacketLog};
use crate::meter::Meter;
use crate::proxy::{self, Failure, Route};
use crate::relay::{Filter, Transfer};
use crate::request_check::RequestCheck;
use crate::rules::Destination;

/// A destination that stays silent for this long is reported as having refused. A client's kernel
/// gives up at about the same time.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(120);

/// Answers the packets that the firewall holds back, for as long as the gateway lives.
pub(crate) async fn serve(gateway: Rc<Gateway>, packets: PacketLog, handshakes: Rc<Handshakes>) {
    loop {
        match packets.next().await {
            Packet::Syn(syn) => {
                if let Some(handshake) = handshakes.begin(syn) {
                    admit(&gateway, handshake);
                }
            }
            Packet::NotTcp { address, port } => {
                let host = gateway.destination_of(SocketAddr::new(address, 0)).host();
                gateway.count_denial(&host, port, DenialReason::NotTcp);
            }
        }
    }
}

/// Starts the connection's task if it is allowed. Otherwise the handshake is dropped, which refuses
/// it.
fn admit(gateway: &Rc<Gateway>, handshake: Handshake) {
    let asked = gateway.destination_of(handshake.destination());
    let mut decision = gateway.rules.borrow().check_connection(&asked);
    if decision.is_ok() && gateway.connections.is_full() {
        decision = Err(DenialReason::Limit);
    }
    match decision {
        Ok(name) => {
            let allowed = asked.with_name(name.cloned());
            gateway
                .connections
                .spawn(AllowedBy::Rules(asked.clone()), |connection| {
                    carry(Rc::clone(gateway), connection, handshake, asked, allowed)
                });
        }
        Err(reason) => gateway.count_denial(&asked.host(), Some(asked.port), reason),
    }
}

/// `asked` has all the names of the address, and `destination` the one under which it is allowed.
async fn carry(
    gateway: Rc<Gateway>,
    connection: Connection,
    handshake: Handshake,
    asked: Destination,
    destination: Destination,
) {
    let (host, port) = (destination.host(), destination.port);
    let (outside, route) = match timeout(CONNECT_TIMEOUT, connect(&gateway, &destination)).await {
        Ok(Ok(connected)) => connected,
        Ok(Err(Failure::RefusedByProxy)) => {
            return gateway.count_denial(&host, Some(port), DenialReason::Proxy);
        }
        Ok(Err(Failure::Unreachable)) | Err(_) => return,
    };
    let sending = gateway.relay.begin_sending();
    let given_address = handshake.destination().ip();
    let Some(inside) = handshake.accept().await else {
        return;
    };

    let meter = Meter::new(&gateway.ledger, host, port);
    let inspector = match route {
        Route::Requests(rewriting) => Some(Inspector::for_proxy(rewriting)),
        Route::Stream if gateway.rules.borrow().depends_on_server_name(&destination) => {
            Some(Inspector::default())
        }
        Route::Stream => None,
    };
    let mut check = inspector.map(|inspector| RequestCheck {
        gateway: &gateway,
        connection: &connection,
        meter: &meter,
        destination,
        given_address,
        inspector,
        memory: gateway.connections.inspection_memory.new_share(),
        named: Vec::new(),
    });
    if check.is_none() {
        meter.record();
        if asked.is_web() {
            // We will never know which host it names, should the rules come to tell them apart.
            connection.set_allowed_by(AllowedBy::AllOf(asked.each_possible_host()));
        }
    }
    let transfer = Transfer {
        inside,
        outside,
        sending,
        meter: Some(&meter),
        filter: check.as_mut().map(|check| check as &mut dyn Filter),
    };
    gateway.relay.run(transfer).await;
}

async fn connect(
    gateway: &Gateway,
    destination: &Destination,
) -> Result<(TcpStream, Route), Failure> {
    if let Some(proxy) = gateway.proxies.choose(destination) {
        // Few connections take this way, and the state for it would make every task larger.
        return Box::pin(proxy::connect(proxy, destination)).await;
    }
    let address = destination.address.ok_or(Failure::Unreachable)?;
    let stream = TcpStream::connect((address.ip, destination.port)).await?;
    Ok((stream, Route::Stream))
}
