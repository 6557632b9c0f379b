//! Starts a process under the kernel's confinement.
