//! The sandbox follows the client's roots.

use std::path::Path;

use serde_json::{Value, json};

use crate::support::{Client, Era, Scratch, is_refusal, peek, text_of};

fn server_reads(client: &mut Client, file: &Path) -> bool {
    !is_refusal(&peek(client, file))
}

fn root_names(answer: &Value) -> Vec<&str> {
    answer["roots"].as_array().unwrap().iter().map(|root| root["name"].as_str().unwrap()).collect()
}

#[test]
fn the_sandbox_follows_a_change_and_the_client_sees_no_break() {
    for era in Era::BOTH {
        let scratch = Scratch::new("");
        let (inside, outside) = (scratch.root.join("notes.txt"), scratch.outside.join("private.txt"));
        let server = scratch.scripted("server");
        let mut client = Client::start(server.command(&[]), era).with_roots(&[&scratch.root]).initialized();
        assert!(server_reads(&mut client, &inside) && !server_reads(&mut client, &outside));
        assert!(scratch.records("roots").is_empty(), "the same roots need no restart");

        client.change_roots(&[&scratch.outside]);
        assert!(server_reads(&mut client, &outside) && !server_reads(&mut client, &inside));
        assert!(text_of(&client.call("read_file", json!({ "path": inside }))).contains("Access denied"));
        assert_eq!(scratch.records("roots").len(), 1);
        assert!(client.overheard.iter().all(|message| message["method"] == "roots/list"), "{:?}", client.overheard);
        assert!(server.calls().iter().all(|call| call.get("requestState").or(call.get("inputResponses")).is_none()));
    }
}

#[test]
fn a_restart_replays_what_a_legacy_client_set_up() {
    let scratch = Scratch::new("");
    let server = scratch.scripted("server");
    let mut client = Client::start(server.command(&[]), Era::Legacy).with_roots(&[&scratch.root]).initialized();
    client.request("logging/setLevel", json!({ "level": "debug" }));
    for (method, uri) in [("subscribe", "memo://a"), ("subscribe", "memo://b"), ("unsubscribe", "memo://a")] {
        client.request(&format!("resources/{method}"), json!({ "uri": uri }));
    }
    client.change_roots(&[&scratch.outside]);
    client.call("echo", json!({}));

    let received = server.received();
    let restart = received.iter().rposition(|message| message["method"] == "initialize").unwrap();
    let replayed: Vec<_> = received[restart..].iter().map(|message| message["method"].as_str().unwrap()).collect();
    let expected = [
        "initialize",
        "notifications/initialized",
        "logging/setLevel",
        "resources/subscribe",
        "tools/list",
        "tools/call",
    ];
    assert_eq!(replayed, expected);
    assert_eq!(
        (&received[restart]["params"], &received[restart + 3]["params"]["uri"]),
        (&received[0]["params"], &json!("memo://b"))
    );
}

#[test]
fn a_restart_renews_a_stateless_subscription_unseen() {
    let scratch = Scratch::new("");
    let server = scratch.scripted("server");
    let mut client = Client::start(server.command(&[]), Era::Stateless).with_roots(&[&scratch.outside]);
    client.begin("subscriptions/listen", json!({ "notifications": { "toolsListChanged": true } }));
    assert_eq!(client.next()["method"], "notifications/subscriptions/acknowledged");
    client.call("echo", json!({}));
    assert_eq!(server.received_params("subscriptions/listen").len(), 2);
    assert!(client.overheard_params("notifications/subscriptions/acknowledged").is_empty());
    assert!(client.finish().success());
}

#[test]
fn a_server_that_asks_is_told_the_roots_in_force_not_the_client_s() {
    for era in Era::BOTH {
        let scratch = Scratch::new("");
        let command = scratch.scripted("server").command(&["--root", scratch.root.to_str().unwrap()]);
        let mut client = Client::start(command, era).with_roots(&[&scratch.outside]).initialized();
        let (step, answer) = if era == Era::Legacy { ("ask", "result") } else { ("round", "own") };
        let told = text_of(&client.call("act", json!({ "steps": [{ step: { "method": "roots/list" } }] })));
        let told: Value = serde_json::from_str(&told).unwrap();
        assert_eq!(root_names(&told[answer]), ["project", "temp"]);
        assert!(!server_reads(&mut client, &scratch.outside.join("private.txt")));
    }
}

#[test]
fn a_relative_path_is_judged_from_the_server_s_directory_and_keeps_its_bytes() {
    let scratch = Scratch::new("");
    std::os::unix::fs::symlink(&scratch.outside, scratch.root.join("away")).unwrap();
    let server = scratch.scripted("server");
    let mut client = server.connect(Era::Legacy, &[]);
    assert!(text_of(&client.call("read_file", json!({ "path": "away/private.txt" }))).contains("Access denied"));
    let decomposed = json!({ "path": "shots/cafe\u{301}.png" });
    client.call("read_file", decomposed.clone());
    assert_eq!(server.calls().iter().map(|call| &call["arguments"]).collect::<Vec<_>>(), [&decomposed]);
}
