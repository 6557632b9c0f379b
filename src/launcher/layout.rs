//! Turns a plan and a set of roots into what the sandbox grants and what the gates are told.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::environment::{self, Environment, SecretError};
use super::flags::Authority;
use super::installation::{self, Installation, children};
use super::invocation::{file_name, split_option};
use super::plan::Plan;
use super::quarters::Quarters;
use super::roots::{Roots, place};
use super::toolchains::UV_PYTHONS;
use super::{grants, registry};
use crate::config::{Network, Registry, Switch};
use crate::inspect::workspace::{Root, Workspace};
use crate::sandbox::{Access, Layers, NetworkPolicy, Spec};
use crate::trail::{settled, within};

/// Whoever writes one of these runs code outside the sandbox.
const READ_ONLY: [&str; 18] = [
    ".git/hooks",
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/config.toml",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
    "~/.claude.json",
    "~/.claude/settings.json",
    "~/.codex/config.toml",
    "~/.codeium/windsurf/mcp_config.json",
    "~/.config/Claude/claude_desktop_config.json",
    "~/.config/Code/User/mcp.json",
    "~/.config/zed/settings.json",
    "~/.cursor/mcp.json",
    "~/.gemini/settings.json",
];

#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error("{0}: command not found")]
    NotFound(String),
    #[error(transparent)]
    Secret(#[from] SecretError),
}

pub struct Layout {
    pub spec: Spec,
    pub workspace: Workspace,
    pub warnings: Vec<String>,
}

impl Layout {
    pub fn new(plan: &Plan, roots: &Roots, quarters: &Quarters) -> Result<Self, LayoutError> {
        let (caller, settings) = (&plan.caller, &plan.settings);
        let name = plan.launch.command.first().cloned().unwrap_or_default();
        let program = installation::locate(&name, caller).ok_or(LayoutError::NotFound(name))?;
        let installation = plan.installation(roots);
        let workspace = workspace(plan, roots, quarters.temp.path());
        let (environment, network) = environment_and_network(plan, &installation, quarters, &workspace)?;

        let (grants, warnings) = grants::collect(plan, roots, quarters, &installation, &environment);

        let read_only_roots = workspace.roots.iter().filter(|root| root.read_only).map(|root| root.path.clone());
        // The repository of a linked worktree is granted by name, and has hooks too.
        let repositories =
            grants.iter().filter(|grant| grant.access == Access::Write && grant.path().ends_with(".git"));
        let hooks: Vec<_> = repositories.map(|grant| grant.path().join("hooks")).collect();
        let mut arguments = arguments(plan, &program, &workspace.directory);
        arguments.extend(headless(plan, &environment).map(OsString::from));
        let spec = Spec {
            arguments,
            program,
            environment: environment.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            directory: workspace.directory.clone(),
            grants,
            aliases: installation.aliases.into_iter().collect(),
            private: plan.private.clone(),
            hidden: place(&settings.hide, &roots.paths(), caller),
            read_only: workspace.read_only.iter().cloned().chain(read_only_roots).chain(hooks).collect(),
            pinned: pinned(plan, &roots.paths()),
            network,
            browser: plan.preset.is_some_and(|preset| preset.browser),
            tracing: false,
            layers: Layers {
                sandbox: settings.sandbox != Some(Switch::Off),
                namespaces: settings.namespaces != Some(false),
                max_landlock_abi: settings.max_landlock_abi,
                require: settings.require.clone(),
            },
        };
        Ok(Self { spec, workspace, warnings })
    }
}

pub fn workspace(plan: &Plan, roots: &Roots, temp: &Path) -> Workspace {
    let (caller, paths) = (&plan.caller, roots.paths());
    let temp = temp.to_owned();
    let described = roots.0.iter().map(|root| Root {
        name: root.path().file_name().map_or("/".into(), |name| name.to_string_lossy().into_owned()),
        path: root.path().to_owned(),
        read_only: root.access != Access::Write,
    });
    let mut hidden = place(&plan.settings.hide, &paths, caller);
    hidden.extend(plan.private.iter().map(|folder| settled(folder)));
    // One of mcpmoat's folders may also lie above a root, which then stays open.
    hidden.retain(|path| within(path, &paths));

    let lifted: Vec<_> = plan.settings.write.iter().map(|path| settled(&caller.absolute(path))).collect();
    let mut read_only = place(&READ_ONLY, &paths, caller);
    read_only.retain(|path| !lifted.contains(path));
    read_only.extend(place(&plan.settings.read_only, &paths, caller));
    read_only.extend(plan.root_policy.locked.iter().cloned());
    read_only.retain(|path| within(path, &paths));
    read_only.sort();
    read_only.dedup();

    let start = if within(&caller.directory, &paths) { Some(&caller.directory) } else { paths.first() };
    Workspace {
        directory: start.unwrap_or(&temp).clone(),
        roots: described.chain([Root { name: "temp".into(), path: temp, read_only: false }]).collect(),
        home: caller.home.clone(),
        hidden,
        read_only,
    }
}

/// Protected paths as they were written, before their links are followed.
fn pinned(plan: &Plan, roots: &[PathBuf]) -> Vec<PathBuf> {
    let configured = plan.settings.hide.iter().chain(&plan.settings.read_only).map(PathBuf::as_path);
    let names = |entry: &Path| match entry.starts_with("~") {
        true => vec![plan.caller.absolute(entry)],
        false => roots.iter().map(|root| root.join(entry)).collect(),
    };
    READ_ONLY.iter().map(Path::new).chain(configured).flat_map(names).collect()
}

/// The command was written for the caller's directory, where the server may not start, and for the caller's home.
fn arguments(plan: &Plan, program: &Path, directory: &Path) -> Vec<OsString> {
    let script = installation::script(&plan.invocation, &plan.caller).filter(|_| plan.invocation.project.is_none());
    let moved = directory != plan.caller.directory;
    let placed = |word: &String| match &script {
        Some(script) if moved && plan.invocation.script.as_ref() == Some(word) => script.into(),
        _ => match split_option(word) {
            (option, value) if Path::new(value).starts_with("~") && !plan.invocation.in_shell => {
                OsString::from_iter([option.as_ref(), plan.caller.absolute(value).as_os_str()])
            }
            _ => word.into(),
        },
    };
    [program.into()].into_iter().chain(plan.launch.command.iter().skip(1).map(placed)).collect()
}

/// The option that a browser needs when it was not granted a display, unless the command says what it wants.
fn headless<'a>(plan: &'a Plan, environment: &Environment) -> Option<&'a str> {
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| environment.contains_key(*name));
    let is_decided = plan.launch.command.iter().any(|word| word.starts_with('-') && word.contains("headless"));
    plan.preset?.headless.as_deref().filter(|_| !has_display && !is_decided)
}

/// The two depend on each other.
fn environment_and_network(
    plan: &Plan,
    installation: &Installation,
    quarters: &Quarters,
    workspace: &Workspace,
) -> Result<(Environment, NetworkPolicy), SecretError> {
    let (caller, settings) = (&plan.caller, &plan.settings);
    let mut network = NetworkPolicy {
        mode: plan.network(),
        allow_hosts: settings.allow_hosts.clone().unwrap_or_default(),
        registries: Vec::new(),
        required: settings.network.is_some(),
    };
    if plan.invocation.registry.is_some() && network.mode == Network::None && !network.required {
        network.mode = Network::Allowlist;
    }

    let home = quarters.home.path();
    let mut variables = environment::inherited(caller, network.mode != Network::None);
    let folders = [("HOME", home), ("TMPDIR", quarters.temp.path()), ("PWD", &workspace.directory)];
    let managers = installation.toolchains.iter().filter_map(|each| Some((each.variable?, each.name.as_path())));
    variables.extend(folders.into_iter().chain(managers).map(|(name, path)| (name.to_owned(), path.into())));
    if installation.user_packages {
        variables.insert("PYTHONUSERBASE".into(), caller.home.join(".local").into());
    }
    let home_files = plan.preset.iter().flat_map(|preset| &preset.home_files);
    variables.extend(home_files.map(|(name, file)| (name.clone(), home.join(file).into())));
    let frozen = plan.preset.filter(|_| plan.invocation.registry.is_none() || network.mode != Network::All);
    variables
        .extend(frozen.iter().flat_map(|preset| &preset.frozen_env).map(|(name, value)| (name.clone(), value.into())));
    if ["uv", "uvx"].contains(&file_name(plan.invocation.program())) {
        settle_uv(plan, workspace, &mut variables);
    }

    let configured = environment::configured(settings, caller)?;
    if let Some(source) = plan.invocation.registry {
        variables.extend(registry::variables(source, caller));
        if source == Registry::Npm && plan.invocation.source.is_some() {
            // Else npm links to the folder, and fails to change the mode of the program in it.
            variables.insert("npm_config_install_links".into(), "true".into());
            // It never refreshes the copy that it makes instead.
            variables.insert("npm_config_cache".into(), quarters.temp.path().join("npm").into());
        }
        let mut files: Vec<_> = registry::files(source).iter().map(|file| caller.absolute(file)).collect();
        let mut naming = variables.clone();
        if plan.authority != Authority::Owner && network.required {
            // The caller's own choice of registry would add a host to the administrator's list.
            naming.clear();
            files.retain(|file| !file.starts_with(&caller.home));
            naming.extend(configured.clone().into_iter().filter(|(name, _)| settings.set_env.contains_key(name)));
        } else {
            naming.extend(configured.clone());
        }
        network.registries = registry::hosts(source, &naming, &files);
        if network.mode == Network::None {
            let (name, value) = registry::offline(source);
            variables.insert(name.into(), value.into());
        }
    }
    variables.extend(configured);
    Ok((variables, network))
}

/// uv looks for its interpreters in `HOME`, and rewrites a project's environment before it runs it.
fn settle_uv(plan: &Plan, workspace: &Workspace, variables: &mut Environment) {
    let pythons =
        children(&plan.caller.home.join(UV_PYTHONS)).map(|python| python.join("bin")).filter(|bin| bin.is_dir());
    if let Ok(path) = env::join_paths(plan.caller.search_path().chain(pythons)) {
        variables.insert("PATH".into(), path);
    }
    let project = plan.invocation.project.as_ref().map(|project| settled(&plan.caller.absolute(project)));
    let is_writable =
        |project: &Path| workspace.roots.iter().any(|root| !root.read_only && project.starts_with(&root.path));
    match project.filter(|project| !is_writable(project)) {
        Some(project) if project.join(".venv").exists() => drop(variables.insert("UV_NO_SYNC".into(), "1".into())),
        Some(project) if project.join("uv.lock").exists() => {
            variables.insert("UV_PROJECT_ENVIRONMENT".into(), plan.home.join("environment").into());
            variables.insert("UV_FROZEN".into(), "1".into());
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests;
