//! Finds values by the shape of each word.

use super::{Classes, Found, kinds};

pub(super) fn values(text: &str, _name: Option<&str>, wanted: Classes) -> Vec<Found<'static>> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    let found = words.filter_map(|word| {
        let kind = match word.as_bytes() {
            [b'1', b'3'..=b'9', rest @ ..] if rest.len() == 9 && rest.iter().all(u8::is_ascii_digit) => &kinds::PHONE,
            [b'A', b'K', b'I', b'A', rest @ ..] | [b'L', b'T', b'A', b'I', rest @ ..] if rest.len() >= 16 => {
                &kinds::ACCESS_KEY
            }
            [b'g', b'h', b'p', b'_', rest @ ..] if rest.len() >= 36 => &kinds::TOKEN,
            _ => return None,
        };
        let start = word.as_ptr().addr() - text.as_ptr().addr();
        wanted.contains(kind.class).then_some(Found { range: start..start + word.len(), kind })
    });
    found.collect()
}
