//! Deletes the oldest records, by age and by size, and seals the place where the chain then starts.

use std::time::{Duration, Instant};

use rusqlite::{Connection, OptionalExtension};

use super::log::Shared;
use super::record::{self, Link, Notice};
use super::seal::{Seal, Side};
use super::{AuditError, index};
use crate::config;

/// Records deleted in one hold of the lock that calls wait for.
const RECORDS_AT_ONCE: i64 = 256;
const TIME_PER_ROUND: Duration = Duration::from_millis(150);
/// A limit may be passed by one part in this many before pruning starts, so that it is not done in every round.
const SLACK: u32 = 50;
/// Pruning is itself recorded, so an idle log always has one more record to expire.
const SHORTEST_SLEEP: Duration = Duration::from_secs(3600);

/// Returns whether anything was deleted.
pub fn prune(shared: &Shared, reader: &Connection, settings: &config::Audit) -> Result<bool, AuditError> {
    let max_size = settings.max_size.0;
    let overdue = time_to_expiry(reader, settings)? == Some(Duration::ZERO);
    let oversized = used_bytes(reader)? > max_size;
    if !overdue && !oversized {
        return Ok(false);
    }
    let cutoff = record::now().saturating_sub(i64::try_from(settings.max_age.0.as_micros()).unwrap_or(i64::MAX));
    let deadline = Instant::now() + TIME_PER_ROUND;
    let mut through = None;
    while Instant::now() < deadline {
        let too_large = oversized && used_bytes(reader)? > max_size - max_size / u64::from(SLACK);
        let Some(link) = next_cut(reader, if too_large { i64::MAX } else { cutoff })? else { break };
        shared.with_writer(|writer| {
            writer.transaction(|writer| {
                writer.connection.prepare_cached("DELETE FROM records WHERE seq <= ?")?.execute([link.seq])?;
                index::forget(&writer.connection, link.seq)?;
                Seal::new(Side::Start, link, &writer.key).write_start(&writer.connection)
            })
        })?;
        through = Some(link.seq);
    }
    if let Some(through) = through {
        shared.with_writer(|writer| writer.note(&Notice::Pruned { through }))?;
    }
    Ok(through.is_some())
}

/// The last of the first few records that are all older than `cutoff`. The newest record always stays.
fn next_cut(reader: &Connection, cutoff: i64) -> Result<Option<Link>, AuditError> {
    let mut statement = reader.prepare_cached(
        "SELECT seq, time, tag FROM records WHERE seq < (SELECT max(seq) FROM records) ORDER BY seq LIMIT ?",
    )?;
    let mut rows = statement.query([RECORDS_AT_ONCE])?;
    let mut cut = None;
    while let Some(row) = rows.next()? {
        if row.get::<_, i64>(1)? >= cutoff {
            break;
        }
        cut = Some(Link { seq: row.get(0)?, tag: row.get(2)? });
    }
    Ok(cut)
}

/// How long an idle keeper may sleep.
pub fn next_expiry(reader: &Connection, settings: &config::Audit) -> Option<Duration> {
    time_to_expiry(reader, settings).ok()?.map(|time| time.max(SHORTEST_SLEEP))
}

fn time_to_expiry(reader: &Connection, settings: &config::Audit) -> Result<Option<Duration>, AuditError> {
    let mut statement = reader.prepare_cached("SELECT time FROM records ORDER BY seq LIMIT 1")?;
    let oldest: Option<i64> = statement.query_row([], |row| row.get(0)).optional()?;
    let life = settings.max_age.0.saturating_add(settings.max_age.0 / SLACK);
    Ok(oldest.map(|time| {
        life.saturating_sub(Duration::from_micros(record::now().saturating_sub(time).try_into().unwrap_or(0)))
    }))
}

/// Pages that pruning has freed are reused, and don't count.
pub fn used_bytes(reader: &Connection) -> Result<u64, AuditError> {
    let mut statement = reader.prepare_cached(
        "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
    )?;
    Ok(statement.query_row([], |row| row.get::<_, i64>(0))?.cast_unsigned())
}
