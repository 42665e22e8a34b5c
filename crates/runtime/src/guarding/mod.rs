//! A session with a guard in it.

mod outlet;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::watch;
use toolbound_deployment::config::Server;
use toolbound_deployment::keys;
use toolbound_guard::{Guard, Outlet as _};
use toolbound_regate::Offer;
use toolbound_transport::{Context, End, Link, Message, Oversized};

use self::outlet::SessionOutlet;
use crate::Error;
use crate::news::{News, NewsSender};
use crate::purpose::Purpose;
use crate::session::{self, Ending, Relay, control};
use crate::upstream::{Report, Upstream};

const TICK: Duration = Duration::from_millis(500);

pub(crate) struct Finished {
    pub(crate) ending: Ending,
    pub(crate) offer: Offer,
    pub(crate) unreadable: usize,
}

/// Starts or connects to the server, and guards it for this host.
/// `on_start` is called once the server runs, which may be after an installation.
pub(crate) async fn guard(
    purpose: Purpose,
    mut current: watch::Receiver<Arc<Server>>,
    host: Link,
    stop: impl Future<Output = ()> + Send + 'static,
    on_start: impl FnOnce(),
) -> Result<Finished, Error> {
    let server = Arc::clone(&current.borrow_and_update());
    let (news, controls) = control::channel(TICK, stop);
    let news = NewsSender(news);
    tokio::spawn(pass_on_changes(current.clone(), news.clone()));

    let upstream = Upstream::connect(&purpose, &server, current).await?;
    on_start();
    let (policy, largest_message) =
        (Arc::clone(&server.policy), server.policy().limits.message_bytes);
    let principal = purpose.principal.clone();
    let is_operators = purpose.journal.is_none() || purpose.trial.is_some();
    let outlet = SessionOutlet::new(purpose, server, host.tx.clone(), upstream, news);
    let mut guard = Guard::new(policy, keys::random()?, outlet).with_identity(principal);
    if is_operators {
        guard = guard.for_operator();
    }
    let ending = session::run(&mut guard, host, controls, largest_message).await;
    Ok(Finished { ending, offer: guard.offer().clone(), unreadable: guard.unreadable() })
}

async fn pass_on_changes(mut current: watch::Receiver<Arc<Server>>, news: NewsSender) {
    loop {
        tokio::select! {
            Ok(()) = current.changed() => {}
            () = news.0.closed() => return,
        }
        news.send(News::Changed(Arc::clone(&current.borrow_and_update())));
    }
}

impl Relay for Guard<SessionOutlet> {
    type Server = Upstream;
    type News = News;

    fn server(&mut self) -> &mut Upstream {
        &mut self.outlet_mut().upstream
    }

    fn take_from_host(&mut self, message: Message) {
        let (bytes, context) = message.into_parts();
        let now = SystemTime::now();
        if let Some(claims) = context.claims() {
            self.set_claims(claims, now);
        }
        self.from_host(bytes, context, now);
    }

    fn take_from_server(&mut self, message: Message) {
        let (bytes, context) = message.into_parts();
        self.from_server(bytes, context, SystemTime::now());
    }

    fn oversized_from_host(&mut self, ends: &Oversized) {
        Guard::oversized_from_host(self, ends.head(), ends.tail(), SystemTime::now());
    }

    fn oversized_from_server(&mut self, ends: &Oversized) {
        Guard::oversized_from_server(self, ends.head(), ends.tail(), SystemTime::now());
    }

    fn tick(&mut self) {
        self.server().tick();
        Guard::tick(self, SystemTime::now());
    }

    fn hear(&mut self, news: News) {
        match news {
            News::Changed(server) => {
                // The sandbox narrows first, so that nothing is cleared for a process about to go.
                let policy = Arc::clone(&server.policy);
                self.outlet_mut().set_server(server);
                self.set_policy(policy, SystemTime::now());
            }
            News::Discovered(ticket, keys, attestations) => {
                self.discovered(&ticket, keys, attestations, SystemTime::now());
            }
            News::Refresh => self.refresh(SystemTime::now()),
        }
    }

    fn follow_up(&mut self) -> Option<End> {
        loop {
            match self.server().next_report()? {
                Report::Notification(message) => {
                    self.outlet_mut().send_host(message.into(), Context::default());
                }
                Report::Unanswerable(request, loss) => {
                    self.give_up(&request, loss.code(), &loss.to_string(), SystemTime::now());
                }
                Report::Replaced => self.refresh(SystemTime::now()),
                Report::Ended(end) => return Some(end),
            }
        }
    }

    fn is_busy(&self) -> bool {
        Guard::is_busy(self)
    }

    fn awaits_answers(&self) -> bool {
        Guard::awaits_answers(self)
    }

    fn server_closed(&mut self, reason: &'static str, cause: &str) {
        Guard::server_closed(self, reason, cause, SystemTime::now());
    }
}
