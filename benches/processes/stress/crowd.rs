//! Many connections and many calls: no reply is lost or crossed, nothing leaks, and every call is in the log.

use std::ops::Range;
use std::thread;
use std::time::Instant;

use super::Findings;
use crate::Result;
use crate::client::{Client, Request};
use crate::home::{self, Home};
use crate::server::ECHO;

const CONNECTIONS: usize = 500;
const CALLS: usize = 1_000_000;
const AT_ONCE: usize = 10;
const TURNS: usize = CALLS / CONNECTIONS / AT_ONCE;
const DRIVERS: usize = 10;

pub fn run(findings: &mut Findings) -> Result {
    let home = Home::new()?;
    let mut clients = (0..CONNECTIONS).map(|number| home.connect(&format!("s{number}"))).collect::<Result<Vec<_>>>()?;
    let began = Instant::now();
    let mut readings = Vec::new();
    for tenth in 0..10 {
        drive(&mut clients, tenth * TURNS / 10..(tenth + 1) * TURNS / 10)?;
        readings.push((home::memory(home.daemon)?, home.descriptors()?));
    }
    let (memory, descriptors) = readings[4];
    println!("  {CALLS} calls over {CONNECTIONS} connections took {:.1?}; each got its own reply", began.elapsed());
    println!("  the daemon's MB and descriptors after each tenth: {readings:.0?}");
    findings.at_most(1.1, home::memory(home.daemon)? / memory, "memory at the end, against halfway");
    findings.at_most(1.01, home.descriptors()? as f64 / descriptors as f64, "descriptors at the end, against halfway");
    drop(clients);
    findings.at_most(32.0, home.descriptors()? as f64, "descriptors once all have left");

    println!("  {}", home.output(&["log", "verify"])?.trim_end());
    let recorded =
        home.output(&["log", "--kind", "call", "--json", "--limit", &(2 * CALLS).to_string()])?.lines().count();
    findings.at_most(0.0, recorded.abs_diff(CALLS) as f64, "calls missing from the log, or doubled");
    Ok(())
}

fn drive(clients: &mut [Client], turns: Range<usize>) -> Result {
    thread::scope(|scope| {
        let drivers: Vec<_> = (clients.chunks_mut(CONNECTIONS / DRIVERS))
            .map(|clients| scope.spawn(|| turns.clone().try_for_each(|turn| take_turn(clients, turn))))
            .collect();
        drivers.into_iter().try_for_each(|driver| driver.join().map_err(|_| "a driver panicked")?)
    })
}

fn take_turn(clients: &mut [Client], turn: usize) -> Result {
    let text = |client: &Client, call| format!("call {call} of turn {turn} by process {}.", client.process.id());
    for client in clients.iter_mut() {
        (0..AT_ONCE).try_for_each(|call| client.requests.queue(&Request::call(ECHO, &text(client, call))))?;
        client.requests.flush()?;
    }
    for client in clients {
        for call in 0..AT_ONCE {
            let sent = text(client, call);
            memchr::memmem::find(client.replies.next_success()?, sent.as_bytes()).ok_or("replies were crossed")?;
        }
    }
    Ok(())
}
