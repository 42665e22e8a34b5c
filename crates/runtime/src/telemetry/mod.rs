//! Spans and metrics for tool calls. Neither holds a value from a call, nor makes one wait.

mod call;
mod exporter;
mod tally;
mod tracer;

use std::sync::Arc;

use toolbound_deployment::config::Server;
use toolbound_guard::Observer;
use toolbound_jcs::Node;
use toolbound_wire::Id;

use self::call::ObservedCall;
pub(crate) use self::tally::{Tally, write_tallies};
use self::tracer::Tracer;
pub use self::tracer::finish_tracing;
pub(crate) use self::tracer::write_span_counts;
use crate::{Console, Error};

/// What is kept of one server's calls. The default keeps nothing, and costs nothing.
#[derive(Clone, Debug, Default)]
pub(crate) struct Telemetry {
    tracer: Option<Arc<Tracer>>,
    /// Only a listener has anywhere to show this.
    tally: Option<Arc<Tally>>,
}

impl Telemetry {
    pub(crate) fn start(server: &Server, console: &Arc<dyn Console>) -> Result<Self, Error> {
        let tracer = server.collector.as_ref().map(|it| Tracer::to(it, &server.network, console));
        Ok(Self { tracer: tracer.transpose()?, tally: None })
    }

    pub(crate) fn counting_in(self, tally: Arc<Tally>) -> Self {
        Self { tally: Some(tally), ..self }
    }

    pub(crate) fn observe(
        &self,
        server: &str,
        request: &Id,
        meta: Option<Node<'_>>,
    ) -> Option<Arc<dyn Observer>> {
        if self.tracer.is_none() && self.tally.is_none() {
            return None;
        }
        let span = self.tracer.as_ref().map(|it| it.begin(server, request, meta));
        Some(Arc::new(ObservedCall::new(span, self.tally.clone())))
    }
}
