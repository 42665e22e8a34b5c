use std::io::{Seek, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::fs::{OFlags, fcntl_getfl};
use toolbound_transport::{Context, End, HIGH_WATER, Incoming, Link, Message, Oversized};

use crate::{next, next_text, soon};

fn over_pipes(limit: usize) -> (Link, Link) {
    let (a_read, b_write) = std::io::pipe().unwrap();
    let (b_read, a_write) = std::io::pipe().unwrap();
    (
        Link::from_fds(a_read.into(), a_write.into(), limit).unwrap(),
        Link::from_fds(b_read.into(), b_write.into(), limit).unwrap(),
    )
}

fn over_sockets(limit: usize) -> (Link, Link) {
    let link = |s: UnixStream| Link::from_fds(s.try_clone().unwrap().into(), s.into(), limit);
    let (a, b) = UnixStream::pair().unwrap();
    (link(a).unwrap(), link(b).unwrap())
}

fn every_kind() -> [(Link, Link); 3] {
    [over_pipes(1 << 24), over_sockets(1 << 24), Link::pair()]
}

fn from_file(content: &[u8], limit: usize) -> (Link, tempfile::NamedTempFile) {
    let mut input = tempfile::tempfile().unwrap();
    input.write_all(content).unwrap();
    input.rewind().unwrap();
    let output = tempfile::NamedTempFile::new().unwrap();
    (Link::from_fds(input.into(), output.reopen().unwrap().into(), limit).unwrap(), output)
}

#[tokio::test]
async fn messages_of_any_size_arrive_whole_and_in_order_then_the_end() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (a, mut b) in every_kind() {
        let sizes = (0..200).map(|_| 1 << rng.u32(0..19)).chain([65_535, 65_536, 10 << 20, 1]);
        let sent: Vec<_> = sizes.zip((b'a'..=b'z').cycle()).map(|(n, c)| vec![c; n]).collect();
        for message in &sent {
            a.tx.send(message.clone()).unwrap();
        }
        a.tx.close();
        assert!(a.tx.send(b"late".to_vec()).is_err());
        for message in &sent {
            assert!(next(&mut b).await.bytes() == message);
        }
        assert_eq!(soon(b.rx.recv()).await, Incoming::End(End::Closed));
        assert_eq!(soon(b.rx.recv()).await, Incoming::End(End::Closed));
        assert_eq!(a.tx.queued(), 0);
    }
}

#[tokio::test]
async fn each_direction_drains_while_the_other_is_full() {
    for (mut a, mut b) in every_kind() {
        a.tx.send(vec![b'a'; 4 * HIGH_WATER]).unwrap();
        b.tx.send(vec![b'b'; 4 * HIGH_WATER]).unwrap();
        assert!(!a.tx.has_room() && !b.tx.has_room());
        assert_eq!(next(&mut a).await.bytes().len(), 4 * HIGH_WATER);
        soon(b.tx.flush()).await;
        assert!(!a.tx.has_room());
        tokio::join!(soon(a.tx.room()), next(&mut b));
    }
}

#[tokio::test]
async fn a_peer_that_goes_away_releases_whoever_waits_for_room() {
    for (a, b) in every_kind() {
        a.tx.send(vec![b'a'; 4 * HIGH_WATER]).unwrap();
        drop(b);
        soon(a.tx.flush()).await;
        assert!(a.tx.send(b"x".to_vec()).is_err());
    }
}

#[tokio::test]
async fn an_oversized_line_keeps_its_ends_and_the_link_goes_on() {
    let (a, mut b) = over_pipes(100_000);
    for size in [100_001, 3_000_000] {
        let line = [b"head".as_slice(), &vec![b'.'; size - 8], b"tail"].concat();
        a.tx.send(line).unwrap();
        a.tx.send(vec![b'x'; 100_000]).unwrap();
        let Incoming::Oversized(dropped) = soon(b.rx.recv()).await else { panic!() };
        assert_eq!(dropped.size(), size as u64);
        assert!(dropped.head().starts_with(b"head.") && dropped.tail().ends_with(b".tail"));
        assert_eq!([dropped.head().len(), dropped.tail().len()], [Oversized::KEPT; 2]);
        assert_eq!(next(&mut b).await.bytes().len(), 100_000);
    }
}

#[tokio::test]
async fn a_cancelled_receive_loses_nothing() {
    let (read, mut write) = std::io::pipe().unwrap();
    let sink = tempfile::tempfile().unwrap();
    let mut link = Link::from_fds(read.into(), sink.into(), 100).unwrap();
    write.write_all(b"first ").unwrap();
    assert!(tokio::time::timeout(Duration::from_millis(20), link.rx.recv()).await.is_err());
    write.write_all(b"half\n").unwrap();
    assert_eq!(next_text(&mut link).await, "first half");
}

#[tokio::test]
async fn files_work_with_crlf_blank_lines_and_no_final_newline() {
    let (mut link, output) = from_file(b"one\r\n\n  \ntwo", 3);
    assert_eq!(next_text(&mut link).await, "one");
    assert_eq!(next_text(&mut link).await, "two");
    assert_eq!(soon(link.rx.recv()).await, Incoming::End(End::Closed));
    link.tx.send(b"out".to_vec()).unwrap();
    assert_eq!(std::fs::read(output.path()).unwrap(), b"out\n");
}

#[tokio::test]
async fn one_message_never_becomes_two_lines() {
    let (link, output) = from_file(b"", 3);
    link.tx.send(b"{\"a\":\r{}\r\n}".to_vec()).unwrap();
    assert_eq!(std::fs::read(output.path()).unwrap(), b"{\"a\": {}  }\n");
}

#[tokio::test]
async fn flags_are_restored() {
    let (read, write) = std::io::pipe().unwrap();
    let ends: [OwnedFd; 2] = [read.into(), write.into()];
    let blocking =
        || ends.each_ref().map(|fd| !fcntl_getfl(fd).unwrap().contains(OFlags::NONBLOCK));
    let [read, write] = ends.each_ref().map(|fd| fd.try_clone().unwrap());
    let link = Link::from_fds(read, write, 10).unwrap();
    assert_eq!(blocking(), [false; 2]);
    drop(link);
    assert_eq!(blocking(), [true; 2]);
}

#[tokio::test]
async fn a_pair_carries_the_context() {
    let (a, mut b) = Link::pair();
    a.tx.send(Message::new(b"{}".to_vec(), Context::default().with_related("7"))).unwrap();
    assert_eq!(next(&mut b).await.context().related(), Some("7"));
}
