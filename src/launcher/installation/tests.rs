use super::super::scene::Scene;
use super::*;

fn find(scene: &Scene, command: &str) -> Installation {
    let command = shell_words::split(&scene.text(command)).unwrap();
    let roots = [scene.path("work")];
    let bounds = Bounds { caller: &scene.caller(), writable: &roots, tainted: &roots, landmarks: &roots };
    Installation::of(&command, &Invocation::read(&command, &|_| false), &bounds)
}

fn granted(scene: &Scene, command: &str) -> Vec<String> {
    scene.names(find(scene, command).paths)
}

#[test]
fn a_global_npm_package_brings_its_modules_and_its_node() {
    let scene = Scene::new();
    scene
        .file("home/.npm-global/lib/node_modules/@scope/files/dist/index.js", "#!/usr/bin/env -S node --x\r\n")
        .link("home/.local/bin/files", "../../.npm-global/lib/node_modules/@scope/files/dist/index.js")
        .file("home/.nvm/versions/node/v22/bin/node", "")
        .link("home/.local/bin/node", "$/home/.nvm/versions/node/v22/bin/node");
    assert_eq!(granted(&scene, "files"), ["home/.npm-global/lib/node_modules", "home/.nvm"]);
    assert!(!find(&scene, "files").writable);
}

#[test]
fn a_virtual_environment_brings_its_base_and_its_editable_sources() {
    let scene = Scene::new();
    scene
        .file("home/envs/git/bin/server", "#!$/home/envs/git/bin/python\n")
        .file("home/envs/git/pyvenv.cfg", "home = $/home/python/bin\n")
        .file("home/envs/git/lib/python3.12/site-packages/server.pth", "$/home/code/src\n$/home\nimport x\n")
        .link("home/envs/git/bin/python", "$/home/python/bin/python3")
        .file("home/python/bin/python3", "")
        .folder("home/python/lib/python3.12")
        .folder("home/code/src");
    assert_eq!(granted(&scene, "~/envs/git/bin/server"), ["home/code/src", "home/envs/git", "home/python"]);
}

#[test]
fn a_script_brings_its_project_but_never_a_folder_that_holds_more() {
    let scene = Scene::new();
    scene.file("home/tool/dist/index.js", "").file("home/tool/package.json", "");
    assert_eq!(granted(&scene, "node $/home/tool/dist/index.js"), ["home/tool"]);
    scene.file("home/loose/server.py", "").file("home/pyproject.toml", "");
    assert_eq!(granted(&scene, "python $/home/loose/server.py"), ["home/loose"]);
    for script in ["home/server.py", "home/Downloads/server.py", "server.py"] {
        scene.file(script, "");
        assert_eq!(granted(&scene, &format!("python $/{script}")), [script]);
    }
    assert!(granted(&scene, "python $/home").is_empty());
}

#[test]
fn a_program_in_a_shared_prefix_brings_only_the_libraries() {
    let scene = Scene::new();
    scene.file("home/.local/bin/server", "#!/usr/bin/python3\n").folder("home/.local/lib/python3.12");
    assert_eq!(granted(&scene, "server"), ["home/.local/bin/server", "home/.local/lib"]);
}

#[test]
fn the_workspace_can_lead_only_to_a_toolchain() {
    let scene = Scene::new();
    scene
        .file("home/.pyenv/versions/3.12/bin/python3", "")
        .link("work/.venv/bin/python", "$/home/.pyenv/versions/3.12/bin/python3")
        .file("home/private/bin/python3", "")
        .folder("home/private/lib/python3.12")
        .file("work/.venv/pyvenv.cfg", "home = $/home/private/bin\n")
        .file("work/.venv/lib/python3.12/site-packages/a.pth", "$/home/private\n")
        .file("work/script", "#!$/home/private/bin/python3\n")
        .link("work/link", "$/home/private/bin/python3")
        .link("work/folder", "$/home/private");
    assert_eq!(granted(&scene, ".venv/bin/python"), ["home/.pyenv"]);
    for command in ["./script", "./link", "folder/bin/python3", "node link"] {
        let found = find(&scene, command);
        assert!(found.paths.iter().all(|path| !path.starts_with(scene.path(""))), "{command}: {found:?}");
        assert!(found.writable && !found.withheld.is_empty(), "{command}");
    }
}

#[test]
fn only_a_python_outside_an_environment_brings_the_users_packages() {
    let scene = Scene::new();
    scene
        .file("home/.local/lib/python3.12/site-packages/tool.pth", "$/home/code\n")
        .folder("home/code")
        .file("home/.local/bin/node", "")
        .file("system/python3", "")
        .file("work/.venv/pyvenv.cfg", "")
        .file("work/.venv/bin/python", "");
    let expected = ["home/.local/lib/python3.12/site-packages", "system/python3"];
    assert_eq!(granted(&scene, "$/system/python3 -m tool"), expected);
    assert!(!find(&scene, ".venv/bin/python -m tool").user_packages && !find(&scene, "node").user_packages);
}

#[test]
fn a_fetcher_brings_a_package_that_is_named_by_its_folder() {
    let scene = Scene::new();
    scene.file("home/js/package.json", "").file("home/py/pyproject.toml", "");
    assert_eq!(granted(&scene, "npx -y $/home/js"), ["home/js"]);
    assert_eq!(granted(&scene, "npm --prefix $/home/js start"), ["home/js"]);
    assert_eq!(granted(&scene, "uvx --from $/home/py weather"), ["home/py"]);
    assert!(granted(&scene, "npx -y files $/home/js").is_empty());
}

#[test]
fn a_shell_brings_the_folder_that_it_enters_and_what_it_activates() {
    let scene = Scene::new();
    scene.file("home/env/bin/activate", "").file("home/env/pyvenv.cfg", "").file("home/tool/server", "");
    scene.file("home/.nvm/nvm.sh", "").file("home/keys/all.env", "");
    assert_eq!(granted(&scene, "sh -c '. ~/env/bin/activate && python -m tool'"), ["home/env"]);
    assert_eq!(granted(&scene, "sh -c '. ~/keys/all.env; . ~/.nvm/nvm.sh; npx tool'"), ["home/.nvm"]);
    assert_eq!(granted(&scene, "sh -c 'cd ~/tool && ./server'"), ["home/tool"]);
    assert!(granted(&scene, "sh -c 'cd ~ && ./server'").is_empty());
}
