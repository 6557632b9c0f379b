//! A client that writes prepared calls and checks each reply's id, with as little work as that takes.

use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::Result;

pub const BUFFER: usize = 64 << 10;

/// All of a request's line that follows its id.
pub struct Request(Vec<u8>);

impl Request {
    pub fn new(method: &str, params: &Value) -> Self {
        Self(format!(",\"method\":\"{method}\",\"params\":{params}}}\n").into_bytes())
    }

    pub fn call((tool, argument): (&str, &str), value: &str) -> Self {
        Self::new("tools/call", &json!({ "name": tool, "arguments": { argument: value } }))
    }
}

pub struct Client {
    pub requests: Requests,
    pub replies: Replies,
    /// After the pipes, so that they close before it is waited for.
    pub process: Process,
}

impl Client {
    /// Returns when the first reply has come.
    pub fn start(mut command: Command) -> Result<Self> {
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let input = BufWriter::with_capacity(BUFFER, process.stdin.take().ok_or("no pipe")?);
        let output = BufReader::with_capacity(BUFFER, process.stdout.take().ok_or("no pipe")?);
        let mut client = Self {
            requests: Requests { input, sent: 0 },
            replies: Replies { output, line: Vec::new(), received: 0 },
            process: Process(process),
        };
        let identity = json!({ "name": "bench", "version": "1" });
        let greeting = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": identity });
        client.call(&Request::new("initialize", &greeting))?;
        client.requests.input.write_all(b"{\"jsonrpc\":\"2.0\",\"method\":\"notifications/initialized\"}\n")?;
        Ok(client)
    }

    /// The reply, which must be no refusal.
    pub fn call(&mut self, request: &Request) -> Result<&[u8]> {
        self.requests.send(request)?;
        self.replies.next_success()
    }

    /// The reply, whatever it is.
    pub fn attempt(&mut self, request: &Request) -> Result<&[u8]> {
        self.requests.send(request)?;
        self.replies.next_line()
    }
}

pub struct Requests {
    input: BufWriter<ChildStdin>,
    sent: u64,
}

impl Requests {
    pub fn send(&mut self, request: &Request) -> io::Result<()> {
        self.queue(request)?;
        self.flush()
    }

    pub fn queue(&mut self, request: &Request) -> io::Result<()> {
        self.sent += 1;
        for part in [br#"{"jsonrpc":"2.0","id":"#, itoa::Buffer::new().format(self.sent).as_bytes(), &request.0] {
            self.input.write_all(part)?;
        }
        Ok(())
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.input.flush()
    }
}

pub struct Replies {
    output: BufReader<ChildStdout>,
    line: Vec<u8>,
    received: u64,
}

impl Replies {
    pub fn next_line(&mut self) -> Result<&[u8]> {
        self.received += 1;
        if read_line(&mut self.output, &mut self.line)? { Ok(&self.line) } else { Err("the connection closed".into()) }
    }

    /// Replies must come in the order of their requests.
    pub fn next_success(&mut self) -> Result<&[u8]> {
        let id = self.received + 1;
        let line = self.next_line()?;
        let rest = line.strip_prefix(br#"{"jsonrpc":"2.0","id":"#);
        let rest = rest.and_then(|rest| rest.strip_prefix(itoa::Buffer::new().format(id).as_bytes()));
        if rest.is_some_and(|rest| rest.starts_with(br#","result":"#)) && !is_refusal(line) {
            return Ok(line);
        }
        Err(format!("request {id} got: {}", String::from_utf8_lossy(&line[..line.len().min(500)])).into())
    }

    pub fn has_buffered_line(&self) -> bool {
        self.output.buffer().contains(&b'\n')
    }
}

pub fn is_refusal(line: &[u8]) -> bool {
    let (start, end) = (&line[..line.len().min(48)], &line[line.len().saturating_sub(48)..]);
    let holds = |part: &[u8], mark: &[u8]| part.windows(mark.len()).any(|window| window == mark);
    holds(start, br#","error":"#) || holds(end, br#""isError":true"#)
}

/// False at the end of the stream.
pub fn read_line(reader: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    Ok(reader.read_until(b'\n', line)? > 0)
}

pub struct Process(Child);

impl Process {
    pub fn id(&self) -> u32 {
        self.0.id()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.wait();
    }
}
