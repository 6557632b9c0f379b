//! Times as people type them.

use jiff::civil::{DateTime, Time};
use jiff::{Span, Timestamp, ZonedDateTime};

const EXPECTED: &str =
    "expected a time such as 10m, 2h, 7d, today, yesterday, 14:30, 2026-03-01 or \"2026-03-01 14:30\"";

pub fn parse(text: &str) -> Result<Timestamp, &'static str> {
    relative_to(text.trim(), &ZonedDateTime::now()).ok_or(EXPECTED)
}

/// A length of time counts back from `now`. A time without an offset is in the zone of `now`.
fn relative_to(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    if let Ok(instant) = text.parse() {
        return Some(instant);
    }
    let words = text.to_ascii_lowercase();
    if let Ok(span) = words.parse::<Span>() {
        return Some(now.checked_sub(span.abs()).ok()?.timestamp());
    }
    let (day, clock) = words.split_once(' ').unwrap_or((&words, "00:00"));
    let local = match day {
        "now" if day == words => return Some(now.timestamp()),
        "today" => now.date().to_datetime(time_of_day(clock)?),
        "yesterday" => now.date().yesterday().ok()?.to_datetime(time_of_day(clock)?),
        _ => text.parse::<DateTime>().ok().or_else(|| Some(now.date().to_datetime(time_of_day(text)?)))?,
    };
    now.time_zone().to_timestamp(local).ok()
}

/// A bare number such as `10` is more likely a length of time without its unit than an hour.
fn time_of_day(text: &str) -> Option<Time> {
    let hour_digits = text.find(':')?;
    if hour_digits == 1 { format!("0{text}").parse().ok() } else { text.parse().ok() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn now() -> ZonedDateTime {
        "2026-03-10T09:15:00+08:00[+08:00]".parse().unwrap()
    }

    #[test]
    fn times_are_read_in_the_local_zone() {
        for (text, expected) in [
            ("now", "2026-03-10T01:15:00Z"),
            ("10m", "2026-03-10T01:05:00Z"),
            ("-10m", "2026-03-10T01:05:00Z"),
            ("1h30m", "2026-03-09T23:45:00Z"),
            ("2 days ago", "2026-03-08T01:15:00Z"),
            ("1w", "2026-03-03T01:15:00Z"),
            ("today", "2026-03-09T16:00:00Z"),
            ("Yesterday", "2026-03-08T16:00:00Z"),
            ("yesterday 14:30", "2026-03-09T06:30:00Z"),
            ("8:05", "2026-03-10T00:05:00Z"),
            ("2026-03-01", "2026-02-28T16:00:00Z"),
            ("2026-03-01 14:30", "2026-03-01T06:30:00Z"),
            ("2026-03-01T14:30:00.5Z", "2026-03-01T14:30:00.5Z"),
        ] {
            assert_eq!(relative_to(text, &now()), Some(expected.parse().unwrap()), "{text}");
        }
    }

    #[test]
    fn other_text_is_refused() {
        for text in ["", "10", "soon", "2026-13-01", "25:00", "today noon", "now 10:00", "19998y"] {
            assert_eq!(relative_to(text, &now()), None, "{text}");
        }
    }
}
