//! Honest traffic passes unchanged, in both eras and both directions.

use std::fs::{self, File};
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Client, Era, Scratch, is_refusal, planted_key, text_of, wait_until};

#[test]
fn a_call_is_forwarded_and_recorded_with_its_outcome() {
    for era in Era::BOTH {
        let scratch = Scratch::new("");
        let mut client = scratch.scripted("files").connect(era, &["--session", "work"]);
        assert_eq!(text_of(&client.call("echo", json!({ "text": "hello 世界" }))), r#"{"text": "hello 世界"}"#);
        assert!(client.finish().success(), "{}", client.stderr());
        assert_eq!(client.stderr(), "");

        let call = scratch.records("call").remove(0);
        let fields = ["session", "server", "tool", "verdict", "rules", "arguments"].map(|key| call[key].clone());
        assert_eq!(json!(fields), json!(["work", "files", "echo", "allow", [], { "text": "hello 世界" }]));
        wait_until("the outcome is recorded", || scratch.records("outcome").len() == 1);
        scratch.stdout(&["log", "verify"]);
    }
}

#[test]
fn unknown_methods_and_fields_and_large_numbers_are_preserved() {
    let scratch = Scratch::new("");
    let server = scratch.scripted("server");
    let odd = r#"{"z":123456789012345678901234567890,"a":[1.5,null,{"b":true}]}"#;
    let odd: Value = serde_json::from_str(odd).unwrap();
    let mut client = server.script(&json!({ "replies": { "vendor/odd": odd } })).connect(Era::Legacy, &[]);
    let request = json!({ "id": odd["z"], "method": "vendor/odd", "params": odd, "extra": 1, "jsonrpc": "2.0" });
    client.send(request.clone());
    let reply = client.reply_to(&odd["z"]);
    assert_eq!(server.received().last(), Some(&request));
    assert_eq!((&reply["result"]["z"], &reply["result"]["a"]), (&odd["z"], &odd["a"]));
}

#[test]
fn the_tool_list_and_a_structured_result_arrive_as_the_server_wrote_them() {
    let scratch = Scratch::new("");
    let schema = json!({ "type": "object" });
    let tools = json!([{ "name": "a.b-c", "inputSchema": schema, "outputSchema": schema, "annotations": { "readOnlyHint": true }, "x": 1 }]);
    let result =
        json!({ "resultType": "complete", "content": [], "structuredContent": { "n": 1 }, "_meta": { "k": "v" } });
    let mut client = scratch
        .scripted("server")
        .script(&json!({ "tools": tools, "replies": { "a.b-c": result } }))
        .connect(Era::Legacy, &[]);
    assert_eq!(client.request("tools/list", json!({}))["result"]["tools"], tools);
    assert_eq!(client.call("a.b-c", json!({}))["result"], result);
}

#[test]
fn calls_overtake_each_other_and_progress_passes() {
    for era in Era::BOTH {
        let scratch = Scratch::new("");
        let mut client = scratch.scripted("server").connect(era, &[]);
        let steps = json!([{ "progress": 1 }, { "ask": { "method": "ping" } }, { "progress": 2 }]);
        let meta = json!({ "progressToken": "13800138000" });
        let slow = client.begin("tools/call", json!({ "name": "act", "arguments": { "steps": steps }, "_meta": meta }));
        assert_eq!(client.next()["params"], json!({ "progressToken": "13800138000", "progress": 1 }));
        let question = client.next();
        assert!(!is_refusal(&client.call("echo", json!({ "text": "quick" }))));

        client.send(json!({ "id": question["id"], "result": {} }));
        assert!(!is_refusal(&client.reply_to(&slow)));
        assert_eq!(client.overheard_params("notifications/progress")[0]["progress"], 2);
    }
}

#[test]
fn each_side_may_have_a_request_with_id_0_open() {
    let scratch = Scratch::new("");
    let mut client = scratch.scripted("server").connect(Era::Legacy, &[]);
    let params = json!({ "name": "act", "arguments": { "steps": [{ "ask": { "method": "ping" } }] } });
    client.send(json!({ "id": 0, "method": "tools/call", "params": params }));
    assert_eq!(client.next(), json!({ "jsonrpc": "2.0", "id": 0, "method": "ping", "params": {} }));
    // An unknown tool makes the daemon open a request of its own meanwhile.
    assert!(text_of(&client.call("unlisted", json!({}))).contains("rule tool.unlisted"));
    client.send(json!({ "id": 0, "result": { "from": "client" } }));
    assert!(text_of(&client.reply_to(&json!(0))).contains(r#""from": "client""#));
}

#[test]
fn a_reply_after_a_cancellation_leaves_later_replies_in_step() {
    let scratch = Scratch::new("");
    let server = scratch.scripted("server");
    let mut client = server.connect(Era::Legacy, &[]);
    let cancelled = client.begin_call("act", json!({ "steps": [{ "ask": { "method": "ping" } }] }));
    let question = client.next();
    client.send(json!({ "method": "notifications/cancelled", "params": { "requestId": cancelled } }));
    client.send(json!({ "id": question["id"], "result": {} }));
    assert_eq!(client.next()["id"], cancelled);
    assert_eq!(text_of(&client.call("echo", json!({ "text": "next" }))), r#"{"text": "next"}"#);
    assert_eq!(server.received_params("notifications/cancelled"), [json!({ "requestId": cancelled })]);
}

#[test]
fn a_task_is_followed_to_its_result() {
    let scratch = Scratch::new("");
    let task = json!({ "taskId": "13800138000", "status": "working" });
    let replies =
        json!({ "echo": { "task": task }, "tasks/result": { "content": [{ "type": "text", "text": planted_key() }] } });
    let server = scratch.scripted("server");
    let mut client = server.script(&json!({ "replies": replies })).connect(Era::Legacy, &[]);
    let created = client.request("tools/call", json!({ "name": "echo", "arguments": {}, "task": { "ttl": 60000 } }));
    assert_eq!(created["result"]["task"], task);
    assert_eq!(text_of(&client.request("tasks/result", json!({ "taskId": task["taskId"] }))), "[REDACTED_AK]");
    assert_eq!(server.calls()[0]["task"]["ttl"], 60000);
    assert_eq!(server.received_params("tasks/result")[0]["taskId"], task["taskId"]);
}

#[test]
fn the_daemon_follows_a_tool_list_over_pages_and_changes() {
    for era in Era::BOTH {
        let scratch = Scratch::new("");
        let server = scratch.scripted("server");
        let mut client = server.script(&json!({ "page_size": 2 })).connect(era, &[]);
        assert_eq!(text_of(&client.call("act", json!({ "steps": [] }))), "done");
        assert_eq!(server.received_params("tools/list").len(), 3);

        server.script(&json!({ "tools": [{ "name": "new", "inputSchema": { "type": "object" } }] }));
        assert!(!is_refusal(&client.call("new", json!({}))));
        assert!(text_of(&client.call("echo", json!({}))).contains("rule tool.unlisted"));
    }
}

#[test]
fn a_client_may_fall_back_from_discovery_to_initialize() {
    let scratch = Scratch::new("");
    let server = scratch.scripted("server");
    let mut client =
        Client::start(server.script(&json!({ "unanswered": ["server/discover"] })).command(&[]), Era::Legacy);
    client.begin("server/discover", json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": "2026-07-28" } }));
    let mut client = client.initialized();
    assert!(!is_refusal(&client.call("echo", json!({}))));
    assert_eq!(server.received_params("tools/list"), [json!({})]);
    assert!(client.finish().success());
}

#[test]
fn replies_that_are_due_arrive_after_the_end_of_file() {
    let scratch = Scratch::new("");
    let mut client = scratch.scripted("server").connect(Era::Stateless, &[]);
    let id = client.begin_call("act", json!({ "steps": [{ "sleep": 0.3 }] }));
    client.close_input();
    assert_eq!(text_of(&client.reply_to(&id)), "done");
    assert!(client.exit_status().success());
}

#[test]
fn files_may_stand_in_for_the_client_and_hold_more_calls_than_may_be_open() {
    let scratch = Scratch::new("limits.calls_in_flight = 16");
    let call = |id| format!("{}\n", json!({ "jsonrpc": "2.0", "id": id, "method": "ping" }));
    let (input, output) = (scratch.base.join("input"), scratch.base.join("output"));
    fs::write(&input, (0..500).map(call).collect::<String>().trim_end()).unwrap();
    let mut command = scratch.scripted("server").command(&[]);
    assert!(
        command.stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap()).status().unwrap().success()
    );
    let replies = fs::read_to_string(output).unwrap();
    assert_eq!(replies.lines().count(), 500);
}

#[test]
fn a_client_that_never_reads_holds_up_no_one_else() {
    let scratch = Scratch::new("");
    let server = scratch.scripted("deaf");
    let mut deaf = server.command(&[]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    for id in 0..4 {
        let params = json!({ "name": "act", "arguments": { "steps": [{ "repeat": 2_000_000 }] } });
        writeln!(
            deaf.stdin.as_ref().unwrap(),
            "{}",
            json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params })
        )
        .unwrap();
    }
    wait_until("a reply is stuck", || server.calls().len() == 4 && !scratch.records("outcome").is_empty());
    assert!(!is_refusal(&scratch.scripted("other").connect(Era::Legacy, &[]).call("echo", json!({}))));

    deaf.stdout = None;
    wait_until("a client that has gone ends its server", || deaf.try_wait().unwrap().is_some());
}

#[test]
fn large_calls_that_were_held_do_not_stall_a_server_that_answers_before_it_reads_on() {
    let scratch = Scratch::new("");
    let command = scratch.scripted("server").command(&[]);
    let mut client = Client::start(command, Era::Legacy).with_roots(&[&scratch.root]).initialized();
    // They wait for the roots, and are then let go by the server's tool list.
    let held = [(); 6].map(|()| client.begin_call("echo", json!({ "text": "word ".repeat(100_000) })));
    for id in held {
        assert!(!is_refusal(&client.reply_to(&id)));
    }
}
