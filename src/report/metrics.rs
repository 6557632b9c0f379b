//! Prometheus metrics, and the listener that serves them. Anyone who can connect may read them, so
//! they name servers and rules, but no user, session or tool.

use std::collections::HashSet;
use std::io::{self, ErrorKind, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::{Registry, Unit};

use super::clipped;
use super::statistics::{OTHER, status_name, verdict_name};
use crate::event::{Entry, Event, Origin};
use crate::threads::{Errand, lock};
use crate::usage::{MICROS_EDGES, Usage};

const MOST_SERVERS: usize = 256;
const MOST_CLIENTS: usize = 8;
const LONGEST_REQUEST: usize = 8192;
const CLIENT_TIME: Duration = Duration::from_secs(5);

type Label = (&'static str, &'static str);
/// The server, and further labels.
type Labels<const MORE: usize> = ([(&'static str, Arc<str>); 1], [Label; MORE]);

pub struct Metrics {
    wanted: AtomicBool,
    listener: Mutex<Result<Option<Listener>, String>>,
    registry: Arc<Registry>,
    servers: Mutex<HashSet<Arc<str>>>,
    calls: Family<Labels<1>, Counter>,
    findings: Family<Labels<1>, Counter>,
    results: Family<Labels<1>, Counter>,
    events: Family<Labels<1>, Counter>,
    durations: Family<[(&'static str, Arc<str>); 1], Histogram>,
}

struct Listener {
    address: SocketAddr,
    socket: Arc<TcpListener>,
    accepting: Errand,
}

impl Metrics {
    pub fn new() -> Self {
        let [calls, findings, results, events] = std::array::from_fn(|_| Family::default());
        let durations: Family<_, Histogram> =
            Family::new_with_constructor(|| Histogram::new(MICROS_EDGES.iter().map(|micros| *micros as f64 / 1e6)));
        let mut registry = Registry::with_prefix("mcpmoat");
        registry.register("calls", "Calls, by verdict", calls.clone());
        registry.register("findings", "Calls and results that met a rule", findings.clone());
        registry.register("results", "Forwarded calls, by how they ended", results.clone());
        registry.register("events", "Starts, exits, breaker trips and other events", events.clone());
        registry.register_with_unit(
            "call_duration",
            "Time from a call to its result",
            Unit::Seconds,
            durations.clone(),
        );
        let (wanted, servers) = Default::default();
        Self {
            wanted,
            listener: Mutex::new(Ok(None)),
            registry: Arc::new(registry),
            servers,
            calls,
            findings,
            results,
            events,
            durations,
        }
    }

    pub fn observe(&self, entry: &Entry) {
        if !self.wanted.load(Ordering::Relaxed) {
            return;
        }
        let server = self.server(&entry.origin);
        let count = |family: &Family<Labels<1>, Counter>, label| {
            family.get_or_create(&(server.clone(), [label])).inc();
        };
        let kind = match &entry.event {
            Event::Call(call) => {
                call.rules.iter().for_each(|rule| count(&self.findings, ("rule", rule.id)));
                return count(&self.calls, ("verdict", verdict_name(call.verdict, call.monitor)));
            }
            Event::Outcome { status, rules, .. } => {
                rules.iter().for_each(|rule| count(&self.findings, ("rule", rule.id)));
                return count(&self.results, ("status", status_name(*status)));
            }
            Event::Start { .. } => "start",
            Event::Exit { .. } => "exit",
            Event::Host { allowed: false, .. } => "host-refused",
            Event::Malformed { .. } => "malformed",
            Event::Changed { .. } => "changed",
            Event::Trip { .. } => "trip",
            Event::Reset { .. } => "reset",
            _ => return,
        };
        count(&self.events, ("kind", kind));
    }

    pub fn time(&self, usage: &Usage) {
        if self.wanted.load(Ordering::Relaxed) && usage.was_forwarded() {
            self.durations.get_or_create(&self.server(&usage.origin)).observe(usage.micros as f64 / 1e6);
        }
    }

    fn server(&self, origin: &Origin) -> [(&'static str, Arc<str>); 1] {
        let name = origin.server.as_ref().map_or("", |name| clipped(name.as_str()));
        let mut servers = lock(&self.servers);
        let name = if servers.len() < MOST_SERVERS || servers.contains(name) { name } else { OTHER };
        let known = servers.get(name).cloned();
        [(
            "server",
            known.unwrap_or_else(|| {
                let name = Arc::from(name);
                servers.insert(Arc::clone(&name));
                name
            }),
        )]
    }

    pub fn listen(&self, address: Option<SocketAddr>) {
        self.wanted.store(address.is_some(), Ordering::Relaxed);
        let mut listener = lock(&self.listener);
        if listener.as_ref().is_ok_and(|listener| listener.as_ref().map(|listener| listener.address) == address) {
            return;
        }
        if let Ok(Some(old)) = std::mem::replace(&mut *listener, Ok(None)) {
            old.stop();
        }
        if let Some(address) = address {
            let started = Listener::start(address, Arc::clone(&self.registry));
            *listener = started
                .map(Some)
                .map_err(|error| format!("can't listen on {address}: {error}"))
                .inspect_err(|problem| tracing::error!("metrics: {problem}"));
        }
    }

    pub fn problem(&self) -> Option<String> {
        lock(&self.listener).as_ref().err().cloned()
    }
}

impl Listener {
    fn start(address: SocketAddr, registry: Arc<Registry>) -> io::Result<Self> {
        let socket = Arc::new(TcpListener::bind(address)?);
        let accepting = Errand::spawn("metrics", {
            let socket = Arc::clone(&socket);
            move || accept(&socket, &registry)
        })?;
        Ok(Self { address, socket, accepting })
    }

    fn stop(self) {
        // On Linux this ends a blocked `accept`.
        if rustix::net::shutdown(&self.socket, rustix::net::Shutdown::Read).is_ok() {
            self.accepting.wait_until(Instant::now() + CLIENT_TIME);
        }
    }
}

fn accept(socket: &TcpListener, registry: &Arc<Registry>) {
    let seats = Arc::new(());
    for client in socket.incoming() {
        match client {
            Ok(client) if Arc::strong_count(&seats) <= MOST_CLIENTS => {
                let (registry, seat) = (Arc::clone(registry), Arc::clone(&seats));
                // Without a thread the client is turned away, and its failures are its own.
                let _ = thread::Builder::new()
                    .name("metrics".into())
                    .spawn(move || (answer(client, &registry), drop(seat)));
            }
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::InvalidInput => return,
            // Descriptors or memory have run out, for now.
            Err(_) => thread::sleep(Duration::from_millis(100)),
        }
    }
}

fn answer(mut client: TcpStream, registry: &Registry) -> io::Result<()> {
    let deadline = Instant::now() + CLIENT_TIME;
    // A timeout of zero is an error, which ends the exchange.
    let time_left = || Some(deadline.saturating_duration_since(Instant::now()));
    let (mut request, mut length) = ([0; LONGEST_REQUEST], 0);
    while memchr::memmem::find(&request[..length], b"\r\n\r\n").is_none() {
        client.set_read_timeout(time_left())?;
        match client.read(&mut request[length..])? {
            0 => return Ok(()),
            read => length += read,
        }
    }
    let mut body = String::new();
    let status = if request.starts_with(b"GET /metrics ") || request.starts_with(b"GET /metrics?") {
        text::encode(&mut body, registry).map_err(io::Error::other)?;
        "200 OK\r\nContent-Type: application/openmetrics-text; version=1.0.0; charset=utf-8"
    } else {
        "404 Not Found"
    };
    let response = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len());
    let mut unsent = response.as_bytes();
    while !unsent.is_empty() {
        client.set_write_timeout(time_left())?;
        unsent = &unsent[client.write(unsent)?..];
    }
    Ok(())
}
