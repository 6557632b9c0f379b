//! What mcpmoat asks of a client, approval and roots, as the official SDKs answer it in both eras.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use super::account::{Account, installed};
use crate::support::planted_key;

/// Each SDK client, and whether it speaks the stateless revision.
const CLIENTS: [(&str, &str, bool); 4] = [
    ("client.mjs", "1", false),
    ("client.mjs", "2", true),
    ("client.py", "legacy", false),
    ("client.py", "auto", true),
];

fn account(config: &str) -> Account {
    let account = Account::new(config);
    account.write("server/asking.py", include_str!("../../real/asking_server.py"));
    account.write("clients/client.mjs", include_str!("../../real/answering_client.mjs"));
    account.write("clients/client.py", include_str!("../../real/answering_client.py"));
    symlink(installed("node_modules"), account.home.join("clients/node_modules")).unwrap();
    account
}

/// For each step: the `questions` that the user saw, whether the call was `refused`, and its `text`.
fn take_steps(account: &Account, (script, mode, stateless): (&str, &str, bool), steps: &[Value]) -> Vec<Value> {
    let python = installed("python/bin/python");
    let command = account.wrapped(&[&python, account.home.join("server/asking.py").to_str().unwrap()]);
    let interpreter = if script.ends_with(".py") { &python } else { "node" };
    let job = json!({ "command": command, "steps": steps }).to_string();
    let printed = account.stdout(&[interpreter, &format!("../clients/{script}"), mode, &job]);
    let report: Value = serde_json::from_str(&printed).unwrap();
    assert_eq!(report["stateless"], stateless, "{script} {mode}");
    report["calls"].as_array().unwrap().clone()
}

#[test]
#[ignore = "needs .ci/real-servers"]
fn a_call_runs_once_for_each_yes_also_when_the_server_asks_too() {
    let [yes, unticked] = [true, false].map(|approve| json!({ "action": "accept", "content": { "approve": approve } }));
    let (no, dismissed) = (json!({ "action": "decline" }), json!({ "action": "cancel" }));
    // The tool and the user's answer; then the number of questions, the result and what is recorded.
    let script = [
        ("stamp", &yes, 1, "[REDACTED_AK]", "approved"),
        ("stamp", &no, 1, "The user declined it", "declined"),
        ("paint", &yes, 2, "[REDACTED_AK] red", "approved"),
        ("paint", &unticked, 1, "The user declined it", "declined"),
        ("paint", &dismissed, 1, "The user gave no answer", "unanswered"),
    ];
    for client in CLIENTS {
        let account = account("defaults.ask_tools = ['stamp', 'paint']");
        let arguments = json!({ "label": planted_key() });
        let steps = script
            .map(|(tool, answer, ..)| json!({ "tool": tool, "arguments": arguments, "answer": answer, "root": account.project }));
        for (call, (tool, _, count, text, approval)) in take_steps(&account, client, &steps).iter().zip(script) {
            let (questions, ours) = (call["questions"].as_array().unwrap(), call["questions"][0].as_str().unwrap());
            assert!(ours.contains(&format!("allow {tool}")) && ours.contains("[REDACTED_AK]"), "{client:?}: {call}");
            assert!(questions.len() == count && call["text"].as_str().unwrap().contains(text), "{client:?}: {call}");
            assert_eq!(call["refused"], approval != "approved", "{client:?}: {call}");
        }
        assert_eq!(account.read("project/done.txt"), "[REDACTED_AK]\n[REDACTED_AK] red\n", "{client:?}");
        let mut recorded: Vec<_> =
            account.json(&["log", "--kind", "call"]).iter().map(|call| call["approval"].clone()).collect();
        // Each round of a stateless call has a record.
        recorded.dedup();
        assert_eq!(recorded, script.map(|step| step.4), "{client:?}");
    }
}

#[test]
#[ignore = "needs .ci/real-servers"]
fn the_sandbox_follows_the_clients_roots() {
    let account = account("");
    for folder in ["project", "first", "第二 folder"] {
        account.write(&format!("{folder}/note.txt"), folder);
    }
    let folders = ["project", "first", "第二 folder"].map(|folder| account.home.join(folder).display().to_string());
    account.write(".config/mcpmoat/config.toml", &format!("defaults.set_env.FOLDERS = '{}'", folders.join(":")));
    let opened = ["first", "第二 folder", "first"];
    let steps = opened.map(|folder| json!({ "tool": "survey", "arguments": {}, "root": account.home.join(folder) }));
    for client in CLIENTS {
        let readable: Vec<_> = take_steps(&account, client, &steps).iter().map(|call| call["text"].clone()).collect();
        assert_eq!(readable, opened, "{client:?}");
    }
}
