//! The official clients get the same results through mcpmoat as without it.

use std::os::unix::fs::symlink;

use regex::Regex;
use serde_json::{Value, json};

use super::account::{Account, installed, pinned};

/// Each SDK client, and whether it speaks the stateless revision to a server that can.
const CLIENTS: [(&str, &str, bool); 4] = [
    ("client.mjs", "1", false),
    ("client.mjs", "2", true),
    ("client.py", "legacy", false),
    ("client.py", "auto", true),
];

fn account() -> Account {
    let account = Account::new("");
    account.write("clients/client.mjs", include_str!("../../real/client.mjs"));
    account.write("clients/client.py", include_str!("../../real/client.py"));
    symlink(installed("node_modules"), account.home.join("clients/node_modules")).unwrap();
    account
}

/// What the client reported and what `check` printed afterwards, without commit hashes and dates.
fn work(
    account: &Account,
    (script, mode): (&str, &str),
    command: &[String],
    calls: &Value,
    check: &str,
) -> (Value, String) {
    account.shell("rm -rf .git ./*; mkdir drafts; printf 'first\\nsecond\\n' >notes.txt; git init -q -b main; git add .; git commit -qm start");
    account.write("project/drafts/plan.txt", "计划 é\n");
    let interpreter = if script.ends_with(".py") { installed("python/bin/python") } else { "node".into() };
    let job = json!({ "command": command, "calls": calls }).to_string();
    let report = account.stdout(&[&interpreter, &format!("../clients/{script}"), mode, &job]);
    let varying = Regex::new(r"\b[0-9a-f]{40}\b|\d{4}-\d\d-\d\d \d\d:\d\d:\d\d").unwrap();
    (serde_json::from_str(&varying.replace_all(&report, "X")).unwrap(), account.shell(check))
}

fn compare(server: &[&str], speaks_stateless: bool, calls: impl Fn(&str) -> Value, check: &str, expected: &str) {
    let account = account();
    let calls = calls(account.project.to_str().unwrap());
    let bare: Vec<String> = server.iter().map(|word| (*word).to_owned()).collect();
    for (script, mode, stateless) in CLIENTS {
        let direct = work(&account, (script, mode), &bare, &calls, check);
        let confined = work(&account, (script, mode), &account.wrapped(server), &calls, check);
        assert_eq!(confined, direct, "{script} {mode}");
        assert_eq!((&confined.0["stateless"], &*confined.1), (&json!(stateless && speaks_stateless), expected));
        assert!(
            confined.0["results"].as_array().unwrap().iter().all(|result| result["isError"] != true),
            "{confined:?}"
        );
    }
    assert_eq!(
        account.json(&["log", "--verdict", "allow", "--limit", "100"]).len(),
        CLIENTS.len() * calls.as_array().unwrap().len()
    );
}

#[test]
#[ignore = "needs .ci/real-servers"]
fn sdk_clients_read_edit_and_move_files() {
    let calls = |project: &str| {
        json!([
            ["read_text_file", { "path": "drafts/plan.txt" }],
            ["edit_file", { "path": format!("{project}/notes.txt"), "edits": [{ "oldText": "second", "newText": "edited" }] }],
            ["move_file", { "source": "notes.txt", "destination": "drafts/notes.txt" }],
            ["list_directory", { "path": "drafts" }],
        ])
    };
    compare(
        &[&installed("node_modules/.bin/mcp-server-filesystem"), "."],
        false,
        calls,
        "cat drafts/notes.txt",
        "first\nedited\n",
    );
}

#[test]
#[ignore = "needs .ci/real-servers"]
fn sdk_clients_commit_with_git() {
    let calls = |project: &str| {
        json!([
            ["git_status", { "repo_path": project }],
            ["git_add", { "repo_path": project, "files": ["drafts/plan.txt"] }],
            ["git_diff_staged", { "repo_path": project }],
            ["git_commit", { "repo_path": project, "message": "Add the plan" }],
            ["git_log", { "repo_path": project }],
        ])
    };
    compare(
        &[&installed("python/bin/mcp-server-git")],
        true,
        calls,
        "git log -1 --format='%an: %s'",
        "Tester: Add the plan\n",
    );
}

#[test]
#[ignore = "needs .ci/real-servers and the npm registry"]
fn the_inspector_drives_npx_from_an_empty_cache() {
    let account = account();
    let words = account.wrapped(&["npx", "-y", &pinned("@modelcontextprotocol/server-filesystem"), "."]);
    let entry = json!({ "mcpServers": { "files": { "command": words[0], "args": words[1..] } } });
    let config = account.write("inspector.json", &entry.to_string());
    // The inspector waits only so long for a server, and the first start downloads it.
    let server: Vec<_> = words.iter().rev().take(4).rev().map(String::as_str).collect();
    assert!(account.connect(&[], &server).finish().success());
    assert!(!account.home.join(".npm").exists(), "the cache is the server's own");

    let inspector = installed("node_modules/.bin/mcp-inspector");
    let read = "--method tools/call --tool-name read_text_file --tool-arg path=notes.txt";
    let output = account
        .shell(&format!("MCP_INSPECTOR_SECRET_STORE=memory {inspector} --cli --config {config} --server files {read}"));
    assert_eq!(serde_json::from_str::<Value>(&output).unwrap()["content"][0]["text"], "first\nsecond\n");
    let call = account.json(&["log", "--tool", "read_text_file"]).remove(0);
    assert_eq!((&call["server"], &call["arguments"]), (&json!("filesystem"), &json!({ "path": "notes.txt" })));
}
