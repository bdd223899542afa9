//! Measures the filtered network beside pasta and slirp4netns, between test hosts with no route out.
//!
//! The clients are threads of the benchmark that make their sockets in each contender's network.

use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use boundary_tests::network::{HOST, NAME_SERVER, NetworkNamespace, SITE, Server, enter_new_host};
use boundary_tests::{await_value, processes};
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, setrlimit};

use crate::footprint::measure_idle;
use crate::stats::{Contender, Results, interleave};
use crate::subject::{Bench, Running, SLEEPER, stop_all};

const PLAIN: &str = "boundary run --quiet --sandbox";
/// The denial of a name makes the gateway read each HTTP request, as an allowance by name would.
pub const FILTERED: &str =
    "boundary run --quiet --sandbox --allow-host 192.0.2.10:80,5001-5003 --deny-host example.net";

pub const HTTP_PORT: u16 = 80;
pub const UPLOAD_PORT: u16 = 5001;
pub const DOWNLOAD_PORT: u16 = 5002;
const CROWD_PORT: u16 = 5003;

const BLOCK_BYTES: usize = 128 * 1024;
const TRANSFER_BYTES: usize = 256 << 20;
const CROWD: usize = 2000;
const REQUEST: &[u8] = b"GET / HTTP/1.1\r\nHost: 192.0.2.10\r\n\r\n";
const RESPONSE: &[u8] = b"HTTP/1.1 204 No Content\r\n\r\n";

type Client = fn() -> io::Result<()>;
type Networks = [(&'static str, NetworkNamespace); 4];

pub fn measure(bench: &Bench) {
    let mut files = getrlimit(Resource::Nofile);
    files.current = files.maximum;
    setrlimit(Resource::Nofile, files).unwrap();
    // Only this thread moves to the test host, so later sections are not affected.
    thread::scope(|scope| {
        scope.spawn(|| {
            let world = enter_new_host();
            compare_traffic(bench, &world);
            compare_with_plain_sandbox(bench);
        });
    });
}

fn compare_traffic(bench: &Bench, world: &NetworkNamespace) {
    world.within(start_servers);
    let (instances, networks) = start_contenders(bench);

    for (title, transfer) in [("upload", upload as Client), ("download", download)] {
        println!("{} MiB, {title}", TRANSFER_BYTES >> 20);
        let results = compare(&networks, 11, transfer);
        for peer in ["no gateway", "pasta", "slirp4netns"] {
            let ratio = results.median(peer) / results.median("filtered");
            println!("=> throughput of {title}, filtered / {peer}: {ratio:.2}x");
        }
    }
    println!("a connection with one short exchange");
    let results = compare(&networks, 2000, exchange);
    for peer in ["pasta", "slirp4netns"] {
        results.print_ratio("filtered", peer);
    }
    let (_, filtered) = &networks[1];
    let server = world.within(|| Server::listen(SITE, CROWD_PORT));
    let began = Instant::now();
    filtered.within(|| serve_crowd(&server));
    let time = began.elapsed();
    println!("=> {CROWD} connections at once: all served in {time:.0?}");
    // Under pasta a workload is PID 1 of a namespace, where TERM has no effect.
    for workload in processes::named("sleep") {
        kill_process(Pid::from_raw(workload.pid).unwrap(), Signal::KILL).unwrap();
    }
    stop_all(instances);
}

fn start_contenders(bench: &Bench) -> (Vec<Running>, Networks) {
    // The test host has no default route from which pasta could learn these. With its default MTU,
    // pasta stalls or resets a fast upload.
    let pasta = format!(
        "pasta --quiet --mtu 9000 --runas 0:0 --config-net --ipv4-only --interface veth0 --address {HOST} \
         --netmask 24 --gateway {NAME_SERVER} --dns none --no-map-gw -t none -u none -T none -U none --"
    );
    let mut instances = Vec::new();
    let mut workloads = Vec::new();
    for wrapper in ["env", FILTERED, &pasta, "unshare --net"] {
        instances.push(bench.start(wrapper, SLEEPER));
        workloads.push(await_value("the workload", || {
            Some(processes::named("sleep").get(workloads.len())?.pid)
        }));
    }
    let slirp = format!(
        "exec slirp4netns --configure --mtu=65520 --ready-fd=3 {} tap0 3>&1 >/dev/null 2>&1",
        workloads[3]
    );
    instances.push(bench.start("env", &slirp));
    let network = |index: usize| NetworkNamespace::of_process(workloads[index]);
    let networks = [
        ("no gateway", network(0)),
        ("filtered", network(1)),
        ("pasta", network(2)),
        ("slirp4netns", network(3)),
    ];
    (instances, networks)
}

fn compare(networks: &Networks, rounds: usize, client: Client) -> Results {
    let mut contenders: Vec<Contender<'_>> = Vec::new();
    for (name, network) in networks {
        let round = move || network.within(|| time_client(name, client));
        contenders.push((name, Box::new(round)));
    }
    interleave(rounds, contenders)
}

/// pasta now and then resets or stalls an upload, so it may try again. Any other failure ends the benchmark.
fn time_client(contender: &str, client: Client) -> Duration {
    for _ in 0..10 {
        let began = Instant::now();
        match client() {
            Ok(()) => return began.elapsed(),
            Err(error) if contender == "pasta" => println!("NOTE: pasta failed a round: {error}"),
            Err(error) => panic!("{contender}: {error}"),
        }
    }
    panic!("{contender} keeps failing");
}

pub fn start_servers() {
    serve(UPLOAD_PORT, |stream| {
        receive_transfer(stream)?;
        stream.write_all(b".")
    });
    serve(DOWNLOAD_PORT, send_transfer);
    serve(HTTP_PORT, |stream| {
        stream.read_exact(&mut [0; REQUEST.len()])?;
        stream.write_all(RESPONSE)
    });
}

fn serve(port: u16, answer: fn(&mut TcpStream) -> io::Result<()>) {
    let listener = TcpListener::bind((SITE, port)).unwrap();
    thread::spawn(move || {
        for stream in listener.incoming() {
            // The client sees a failure too, and knows which contender caused it.
            let _ = answer(&mut with_timeouts(stream.unwrap()));
        }
    });
}

/// A transfer that pasta has stalled must fail, so that its round is run again.
fn with_timeouts(stream: TcpStream) -> TcpStream {
    let timeout = Some(Duration::from_secs(2));
    stream.set_read_timeout(timeout).unwrap();
    stream.set_write_timeout(timeout).unwrap();
    stream
}

fn upload() -> io::Result<()> {
    let mut stream = with_timeouts(TcpStream::connect((SITE, UPLOAD_PORT))?);
    send_transfer(&mut stream)?;
    stream.read_exact(&mut [0])
}

fn download() -> io::Result<()> {
    receive_transfer(&mut with_timeouts(TcpStream::connect((
        SITE,
        DOWNLOAD_PORT,
    ))?))
}

fn send_transfer(stream: &mut TcpStream) -> io::Result<()> {
    let block = vec![0; BLOCK_BYTES];
    for _ in 0..TRANSFER_BYTES / BLOCK_BYTES {
        stream.write_all(&block)?;
    }
    Ok(())
}

fn receive_transfer(stream: &mut TcpStream) -> io::Result<()> {
    let mut block = vec![0; BLOCK_BYTES];
    for _ in 0..TRANSFER_BYTES / BLOCK_BYTES {
        stream.read_exact(&mut block)?;
    }
    Ok(())
}

fn exchange() -> io::Result<()> {
    let mut stream = TcpStream::connect((SITE, HTTP_PORT))?;
    stream.write_all(REQUEST)?;
    stream.read_exact(&mut [0; RESPONSE.len()])
}

/// Opens all the connections, and then sends a byte each way on each.
fn serve_crowd(server: &Server) {
    let mut connections = Vec::new();
    for _ in 0..CROWD {
        let client = TcpStream::connect(server.address()).unwrap();
        connections.push((client, server.accept()));
    }
    for (client, accepted) in &connections {
        for (mut from, mut to) in [(client, accepted), (accepted, client)] {
            from.write_all(b".").unwrap();
            to.read_exact(&mut [0]).unwrap();
        }
    }
}

fn compare_with_plain_sandbox(bench: &Bench) {
    println!("the start and end of /bin/true");
    let contenders = vec![
        ("filtered", bench.timed(&format!("{FILTERED} /bin/true"))),
        ("plain sandbox", bench.timed(&format!("{PLAIN} /bin/true"))),
    ];
    interleave(500, contenders).print_ratio("filtered", "plain sandbox");
    let filtered = measure_idle(bench, "filtered", FILTERED);
    let plain = measure_idle(bench, "plain", PLAIN);
    println!("=> more memory each: {} KiB", filtered - plain);
}
