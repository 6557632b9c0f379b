//! Lines as peers really write them, and lines that must not be forwarded.

use serde_json::json;

use crate::support::{Client, Era, Scratch, is_refusal, planted_key, text_of, wait_until};

fn raw(bytes: impl AsRef<[u8]>) -> serde_json::Value {
    json!({ "raw": hex::encode(bytes) })
}

fn call_line(id: u32, arguments: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{{"name":"echo","arguments":{arguments}}},"id":{id}}}"#)
}

#[test]
fn what_cannot_be_read_gets_an_error_and_the_connection_lives_on() {
    let scratch = Scratch::new("limits.message_size = '100kB'");
    let server = scratch.scripted("server");
    let mut client = server.connect(Era::Legacy, &[]);
    for (line, id, code, reason) in [
        ("hello".to_owned(), json!(null), -32700, "not JSON"),
        (call_line(71, r#"{"text":"a","text":"b"}"#), json!(71), -32600, "same key twice"),
        (format!("[{}]", call_line(72, "{}")), json!(null), -32600, "batches"),
        (call_line(73, &format!(r#"{{"text":"{}"}}"#, "x".repeat(300_000))), json!(73), -32600, "limits.message_size"),
        (call_line(74, &format!("{}{}", "[".repeat(200), "]".repeat(200))), json!(74), -32600, "limits.nesting"),
        (
            r#"{"jsonrpc":"2.0","method":"tools/call","params":{"name":"echo"}}"#.to_owned(),
            json!(null),
            -32600,
            "not a valid",
        ),
    ] {
        client.send_bytes(format!("{line}\n").as_bytes());
        let reply = client.next();
        assert_eq!((&reply["id"], &reply["error"]["code"]), (&id, &json!(code)), "{reply}");
        assert!(text_of(&reply).contains(reason), "{reply}");
    }
    assert!(!is_refusal(&client.call("echo", json!({ "text": "alive" }))));
    assert_eq!(server.calls().len(), 1);
}

#[test]
fn a_byte_order_mark_crlf_and_a_split_character_are_as_clean_input() {
    let scratch = Scratch::new("");
    let mut client = scratch.scripted("server").connect(Era::Legacy, &[]);
    let line = format!("\r\n\u{feff}{}\r\n", call_line(9, r#"{"text":"简历"}"#));
    let (first, second) = line.as_bytes().split_at(line.find('历').unwrap() + 1);
    client.send_bytes(first);
    scratch.status();
    client.send_bytes(second);
    assert_eq!(text_of(&client.next()), r#"{"text": "简历"}"#);
}

#[test]
fn half_an_emoji_arrives_as_a_replacement_character_in_either_direction() {
    let scratch = Scratch::new("");
    let mut client = scratch.scripted("server").connect(Era::Legacy, &[]);
    client.send_bytes(format!("{}\n", call_line(9, r#"{"text":"cut \ud83d"}"#)).as_bytes());
    assert_eq!(text_of(&client.next()), "{\"text\": \"cut \u{fffd}\"}");

    let reply =
        "{\"jsonrpc\":\"2.0\",\"id\":2,\"result\":{\"content\":[{\"type\":\"text\",\"text\":\"cut \\ud83d\"}]}}\r\n";
    assert_eq!(text_of(&client.call("act", json!({ "steps": [raw(reply), { "silent": true }] }))), "cut \u{fffd}");
}

#[test]
fn a_call_between_bare_carriage_returns_is_never_seen_as_one() {
    let scratch = Scratch::new("");
    let server = scratch.scripted("server");
    let mut client = server.connect(Era::Legacy, &[]);
    client.send_bytes(
        format!("{{\"jsonrpc\":\"2.0\",\"id\":8,\"method\":\"ping\",\"x\":\r{}\r}}\n", call_line(9, "{}")).as_bytes(),
    );
    assert_eq!(client.next()["id"], 8);
    assert!(server.calls().is_empty());
}

#[test]
fn a_reply_that_cannot_be_read_fails_its_call() {
    let scratch = Scratch::new("limits.message_size = '100kB'");
    let mut client = scratch.scripted("server").connect(Era::Legacy, &[]);
    let broken = raw("{\"jsonrpc\":\"2.0\",\"result\":{\"n\":NaN},\"id\":2}\n");
    assert!(text_of(&client.call("act", json!({ "steps": [broken, { "silent": true }] }))).contains("not JSON"));
    assert!(text_of(&client.call("act", json!({ "steps": [{ "repeat": 200_000 }] }))).contains("limits.message_size"));
    assert!(!is_refusal(&client.call("echo", json!({}))));
}

#[test]
fn stray_output_goes_to_stderr_with_its_credentials_masked() {
    let scratch = Scratch::new("");
    let banner = format!("loaded 3 settings\n{{\"level\":30,\"key\":\"{}\"}}", planted_key());
    let mut client = scratch.scripted("server").script(&json!({ "banner": banner })).connect(Era::Legacy, &[]);
    client.call("act", json!({ "steps": [{ "stderr": hex::encode(format!("using {}", planted_key())) }] }));
    assert!(client.finish().success() && client.overheard.is_empty());
    let stderr = client.stderr();
    assert!(stderr.contains("loaded 3 settings\n") && stderr.matches("[REDACTED_AK]").count() == 2, "{stderr}");
}

#[test]
fn a_large_image_arrives_unchanged() {
    let scratch = Scratch::new("");
    let data = format!("{}/{}/", "QUJD".repeat(2_300_000), planted_key());
    let content = json!([{ "type": "image", "mimeType": "image/png", "data": data }]);
    let mut client = scratch
        .scripted("server")
        .script(&json!({ "replies": { "echo": { "content": content } } }))
        .connect(Era::Legacy, &[]);
    assert!(client.call("echo", json!({}))["result"]["content"] == content);
}

#[test]
fn large_messages_are_refused_once_the_user_s_memory_is_used_up() {
    let scratch = Scratch::new("limits.memory = '1MB'");
    let mut client = scratch.scripted("server").connect(Era::Legacy, &[]);
    for size in [400_000, 3_000_000] {
        assert!(text_of(&client.call("echo", json!({ "text": "x".repeat(size) }))).contains("limits.memory"));
    }
    assert!(!is_refusal(&client.call("echo", json!({ "text": "x".repeat(100_000) }))));
}

#[test]
fn a_server_that_dies_fails_the_open_calls_and_the_command() {
    for code in [3, 0] {
        let scratch = Scratch::new("");
        let server = scratch.scripted("server");
        let mut client = server.connect(Era::Legacy, &[]);
        let waiting = client.begin_call("act", json!({ "steps": [{ "silent": true }] }));
        wait_until("the first call is open", || server.calls().len() == 1);
        assert!(client.call("act", json!({ "steps": [{ "exit": code }] }))["error"].is_object());
        assert!(client.reply_to(&waiting)["error"].is_object());
        assert_eq!(client.exit_status().code(), Some(code.max(1)));
        assert_eq!(client.stderr().lines().count(), 1, "{}", client.stderr());
    }
}

#[test]
fn a_server_that_leaves_while_a_call_waits_for_its_tool_list_fails_the_command() {
    let scratch = Scratch::new("");
    let mut command = scratch.command();
    command.args(["run", "--", "sh", "-c", "read -r request"]);
    let mut client = Client::start(command, Era::Stateless);
    assert!(client.call("echo", json!({}))["error"].is_object());
    assert_eq!(client.exit_status().code(), Some(1));
}

#[test]
fn a_missing_command_gives_one_line_and_an_error() {
    let scratch = Scratch::new("");
    let mut command = scratch.command();
    command.args(["run", "--", "no-such-server"]);
    let mut client = Client::start(command, Era::Legacy);
    assert!(text_of(&client.request("initialize", json!({}))).contains("no-such-server"));
    assert_eq!(client.exit_status().code(), Some(127));
    assert_eq!(client.stderr().lines().count(), 1, "{}", client.stderr());
}
