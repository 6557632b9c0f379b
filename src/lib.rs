//! mcpmoat stands between an MCP client and each stdio MCP server. See `docs/architecture.md`.

mod audit;
mod breaker;
mod cli;
mod clients;
mod clock;
mod config;
mod control;
mod daemon;
mod event;
mod files;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzz;
mod http;
mod inspect;
mod launcher;
mod mcp;
mod pins;
mod relay;
mod report;
mod rules;
mod sandbox;
mod sys;
mod threads;
mod trail;
mod usage;

#[doc(hidden)]
pub use cli::main;
