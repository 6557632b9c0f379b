//! What one connection can do to another's latency, and all of them together to the daemon's memory.

use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::Findings;
use crate::client::{Client, Request, is_refusal};
use crate::home::Home;
use crate::server::{ECHO, RUN_PYTHON, RUN_SQL};
use crate::texts::Text;
use crate::{Result, quantile};

const QUIET_CALLS: usize = 2000;
const QUIET_PAUSE: Duration = Duration::from_millis(2);
const HUGE: usize = 60_000_000;

pub fn run(findings: &mut Findings) -> Result {
    let calls = |texts: Vec<String>| texts.iter().map(|text| Request::call(ECHO, text)).collect::<Vec<_>>();
    let pathological = [
        (RUN_PYTHON, "(".repeat(1_000_000)),
        (RUN_PYTHON, "a[b.c(d, ".repeat(110_000)),
        (RUN_PYTHON, "x = f(y) + 1\n".repeat(75_000)),
        (RUN_SQL, format!("SELECT {}1", "(SELECT ".repeat(120_000))),
        (RUN_SQL, format!("SELECT 1{}", " + 1".repeat(240_000))),
    ];
    let pathological = pathological.iter().map(|(tool, code)| Request::call(*tool, code)).collect();
    for (habit, requests, reads) in [
        ("floods", calls(Text::Prose.pieces(200, 256)?), true),
        ("never reads", calls(Text::Prose.pieces(4000, 256)?), false),
        ("sends 60 MB messages", calls(Text::Source.pieces(HUGE, 1)?), true),
        ("sends pathological code", pathological, true),
    ] {
        let home = Home::new()?;
        let p99 = beside(home.connect("loud")?, &requests, reads, || quiet_p99(&home))?;
        findings.at_most(5.0, p99, &format!("p99 in ms beside a neighbour that {habit}"));
    }
    Ok(())
}

/// Measures while the neighbour sends its requests over and over.
fn beside(neighbour: Client, requests: &[Request], reads: bool, measure: impl FnOnce() -> Result<f64>) -> Result<f64> {
    let Client { requests: mut input, mut replies, process } = neighbour;
    let figure = thread::scope(|scope| {
        scope.spawn(move || requests.iter().cycle().try_for_each(|request| input.queue(request)));
        if reads {
            scope.spawn(|| while replies.next_line().is_ok() {});
        }
        let figure = measure();
        kill(Pid::from_raw(process.id().try_into()?), Signal::SIGKILL)?;
        figure
    });
    drop(replies);
    figure
}

fn quiet_p99(home: &Home) -> Result<f64> {
    let mut client = home.connect("quiet")?;
    let mut times = Vec::new();
    for text in Text::Prose.pieces(200, QUIET_CALLS)? {
        thread::sleep(QUIET_PAUSE);
        let start = Instant::now();
        client.call(&Request::call(ECHO, &text))?;
        times.push(start.elapsed().as_secs_f64() * 1e3);
    }
    Ok(quantile(&mut times, 0.99))
}

pub fn memory_ceiling(findings: &mut Findings) -> Result {
    const CONNECTIONS: usize = 50;
    let (home, request) = (Home::new()?, Request::call(ECHO, &Text::Source.pieces(HUGE, 1)?[0]));
    let mut clients = (0..CONNECTIONS).map(|_| home.connect("greedy")).collect::<Result<Vec<_>>>()?;
    let refusals = thread::scope(|scope| {
        let senders: Vec<_> =
            clients.iter_mut().map(|client| scope.spawn(|| client.attempt(&request).map(is_refusal))).collect();
        senders.into_iter().map(|sender| sender.join().map_err(|_| "a sender panicked")?).collect::<Result<Vec<_>>>()
    })?;
    let refused = refusals.iter().filter(|refused| **refused).count();
    println!("  {CONNECTIONS} connections sent 60 MB at once, and {refused} were told to try again");
    findings.at_most(1200.0, home.peak_memory()?, "the daemon's peak in MB, with limits.memory at 1 GiB");
    clients[0].call(&request)?;
    thread::sleep(Duration::from_secs(2));
    findings.at_most(50.0, crate::home::memory(home.daemon)?, "MB after a rest, with all still connected");
    Ok(())
}
