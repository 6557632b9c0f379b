use std::ffi::OsStr;
use std::fs;

use super::super::scene::Scene;
use super::super::{Flags, Request};
use super::*;

fn lay_out(scene: &Scene, config: &str, mut request: Request) -> Layout {
    scene.file("home/.local/bin/npx", "").file("home/.local/bin/uvx", "").file("home/.local/bin/server", "");
    request.caller.environment.insert("TMPDIR".into(), scene.path("temp").into());
    let plan = scene.plan(config, request).unwrap();
    Layout::new(&plan, &plan.roots, &Quarters::make(&plan).unwrap()).unwrap()
}

fn variable<'a>(layout: &'a Layout, name: &str) -> Option<&'a str> {
    layout.spec.environment.get(OsStr::new(name))?.to_str()
}

fn grants(layout: &Layout, path: &Path) -> bool {
    layout.spec.grants.iter().any(|grant| path.starts_with(grant.path()))
}

#[test]
fn only_listed_variables_reach_the_server() {
    let scene = Scene::new();
    scene.file("home/token", "from a file\r\n");
    let mut request = scene.request("server", Flags { env: vec!["ASKED".into()], ..Flags::default() });
    let names = ["ASKED", "LC_ALL", "https_proxy", "API_KEY", "SSH_AUTH_SOCK", "LD_PRELOAD", "HOME", "MCPMOAT_HOME"];
    request.caller.environment.extend(names.map(|name| (name.into(), "value".into())));
    let layout = lay_out(&scene, "defaults.set_env.TOKEN.file = '~/token'", request);
    let passed: Vec<_> = names.into_iter().filter(|name| variable(&layout, name) == Some("value")).collect();
    assert_eq!(passed, ["ASKED", "LC_ALL", "https_proxy"]);
    assert_eq!(variable(&layout, "TOKEN"), Some("from a file"));
    assert!(!grants(&layout, &scene.path("home/token")));
}

#[test]
fn a_fetcher_keeps_its_registry_unless_the_operator_cuts_it_off() {
    let scene = Scene::new();
    let network = |config, command| lay_out(&scene, config, scene.request(command, Flags::default()));
    let preset = network("", "uvx mcp-server-time").spec.network;
    assert_eq!((preset.mode, preset.required, preset.allow_hosts.len()), (Network::Allowlist, false, 0));
    assert!(preset.registries.contains(&"pypi.org:443".parse().unwrap()));

    let cut_off = network("defaults.network = 'none'", "npx -y tickets");
    assert_eq!((cut_off.spec.network.mode, cut_off.spec.network.required), (Network::None, true));
    assert_eq!(variable(&cut_off, "npm_config_offline"), Some("true"));
    assert_eq!(network("", "server").spec.network.mode, Network::All);
}

#[test]
fn git_finds_its_config_in_the_private_home() {
    let scene = Scene::new();
    scene.file("home/.gitconfig", "[user]");
    let layout = lay_out(&scene, "", scene.request("uvx mcp-server-git", Flags::default()));
    let home = Path::new(variable(&layout, "HOME").unwrap());
    assert_eq!(fs::read_to_string(home.join(".gitconfig")).unwrap(), "[user]");
    assert!(grants(&layout, &scene.path("home/.gitconfig")) && !grants(&layout, &scene.path("home/other")));
    assert_eq!(layout.warnings, [""; 0]);
}

#[test]
fn hooks_and_client_configs_are_read_only_until_named_for_writing() {
    let scene = Scene::new();
    scene.folder("work/.git/hooks");
    let read_only = |flags| scene.names(lay_out(&scene, "", scene.request("server", flags)).workspace.read_only);
    let usual = read_only(Flags::default());
    assert!(usual.contains(&"work/.git/hooks".into()) && usual.contains(&"work/.mcp.json".into()));
    assert!(
        !read_only(Flags { write: vec![".git/hooks".into()], ..Flags::default() }).contains(&"work/.git/hooks".into())
    );
    assert!(read_only(Flags { roots: vec!["~".into()], ..Flags::default() }).contains(&"home/.claude.json".into()));
}

#[test]
fn a_root_that_holds_mcpmoats_files_hides_them() {
    let scene = Scene::new();
    let layout = lay_out(&scene, "", scene.request("server", Flags { roots: vec!["~".into()], ..Flags::default() }));
    let expected = ["home/.config/mcpmoat", "home/.local/share/mcpmoat/homes", "home/.local/state/mcpmoat"];
    assert_eq!(scene.names(layout.workspace.hidden), expected);
}

#[test]
fn a_link_in_the_workspace_can_not_steer_a_grant() {
    let scene = Scene::new();
    scene.folder("home/private").link("work/data", "../home/private");
    for config in ["defaults.read = ['data']", "defaults.write = ['data']"] {
        let layout = lay_out(&scene, config, scene.request("server", Flags::default()));
        assert!(!grants(&layout, &scene.path("home/private")), "{config}");
        assert!(layout.warnings[0].contains("could have changed the link"));
    }
}

#[test]
fn a_server_that_starts_elsewhere_still_finds_its_script() {
    let scene = Scene::new();
    scene.file("work/notes.py", "").folder("data");
    let layout = lay_out(&scene, "defaults.roots = ['$/data']", scene.request("server notes.py", Flags::default()));
    assert_eq!(layout.spec.directory, scene.path("data"));
    assert_eq!(layout.spec.arguments[1], scene.path("work/notes.py"));
    assert_eq!(layout.workspace.roots.last().unwrap().name, "temp");
}

#[test]
fn an_argument_outside_the_roots_gets_a_warning() {
    let scene = Scene::new();
    scene.folder("data");
    let layout = lay_out(&scene, "", scene.request("server $/work --in=$/data /absent /usr/lib", Flags::default()));
    assert_eq!(layout.warnings.len(), 1);
    assert!(layout.warnings[0].ends_with(&scene.text("add --root $/data")));
}
