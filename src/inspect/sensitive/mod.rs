//! Finds credentials and personal data in text.

mod masked;

pub use masked::{Masked, MaskedJson};
