//! Does what needs the caller's identity: plans the sandbox, starts the server and resolves paths.
