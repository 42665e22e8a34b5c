//! How the keeper, the server and the supervisor talk. Nothing here may allocate, lock or panic.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::cmsg_space;
use rustix::io::retry_on_intr;
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};
use rustix::process::Pid;

/// A kind and a value.
pub(super) type Notice = [i32; 2];

/// Marks the `sendmsg` that hands over the seccomp listener. Nobody could answer if it trapped.
pub(super) const HANDOVER_FLAGS: SendFlags =
    SendFlags::NOSIGNAL.union(SendFlags::EOR).union(SendFlags::DONTROUTE);

/// One end of a private, ordered connection.
#[derive(Debug)]
pub(super) struct ControlSocket(pub(super) OwnedFd);

/// A notice with what the kernel attached to it.
pub(super) struct Delivery {
    pub(super) notice: Notice,
    pub(super) sender: Option<Pid>,
    pub(super) descriptors: [Option<OwnedFd>; 2],
}

impl ControlSocket {
    /// The first end learns each sender's process id.
    pub(super) fn pair() -> io::Result<(Self, Self)> {
        let (near, far) = net::socketpair(
            AddressFamily::UNIX,
            SocketType::SEQPACKET,
            SocketFlags::CLOEXEC,
            None,
        )?;
        net::sockopt::set_socket_passcred(&near, true)?;
        Ok((Self(near), Self(far)))
    }

    /// Never blocks: a peer that has stopped reading must not hold the sender up.
    pub(super) fn send(&self, notice: Notice) -> io::Result<()> {
        let bytes = notice.map(i32::to_ne_bytes);
        net::send(&self.0, bytes.as_flattened(), SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?;
        Ok(())
    }

    pub(super) fn send_with(&self, notice: Notice, files: [BorrowedFd<'_>; 2]) -> io::Result<()> {
        let bytes = notice.map(i32::to_ne_bytes);
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmRights(2))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if !control.push(SendAncillaryMessage::ScmRights(&files)) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        net::sendmsg(&self.0, &[IoSlice::new(bytes.as_flattened())], &mut control, HANDOVER_FLAGS)?;
        Ok(())
    }

    /// `None` once the other end has closed.
    pub(super) fn receive(&self) -> Option<Delivery> {
        let mut bytes = [[0; 4]; 2];
        let mut space = [MaybeUninit::uninit(); cmsg_space!(ScmCredentials(1), ScmRights(2))];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let data = &mut [IoSliceMut::new(bytes.as_flattened_mut())];
        let mut receive = || net::recvmsg(&self.0, data, &mut control, RecvFlags::CMSG_CLOEXEC);
        // A peer that closed with messages unread causes one reset, ahead of what it sent.
        let received = retry_on_intr(&mut receive).or_else(|_| retry_on_intr(&mut receive));
        received.ok().filter(|received| received.bytes == size_of::<Notice>())?;
        let (mut sender, mut descriptors) = (None, [None, None]);
        for attached in control.drain() {
            match attached {
                RecvAncillaryMessage::ScmCredentials(credentials) => sender = Some(credentials.pid),
                // One alone means that this process had no room for the other.
                RecvAncillaryMessage::ScmRights(mut files) => {
                    if let both @ [Some(_), Some(_)] = [files.next(), files.next()] {
                        descriptors = both;
                    }
                }
                _ => {}
            }
        }
        Some(Delivery { notice: bytes.map(i32::from_ne_bytes), sender, descriptors })
    }

    /// Makes the other end see the channel as closed.
    pub(super) fn hang_up(&self) {
        let _ = net::shutdown(&self.0, Shutdown::Write);
    }
}
