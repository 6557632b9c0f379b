//! Starts a process under the kernel's confinement.

mod error;
mod spec;

pub use error::SandboxError;
pub use spec::{Access, Grant, Layers, NetworkPolicy, Spec, Streams};
