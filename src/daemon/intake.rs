//! Takes a peer's lines in, and holds large ones to their user's share of memory.

use super::link::Link;
use super::quota::Slot;
use super::stream::Stream;
use crate::mcp::{Fault, Frame, Unreadable};
use crate::relay::Relay;

/// Smaller messages are not counted against `limits.memory`.
const LARGE: usize = 256 << 10;

/// Hands a peer's complete lines to the relay, as far as the user's memory allows. True if there were any.
pub fn feed<'daemon>(
    stream: &mut Stream,
    memory_elsewhere: usize,
    slot: &Slot,
    relay: &mut Relay<Link<'daemon>>,
    deliver: fn(&mut Relay<Link<'daemon>>, Frame<'_>),
    is_ready: fn(&Relay<Link<'daemon>>) -> bool,
) -> bool {
    let limits = &relay.host.policy.config.limits;
    let (max_size, max_memory, max_values) =
        (limits.message_size.bytes(), limits.memory.bytes(), limits.message_values);
    let memory = memory_elsewhere + stream.memory();
    let mut heard = false;
    while is_ready(relay) {
        let frame = match stream.lines.next(max_size) {
            Some(Frame::Line(line))
                if line.len() > LARGE && !slot.charge(memory + parsed_size(line, max_values), max_memory) =>
            {
                Frame::Skipped(Unreadable::of(line, Fault::NoRoom))
            }
            Some(frame) => frame,
            None => {
                let memory = memory_elsewhere + stream.memory();
                if !slot.charge(if memory > LARGE { memory } else { 0 }, max_memory) && stream.lines.buffered() > LARGE
                {
                    stream.lines.skip(Fault::NoRoom);
                }
                break;
            }
        };
        deliver(relay, frame);
        heard = true;
    }
    heard
}

/// About what a line takes while it is parsed, masked and written out again.
fn parsed_size(line: &[u8], max_values: usize) -> usize {
    3 * line.len() + 100 * memchr::memchr3_iter(b',', b'[', b'{', line).take(max_values).count()
}
