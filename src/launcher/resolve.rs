//! Resolves a path as the kernel would.
