//! Which user of this machine is at the other end of a loopback connection.

use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};

/// Whether the other end of `stream` is this user's. If in doubt, it is not.
pub(super) fn is_this_user(stream: &tokio::net::TcpStream) -> bool {
    let (Ok(peer), Ok(ours)) = (stream.peer_addr(), stream.local_addr()) else { return false };
    // A connection that was reset has no peer, and can still be read, while its ports may be
    // another's. So it must outlast the question.
    owner(peer, ours).is_ok_and(|user| user.is_some() && user == toolbound_os::user_id())
        && stream.peer_addr().is_ok()
}

/// Fails unless this system tells users apart, by trying it on a connection of our own.
pub(super) fn check(mut address: SocketAddr) -> io::Result<()> {
    address.set_port(0);
    let listener = TcpListener::bind(address)?;
    let client = TcpStream::connect(listener.local_addr()?)?;
    let named = owner(client.local_addr()?, client.peer_addr()?)?;
    let Some(user) = named.filter(|_| named == toolbound_os::user_id()) else {
        return Err(io::Error::other("it does not name a connection's owner"));
    };
    // In a user namespace, everyone from outside it has this one id.
    let read = |path| std::fs::read_to_string(path).unwrap_or_default();
    let sees_everyone = read("/proc/self/uid_map").split_whitespace().nth(2) == Some("4294967295");
    if !sees_everyone && read("/proc/sys/kernel/overflowuid").trim().parse() == Ok(user) {
        return Err(io::Error::other("this user has the id that stands for all unknown ones"));
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn owner(_peer: SocketAddr, _ours: SocketAddr) -> io::Result<Option<u32>> {
    Err(io::Error::other("only Linux names a connection's owner"))
}

#[cfg(target_os = "linux")]
use linux::owner;

/// A socket that its process has closed has no inode, and shows as root's, so it counts as nobody's.
#[cfg(target_os = "linux")]
mod linux {
    use std::fs::File;
    use std::io::{self, BufReader};
    use std::net::{IpAddr, SocketAddr};

    use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

    use crate::http::listener::tcp_table::{CONNECTED, octets, owner_in};

    const SOCK_DIAG_BY_FAMILY: u16 = 20;

    pub(super) fn owner(peer: SocketAddr, ours: SocketAddr) -> io::Result<Option<u32>> {
        let [peer, ours] =
            [peer, ours].map(|it| SocketAddr::new(it.ip().to_canonical(), it.port()));
        // The table is slow to read, but needs neither netlink nor a kernel module.
        ask_kernel(peer, ours).or_else(|_| read_tables(peer, ours))
    }

    /// One `inet_diag_req_v2` and its `inet_diag_msg`, as sock_diag(7) lays them out.
    fn ask_kernel(peer: SocketAddr, ours: SocketAddr) -> io::Result<Option<u32>> {
        let family = if peer.is_ipv4() { libc::AF_INET } else { libc::AF_INET6 };
        let padded = |end: SocketAddr| octets(end.ip()).into_iter().chain([0; 12]).take(16);
        let mut request = Vec::from(72_u32.to_ne_bytes());
        request.extend(SOCK_DIAG_BY_FAMILY.to_ne_bytes());
        request.extend((libc::NLM_F_REQUEST as u16).to_ne_bytes());
        request.extend([0; 8]);
        request.extend([family as u8, libc::IPPROTO_TCP as u8, 0, 0, 0xff, 0xff, 0xff, 0xff]);
        request.extend([peer, ours].iter().flat_map(|end| end.port().to_be_bytes()));
        request.extend(padded(peer).chain(padded(ours)));
        // Any interface, and no cookie.
        request.extend([0; 4].into_iter().chain([0xff; 8]));

        let (kind, protocol) = (SocketType::DGRAM, Some(net::netlink::SOCK_DIAG));
        let socket =
            net::socket_with(AddressFamily::NETLINK, kind, SocketFlags::CLOEXEC, protocol)?;
        net::send(&socket, &request, SendFlags::empty())?;
        let mut reply = [0; 88];
        let (length, _) = net::recv(&socket, &mut reply, RecvFlags::DONTWAIT)?;
        let [_, _, _, _, kind_0, kind_1, ..] = reply;
        if length < reply.len() || u16::from_ne_bytes([kind_0, kind_1]) != SOCK_DIAG_BY_FAMILY {
            return Err(io::ErrorKind::NotFound.into());
        }
        let [.., a, b, c, d, i, j, k, l] = reply;
        // With no such connection, the kernel offers whatever listens at that port.
        let is_connected =
            reply.get(17).is_some_and(|state| CONNECTED.contains(state)) && [i, j, k, l] != [0; 4];
        Ok(is_connected.then_some(u32::from_ne_bytes([a, b, c, d])))
    }

    fn read_tables(peer: SocketAddr, ours: SocketAddr) -> io::Result<Option<u32>> {
        let mapped = |end: SocketAddr| match end.ip() {
            IpAddr::V4(address) => SocketAddr::new(address.to_ipv6_mapped().into(), end.port()),
            IpAddr::V6(_) => end,
        };
        if peer.is_ipv4()
            && let Some(user) = read_table("/proc/net/tcp", [peer, ours])?
        {
            return Ok(Some(user));
        }
        read_table("/proc/net/tcp6", [peer, ours].map(mapped))
    }

    fn read_table(path: &str, ends: [SocketAddr; 2]) -> io::Result<Option<u32>> {
        owner_in(BufReader::new(File::open(path)?), ends)
    }

    #[cfg(test)]
    mod tests {
        use std::net::{TcpListener, TcpStream};

        use super::*;

        #[test]
        fn an_open_connection_has_an_owner_and_a_closed_one_has_none() {
            let user = Some(rustix::process::geteuid().as_raw());
            let ipv6 = TcpListener::bind("[::1]:0");
            for listener in [TcpListener::bind("127.0.0.1:0").unwrap()].into_iter().chain(ipv6) {
                let ours = listener.local_addr().unwrap();
                let client = TcpStream::connect(ours).unwrap();
                let (_accepted, peer) = listener.accept().unwrap();
                let both =
                    |peer, ours| [owner, read_tables].map(|it| it(peer, ours).ok().flatten());
                assert_eq!(both(peer, ours), [user; 2]);
                assert_eq!(both(ours, SocketAddr::new(ours.ip(), 1)), [None; 2]);
                client.shutdown(std::net::Shutdown::Write).unwrap();
                assert_eq!(both(peer, ours), [user; 2]);
                drop(client);
                assert_eq!(both(peer, ours), [None; 2]);
            }
        }

        #[test]
        fn a_client_may_reach_ipv4_by_its_mapped_address() {
            let listener = TcpListener::bind("127.0.0.1:0").unwrap();
            let ours = listener.local_addr().unwrap();
            let Ok(_client) = TcpStream::connect(("::ffff:127.0.0.1", ours.port())) else {
                return eprintln!("skipped: this system has no IPv6");
            };
            let (_accepted, peer) = listener.accept().unwrap();
            let user = Some(rustix::process::geteuid().as_raw());
            assert_eq!([owner, read_tables].map(|it| it(peer, ours).unwrap()), [user; 2]);
        }

        #[tokio::test]
        async fn a_reset_connection_does_not_pass_for_the_next_one_from_its_port() {
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let ours = listener.local_addr().unwrap();
            let connect = async |from| {
                let socket = tokio::net::TcpSocket::new_v4().unwrap();
                socket.bind(from).unwrap();
                socket.connect(ours).await.unwrap()
            };
            let first = connect(SocketAddr::new(ours.ip(), 0)).await;
            let (reset, from) = listener.accept().await.unwrap();
            net::sockopt::set_socket_linger(&first, Some(std::time::Duration::ZERO)).unwrap();
            drop(first);
            let _second = connect(from).await;
            let (open, _) = listener.accept().await.unwrap();
            assert_eq!([&reset, &open].map(super::super::is_this_user), [false, true]);
        }
    }
}
