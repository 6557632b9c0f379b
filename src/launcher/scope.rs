//! Asks the user's systemd, over D-Bus, for a transient scope.

use std::error::Error;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Uid;
use zbus::Variant;

use super::limits::{cgroup_of, has_limits};
use super::plan::Plan;
use crate::control::socket;

/// Without limits the scope only shows a server's usage, which is not worth a wait.
const PATIENCE: Duration = Duration::from_millis(200);
const PATIENCE_FOR_LIMITS: Duration = Duration::from_secs(5);

/// Returns once `pid` is in a new scope with the plan's limits.
pub fn enter(plan: &Plan, pid: u32) -> Result<(), String> {
    // Some clients drop `XDG_RUNTIME_DIR`.
    let usual = || PathBuf::from(format!("/run/user/{}", Uid::current()));
    let bus = plan.caller.variable("XDG_RUNTIME_DIR").map_or_else(usual, PathBuf::from).join("bus");
    let stream = socket::connect(&bus).map_err(|_| format!("there is no user bus at {}", bus.display()))?;
    let patience = if has_limits(&plan.settings) { PATIENCE_FOR_LIMITS } else { PATIENCE };
    let attempt = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async { tokio::time::timeout(patience, start(stream, plan, pid)).await })?
    };
    attempt().map_err(|error| format!("the user's systemd made no scope ({error})"))
}

async fn start(stream: UnixStream, plan: &Plan, pid: u32) -> Result<(), Box<dyn Error>> {
    let bus = zbus::connection::Builder::unix_stream(stream).build().await?;
    let (name, settings) = (&plan.launch.server, &plan.settings);
    let in_unit_name = |letter: &char| letter.is_ascii_alphanumeric() || "-_".contains(*letter);
    let unit = format!("mcpmoat-{}-{pid}.scope", name.chars().filter(in_unit_name).take(64).collect::<String>());
    let mut properties = vec![
        ("Description", Variant::from("MCP server confined by mcpmoat")),
        ("PIDs", Variant::from(vec![pid])),
        ("CollectMode", Variant::from("inactive-or-failed")),
    ];
    let limits = [
        ("MemoryMax", settings.memory_max.map(|size| size.0)),
        ("MemorySwapMax", settings.memory_max.map(|_| 0)),
        ("TasksMax", settings.tasks_max),
        ("CPUQuotaPerSecUSec", settings.cpu_max.map(|percent| u64::from(percent) * 10_000)),
    ];
    properties.extend(limits.into_iter().filter_map(|(property, limit)| Some((property, Variant::from(limit?)))));
    let auxiliary: Vec<(&str, Vec<(&str, Variant<'_>)>)> = Vec::new();
    bus.call_method(
        Some("org.freedesktop.systemd1"),
        "/org/freedesktop/systemd1",
        Some("org.freedesktop.systemd1.Manager"),
        "StartTransientUnit",
        &(&unit, "fail", properties, auxiliary),
    )
    .await?;
    // The reply only says that the job is queued. systemd sets the limits, then moves the process.
    while !cgroup_of(&pid.to_string()).ok_or("the machine does not use cgroup v2")?.ends_with(&unit) {
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    Ok(())
}
