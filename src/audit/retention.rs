//! Deletes the oldest records, by age and by size, and seals the place where the chain then starts.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension};

use super::keys::{Custody, Key, Keyring};
use super::log::Shared;
use super::record::{Link, Notice};
use super::seal::{Seal, Side};
use super::{AuditError, index, store};
use crate::files::used_bytes;
use crate::{clock, config};

/// Records deleted in one hold of the lock that calls wait for.
const RECORDS_AT_ONCE: i64 = 256;
const TIME_PER_ROUND: Duration = Duration::from_millis(200);
/// Pruning goes one part in this many beyond what a limit asks, so that it is not needed in every round.
const SLACK: u32 = 50;
/// Pruning is itself recorded, so an idle log always has one more record to expire.
const SHORTEST_SLEEP: Duration = Duration::from_secs(3600);

pub struct Retention {
    /// By number. One that could not be unlocked is not asked for again.
    keys: HashMap<usize, Option<Key>>,
}

/// The records that go in one step.
struct Cut {
    through: Link,
    /// The first of them that is not genuine. Backdating a record must not get it removed unnoticed.
    forged: Option<i64>,
}

impl Retention {
    pub fn new(current: Key) -> Self {
        Self { keys: [(current.number, Some(current))].into() }
    }

    /// Returns whether anything was deleted.
    pub fn prune(
        &mut self,
        shared: &Shared,
        reader: &Connection,
        settings: &config::Audit,
    ) -> Result<bool, AuditError> {
        let max_size = settings.max_size.0;
        let oversized = used_bytes(reader)? > max_size;
        if !oversized && time_to_expiry(reader, settings)? != Some(Duration::ZERO) {
            return Ok(false);
        }
        let (keyring, custody) = (Keyring::read(&shared.files.keys)?, Custody::new(settings));
        let cutoff = clock::cautious_now()
            .as_microsecond()
            .saturating_sub(settings.max_age.0.as_micros().try_into().unwrap_or(i64::MAX));
        let deadline = Instant::now() + TIME_PER_ROUND;
        let (mut pruned, mut reported) = (None, false);
        while Instant::now() < deadline {
            let too_large = oversized && used_bytes(reader)? > max_size - max_size / u64::from(SLACK);
            let cutoff = if too_large { i64::MAX } else { cutoff };
            let Some(Cut { through, forged }) = self.next_cut(reader, cutoff, &keyring, &custody)? else { break };
            shared.with_writer(|writer| {
                writer.transaction(|writer| {
                    if let Some(seq) = forged.filter(|_| !reported) {
                        writer
                            .note(&Notice::Gap { reason: format!("record {seq} did not verify when it was pruned") })?;
                    }
                    writer.connection.prepare_cached("DELETE FROM records WHERE seq <= ?")?.execute([through.seq])?;
                    index::forget(&writer.connection, through.seq)?;
                    Seal::new(Side::Start, through, &writer.key).write_start(&writer.connection)
                })
            })?;
            (pruned, reported) = (Some(through.seq), reported || forged.is_some());
        }
        if let Some(through) = pruned {
            shared.with_writer(|writer| writer.note(&Notice::Pruned { through }))?;
        }
        Ok(pruned.is_some())
    }

    /// As many of the first few records as are older than `cutoff`. The newest record always stays.
    fn next_cut(
        &mut self,
        reader: &Connection,
        cutoff: i64,
        keyring: &Keyring,
        custody: &Custody,
    ) -> Result<Option<Cut>, AuditError> {
        let (Some(first), Some(newest)) = (store::first_seq(reader, i64::MIN)?, store::last_link(reader, i64::MAX)?)
        else {
            return Ok(None);
        };
        let mut key =
            |number| self.keys.entry(number).or_insert_with(|| keyring.unlock(number, custody).ok().flatten()).clone();
        let start = Seal::read_start(reader)?;
        let mut previous = start.as_ref().map_or(Some(Link::default()), Seal::link);
        if let Some((seal, key)) = start.and_then(|seal| key(seal.key).map(|key| (seal, key))) {
            previous = previous.filter(|_| seal.is_signed_by(Side::Start, &key));
        }
        let (mut cut, mut text, mut expired) = (None::<Cut>, Vec::new(), true);
        store::scan(reader, first..=first.saturating_add(RECORDS_AT_ONCE - 1), |record, tag| {
            expired &= record.time < cutoff && record.seq < newest.seq;
            if expired {
                let key = keyring.number_for(record.seq).and_then(&mut key);
                let genuine = previous.is_some_and(|previous| {
                    record.write_text(&mut text).is_ok() && key.is_none_or(|key| key.sign(&previous.tag, &text) == tag)
                });
                let through = Link { seq: record.seq, tag };
                cut = Some(Cut {
                    through,
                    forged: cut.take().and_then(|cut| cut.forged).or((!genuine).then_some(record.seq)),
                });
                previous = Some(through);
            }
            Ok::<_, AuditError>(())
        })?;
        Ok(cut)
    }
}

/// How long an idle keeper may sleep.
pub fn next_expiry(reader: &Connection, settings: &config::Audit) -> Option<Duration> {
    time_to_expiry(reader, settings).ok()?.map(|time| time.max(SHORTEST_SLEEP))
}

fn time_to_expiry(reader: &Connection, settings: &config::Audit) -> Result<Option<Duration>, AuditError> {
    let mut statement = reader.prepare_cached("SELECT time FROM records ORDER BY seq LIMIT 1")?;
    let oldest: Option<i64> = statement.query_row([], |row| row.get(0)).optional()?;
    let life = settings.max_age.0.saturating_add(settings.max_age.0 / SLACK);
    let age = |time| {
        Duration::from_micros(clock::cautious_now().as_microsecond().saturating_sub(time).try_into().unwrap_or(0))
    };
    Ok(oldest.map(|time| life.saturating_sub(age(time))))
}
