//! Another implementation, driven over JSON Lines.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::{Case, file};

const ANSWER_TIME: Duration = Duration::from_secs(60);
const EXIT_TIME: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: u64 = 64 << 20;

/// What an adapter said about one case.
pub(super) enum Reply {
    Answer(Value),
    Skip,
}

/// A running adapter. Threads do its I/O, so that one that stalls cannot stall us.
pub(super) struct Adapter {
    child: Child,
    requests: Option<Sender<String>>,
    replies: Receiver<Vec<u8>>,
}

impl Adapter {
    pub(super) fn start(command: &str) -> Result<Self> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let mut child = Command::new(shell)
            .args([flag, command])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .with_context(|| format!("cannot start {command:?}"))?;
        let mut stdin = child.stdin.take().context("the adapter has no stdin")?;
        let mut stdout = BufReader::new(child.stdout.take().context("the adapter has no stdout")?);

        let (requests, to_write) = mpsc::channel::<String>();
        thread::spawn(move || to_write.iter().try_for_each(|line| writeln!(stdin, "{line}")));
        let (read, replies) = mpsc::sync_channel(1);
        thread::spawn(move || {
            loop {
                let mut line = Vec::new();
                let length = stdout.by_ref().take(MAX_ANSWER_BYTES).read_until(b'\n', &mut line);
                if matches!(length, Ok(0) | Err(_)) || read.send(line).is_err() {
                    break;
                }
            }
        });
        Ok(Self { child, requests: Some(requests), replies })
    }

    /// Puts one case. An error means that the adapter broke the protocol, which ends the run.
    pub(super) fn ask(&self, suite: &str, case: &Case) -> Result<Reply> {
        let request = json!({"suite": suite, "id": case.id, "input": case.input});
        if let Some(requests) = &self.requests {
            // An adapter that has gone is reported below, when no reply comes.
            drop(requests.send(file::ascii(&request.to_string())));
        }
        let line = match self.replies.recv_timeout(ANSWER_TIME) {
            Ok(line) => line,
            Err(RecvTimeoutError::Timeout) => {
                bail!("no answer in {ANSWER_TIME:?}; does the adapter flush after each line?")
            }
            Err(RecvTimeoutError::Disconnected) => bail!("the adapter ended without answering"),
        };
        let reply: Value = serde_json::from_slice(&line).context("the reply is not JSON")?;
        ensure!(reply.get("id") == request.get("id"), "the reply has another id: {reply}");
        match (reply.get("answer"), reply.get("skip")) {
            (Some(answer), None) => Ok(Reply::Answer(answer.clone())),
            (None, Some(_)) => Ok(Reply::Skip),
            _ => bail!("a reply has either `answer` or `skip`: {reply}"),
        }
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        self.requests = None;
        let deadline = Instant::now() + EXIT_TIME;
        while matches!(self.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(20));
        }
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
