//! Egress. The server never connects a socket: the supervisor does, to its own checked copy of the
//! address. No datagram socket that the server holds leads anywhere.

use std::ffi::{c_int, c_long};
use std::io::{self, Read, Write};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::io::Errno;
use rustix::net::netlink::SocketAddrNetlink;
use rustix::net::{self, AddressFamily, SocketFlags, SocketType, ipproto, sockopt};
use toolbound_sandbox_capabilities::{Access, Capabilities, Host};

use super::dns::{self, NameServer};
use super::dns_query::DnsQuery;
use super::report::Reporter;
use super::socket_address::{Address, Destination};
use super::sys;
use super::system_files;
use super::trap::{Trap, TrapReply};
use super::workers::Workers;
use crate::{Attempt, Event, Sandbox};

const DNS_PORT: u16 = 53;
const DNS_IDLE_TIME: Duration = Duration::from_secs(10);
const REFUSED: TrapReply = TrapReply::Fail(libc::EACCES);

impl Address {
    pub(super) fn read(trap: &Trap, pointer: u64, length: u64) -> io::Result<Self> {
        let mut bytes = vec![0; (length as u32 as usize).min(size_of::<libc::sockaddr_storage>())];
        trap.read(pointer, &mut bytes).map(|()| Self(bytes))
    }

    fn connect(&self, socket: &OwnedFd) -> io::Result<c_long> {
        net::connect(socket, &self.internet().ok_or(Errno::AFNOSUPPORT)?)?;
        Ok(0)
    }
}

pub(super) struct Egress {
    block: Capabilities,
    observe_only: bool,
    isolated: bool,
    names: NameServer,
    reporter: Arc<Reporter>,
    workers: Workers,
}

impl Egress {
    pub(super) fn new(sandbox: &Sandbox, isolated: bool, reporter: Arc<Reporter>) -> Self {
        Self {
            block: sandbox.block.clone(),
            observe_only: sandbox.observe_only,
            isolated,
            names: NameServer::new(sandbox, Arc::clone(&reporter)),
            reporter,
            workers: Workers::at_most(128),
        }
    }

    pub(super) fn socket(&self, trap: &Trap) -> TrapReply {
        let (domain, kind, flags) = (trap.int(0), trap.int(1) & 0xf, trap.int(1) & !0xf);
        let supply = |domain, kind| {
            let socket = new_socket(domain, kind, flags);
            TrapReply::from(socket.and_then(|socket| trap.install(&socket, None, flags)))
        };
        let has_egress = self.observe_only || self.block.network().len() > 0;
        match (domain, kind, trap.int(2)) {
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_STREAM, 0 | libc::IPPROTO_TCP) => {
                // One made inside the namespace could never be connected to anything.
                if self.isolated && has_egress { supply(domain, kind) } else { TrapReply::Continue }
            }
            (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM, 0 | libc::IPPROTO_UDP)
                if self.isolated =>
            {
                TrapReply::Continue
            }
            // A stand-in that cannot send. Refusing outright would hide where it was aimed.
            (libc::AF_INET | libc::AF_INET6 | libc::AF_UNIX, libc::SOCK_DGRAM, _) => {
                supply(libc::AF_UNIX, libc::SOCK_SEQPACKET)
            }
            (libc::AF_UNIX, libc::SOCK_STREAM | libc::SOCK_SEQPACKET, _) => TrapReply::Continue,
            // For listing interfaces. With no privilege, it can only ask.
            (libc::AF_NETLINK, libc::SOCK_RAW | libc::SOCK_DGRAM, libc::NETLINK_ROUTE) => {
                let bound = new_socket(domain, kind, flags).and_then(|socket| {
                    net::bind(&socket, &SocketAddrNetlink::new(0, 0))?;
                    trap.install(&socket, None, flags)
                });
                bound.into()
            }
            (libc::AF_INET | libc::AF_INET6, ..) => TrapReply::Fail(libc::EPROTONOSUPPORT),
            _ => TrapReply::Fail(libc::EAFNOSUPPORT),
        }
    }

    /// Answers `bind` and `listen`.
    pub(super) fn listen(&self, trap: &Trap) -> TrapReply {
        let address = (trap.call == libc::SYS_bind).then(|| self.address(trap, 1, 2));
        if matches!(&address, Some(Ok(address)) if address.family() == libc::AF_NETLINK) {
            // It was bound when it was made.
            return TrapReply::Return(0);
        }
        match address.map(|address| address.map(|address| address.destination())) {
            Some(Err(reply)) => reply,
            // Clients do this before they send, and the kernel picks a port then anyway.
            Some(Ok(Destination::Internet(local))) if local.port() == 0 => TrapReply::Return(0),
            _ => {
                self.reporter.report(Attempt::Listen);
                REFUSED
            }
        }
    }

    /// Only reports: wherever the address points by the time the kernel reads it, no socket of
    /// the server's can send there.
    pub(super) fn send(&self, trap: &Trap) -> TrapReply {
        let name = match trap.call {
            libc::SYS_sendto => Ok([trap.arg(4), trap.arg(5)]),
            _ => trap.words(trap.arg(1)).map(|header| header.map(i64::cast_unsigned)),
        };
        let address = name.and_then(|[pointer, length]| match pointer {
            0 => Ok(Destination::Other),
            _ => Address::read(trap, pointer, length).map(|address| address.destination()),
        });
        match address {
            Ok(Destination::Internet(to)) if self.is_own_name_server(to) => TrapReply::Continue,
            Ok(Destination::Internet(to)) => self.refuse_datagram(to),
            Ok(Destination::Unix(path)) => self.refuse_unix(trap, path),
            Ok(Destination::Other) => TrapReply::Continue,
            Err(error) => {
                self.reporter.unreadable(trap, &error);
                TrapReply::Continue
            }
        }
    }

    /// Replies by itself, since a connection can take long.
    pub(super) fn connect(self: &Arc<Self>, trap: &Trap) {
        let address = match self.address(trap, 1, 2) {
            Ok(address) => address,
            Err(reply) => return trap.reply(reply),
        };
        let to = match address.destination() {
            Destination::Internet(to) => to,
            Destination::Unix(path) => return trap.reply(self.refuse_unix(trap, path)),
            Destination::Other => return trap.reply(TrapReply::Fail(libc::EAFNOSUPPORT)),
        };
        let socket = match trap.descriptor(trap.int(0)) {
            Ok(socket) => Some(socket),
            // Container runtimes often forbid taking a descriptor.
            Err(error) if matches!(sys::errno(&error), libc::EPERM | libc::ENOSYS) => None,
            Err(error) => return trap.reply(Err(error).into()),
        };
        if let Some(socket) = socket.as_ref().filter(|socket| !is_tcp(socket)) {
            return trap.reply(self.connect_datagram(socket, &address, to));
        }
        if to.port() == DNS_PORT && dns::is_name_server(to.ip()) {
            return trap.reply(self.serve_names(trap).into());
        }
        if !self.admit(to) {
            return trap.reply(REFUSED);
        }
        let waiting = trap.clone();
        let started = self.in_background(move |_| {
            let result = match socket {
                Some(socket) => address.connect(&socket),
                None => connect_replacement(&waiting, &address),
            };
            waiting.reply(result.into());
        });
        if let Err(error) = started {
            trap.reply(Err(error).into());
        }
    }

    fn address(&self, trap: &Trap, pointer: usize, length: usize) -> Result<Address, TrapReply> {
        Address::read(trap, trap.arg(pointer), trap.arg(length)).map_err(|error| {
            self.reporter.unreadable(trap, &error);
            Err(error).into()
        })
    }

    /// Whether a TCP connection may go ahead. Reports one that the block does not grant.
    fn admit(&self, to: SocketAddr) -> bool {
        let (address, port) = (to.ip(), to.port());
        let grants = |host: &Host| self.block.permits(&Access::connect(host.clone(), port));
        if grants(&address.into()) {
            return true;
        }
        let answered = self.names.answered_for(address);
        let names = [answered.as_slice(), &self.names.listed_for(address)].concat();
        if names.iter().any(|name| self.block.permits_resolved(name, address, port)) {
            return true;
        }
        let allowed = self.observe_only;
        let report = |attempt: Attempt, blameless| {
            let event = Event { allowed, blameless, address: Some(address), ..attempt.into() };
            self.reporter.report(event);
        };
        let private = |host: &Host| Attempt::PrivateAddress { host: host.clone(), address, port };
        if let Some(host) = names.iter().find(|name| grants(name)) {
            report(private(host), true);
            return allowed;
        }
        // `localhost` is in the hosts file, so there is no telling whether the name was used.
        let name = if address.is_loopback() { answered.first() } else { names.first() };
        // Given `localhost`, a client tries both families in turn.
        let loopbacks = [IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()];
        let is_twin =
            loopbacks.contains(&address) && loopbacks.iter().any(|ip| grants(&(*ip).into()));
        let host = name.cloned().unwrap_or_else(|| address.into());
        report(Attempt::Access(Access::connect(host, port)), is_twin);
        if allowed && !toolbound_sandbox_capabilities::is_public(address) {
            name.into_iter().for_each(|host| report(private(host), true));
        }
        allowed
    }

    fn is_own_name_server(&self, to: SocketAddr) -> bool {
        self.isolated && to == SocketAddr::from((Ipv4Addr::LOCALHOST, DNS_PORT))
    }

    fn connect_datagram(&self, socket: &OwnedFd, address: &Address, to: SocketAddr) -> TrapReply {
        if self.is_own_name_server(to) {
            return address.connect(socket).into();
        }
        // To rank a name's addresses, resolvers connect a datagram socket to each and send nothing.
        let is_ranking = !self.names.answered_for(to.ip()).is_empty()
            || (!self.names.listed_for(to.ip()).is_empty()
                && (self.observe_only
                    || matches!(to.port(), 0 | 9 | DNS_PORT | u16::MAX)
                    || self.admit(to)));
        if is_ranking { TrapReply::Fail(libc::ENETUNREACH) } else { self.refuse_datagram(to) }
    }

    fn refuse_datagram(&self, to: SocketAddr) -> TrapReply {
        // A resolver that knows only UDP is not misbehaving.
        let blameless = to.port() == DNS_PORT && dns::is_name_server(to.ip());
        let attempt = Attempt::Datagram { host: to.ip().into(), port: to.port() };
        self.reporter.report(Event { blameless, ..attempt.into() });
        REFUSED
    }

    fn refuse_unix(&self, trap: &Trap, path: PathBuf) -> TrapReply {
        let is_abstract = path.as_os_str().as_bytes().starts_with(b"@");
        let exists = || Path::new(&format!("/proc/{}/cwd", trap.thread)).join(&path).exists();
        if system_files::is_library_socket(&path) || !(is_abstract || exists()) {
            return TrapReply::Fail(libc::ENOENT);
        }
        self.reporter.report(Attempt::UnixSocket(path));
        REFUSED
    }

    /// Answers one query from the name server's socket inside the namespace.
    pub(super) fn answer_datagram(self: &Arc<Self>, socket: &Arc<UdpSocket>) {
        let mut packet = [0; 512];
        let Ok((length, client)) = socket.recv_from(&mut packet) else { return };
        let Some(query) = packet.get(..length).and_then(DnsQuery::parse) else { return };
        let Some(host) = self.names.admit(&query) else {
            return drop(socket.send_to(&query.refusal(), client));
        };
        let socket = Arc::clone(socket);
        // With no worker free the query is dropped, and the client asks again.
        let _ = self.in_background(move |network| {
            let _ = socket.send_to(&network.names.resolve(&query, &host), client);
        });
    }

    /// Turns a TCP connection to a name server into one to the supervisor.
    fn serve_names(self: &Arc<Self>, trap: &Trap) -> io::Result<c_long> {
        let flags = trap.descriptor_flags(trap.int(0))?;
        let (mut near, far) = UnixStream::pair()?;
        far.set_nonblocking(flags & libc::O_NONBLOCK != 0)?;
        near.set_read_timeout(Some(DNS_IDLE_TIME))?;
        near.set_write_timeout(Some(DNS_IDLE_TIME))?;
        self.in_background(move |network| while network.answer_stream(&mut near).is_ok() {})?;
        trap.install(&far.into(), Some(trap.int(0)), flags).map(|_| 0)
    }

    fn answer_stream(&self, stream: &mut UnixStream) -> io::Result<()> {
        let mut length = [0; 2];
        stream.read_exact(&mut length)?;
        let mut packet = vec![0; u16::from_be_bytes(length).into()];
        stream.read_exact(&mut packet)?;
        let query = DnsQuery::parse(&packet).ok_or(io::ErrorKind::InvalidData)?;
        let host = self.names.admit(&query);
        let answer = host.map_or_else(|| query.refusal(), |host| self.names.resolve(&query, &host));
        stream.write_all(&[&(answer.len() as u16).to_be_bytes(), answer.as_slice()].concat())
    }

    fn in_background(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) + Send + 'static,
    ) -> io::Result<()> {
        let network = Arc::clone(self);
        self.workers.start(move || work(&network))
    }
}

/// The numbers are those of a trapped call.
fn new_socket(domain: c_int, kind: c_int, flags: c_int) -> io::Result<OwnedFd> {
    let (domain, kind) = (AddressFamily::from_raw(domain as _), SocketType::from_raw(kind as _));
    let flags = SocketFlags::from_bits_retain(flags as _) | SocketFlags::CLOEXEC;
    Ok(net::socket_with(domain, kind, flags, None)?)
}

fn is_tcp(socket: &OwnedFd) -> bool {
    sockopt::socket_protocol(socket) == Ok(Some(ipproto::TCP))
}

/// Connects a new socket and puts it in place of the server's, whose options are lost.
fn connect_replacement(trap: &Trap, address: &Address) -> io::Result<c_long> {
    let flags = trap.descriptor_flags(trap.int(0))?;
    let socket = new_socket(address.family(), libc::SOCK_STREAM, flags & libc::O_NONBLOCK)?;
    let result = address.connect(&socket);
    trap.install(&socket, Some(trap.int(0)), flags)?;
    result
}
