//! What the usage statistics are told of a call: sizes and outcomes, never values.
