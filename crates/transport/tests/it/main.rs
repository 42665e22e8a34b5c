//! Integration tests, a module a topic.
#![allow(
    clippy::unwrap_used,
    clippy::panic,
    clippy::indexing_slicing,
    reason = "test helpers fail by panicking"
)]

mod child;
#[cfg(feature = "http")]
mod http;
#[cfg(feature = "http")]
mod interop;
mod link;

use std::time::Duration;

use toolbound_transport::{Incoming, Link, Message};

/// Turns a hang into a failure.
async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.unwrap()
}

async fn next(link: &mut Link) -> Message {
    match soon(link.rx.recv()).await {
        Incoming::Message(message) => message,
        other => panic!("expected a message, got {other:?}"),
    }
}

async fn next_text(link: &mut Link) -> String {
    String::from_utf8(next(link).await.into_parts().0).unwrap()
}
