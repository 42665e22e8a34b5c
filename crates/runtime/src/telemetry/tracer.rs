//! Beginning a span under MCP's semantic conventions, in the trace that the host names.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use opentelemetry::propagation::TextMapPropagator as _;
use opentelemetry::trace::{Span as _, SpanKind, Tracer as _, TracerProvider as _};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::{SdkTracer, SdkTracerProvider, Span};
use toolbound_config::{NetworkSettings, Receiver};
use toolbound_deployment::remote::{new_fetcher, open_network};
use toolbound_jcs::Node;
use toolbound_transport::http::Metrics;
use toolbound_wire::{Id, edit};

use super::exporter::Exporter;
use crate::{Console, Error};

/// What W3C Trace Context has everyone carry. Longer context is taken for none.
const CONTEXT_BYTES: usize = 512;
const ID_BYTES: usize = 64;
/// How long a process that is ending waits for each collector.
const LAST_WAIT: Duration = Duration::from_secs(1);

/// All servers share a collector's queue and thread. None is dropped, since that would block.
static TRACERS: Mutex<Vec<Arc<Tracer>>> = Mutex::new(Vec::new());

fn tracers() -> MutexGuard<'static, Vec<Arc<Tracer>>> {
    TRACERS.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Debug)]
pub(super) struct Tracer {
    collector: Receiver,
    provider: SdkTracerProvider,
    spans: SdkTracer,
    begun: AtomicU64,
    exported: Arc<AtomicU64>,
}

impl Tracer {
    pub(super) fn to(
        collector: &Receiver,
        network: &NetworkSettings,
        console: &Arc<dyn Console>,
    ) -> Result<Arc<Self>, Error> {
        let mut all = tracers();
        if let Some(known) = all.iter().find(|it| it.collector == *collector) {
            return Ok(Arc::clone(known));
        }
        let fetcher = new_fetcher(network, &open_network(network)?);
        let exporter = Exporter::new(collector.clone(), fetcher, Arc::clone(console));
        let exported = exporter.exported();
        let name = std::env::var("OTEL_SERVICE_NAME").ok().filter(|it| !it.is_empty());
        let resource = Resource::builder()
            .with_service_name(name.unwrap_or_else(|| "toolbound".to_owned()))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")));
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_resource(resource.build())
            .build();
        let (collector, spans) = (collector.clone(), provider.tracer("toolbound"));
        let new = Arc::new(Self { collector, provider, spans, begun: 0.into(), exported });
        all.push(Arc::clone(&new));
        Ok(new)
    }

    pub(super) fn begin(&self, server: &str, request: &Id, meta: Option<Node<'_>>) -> Span {
        let text = |key: &str| meta?.get(key)?.as_str().filter(|it| it.len() <= CONTEXT_BYTES);
        let carried = ["traceparent", "tracestate"].into_iter();
        let carried: HashMap<_, _> =
            carried.filter_map(|key| Some((key.to_owned(), text(key)?.into_owned()))).collect();
        let parent = TraceContextPropagator::new().extract_with_context(&Context::new(), &carried);

        let mut attributes = vec![
            KeyValue::new("mcp.method.name", "tools/call"),
            KeyValue::new("gen_ai.operation.name", "execute_tool"),
            KeyValue::new("toolbound.server", server.to_owned()),
        ];
        let id = edit::text(request.as_json()).unwrap_or(request.as_json().into());
        if id.len() <= ID_BYTES {
            attributes.push(KeyValue::new("jsonrpc.request.id", id.into_owned()));
        }
        let builder = self.spans.span_builder("tools/call").with_kind(SpanKind::Server);
        let span = builder.with_attributes(attributes).start_with_context(&self.spans, &parent);
        self.begun.fetch_add(span.span_context().is_sampled().into(), Relaxed);
        span
    }
}

/// Sends the spans that are still queued, for up to a second. Call it as the process ends.
pub fn finish_tracing() {
    let all = std::mem::take(&mut *tracers());
    for tracer in all {
        let _reported_by_the_exporter = tracer.provider.shutdown_with_timeout(LAST_WAIT);
    }
}

pub(crate) fn write_span_counts(page: &mut Metrics) {
    let all = tracers().clone();
    if !all.is_empty() {
        let begun = all.iter().map(|it| it.begun.load(Relaxed)).sum();
        page.counter("toolbound_spans_started_total", "Sampled spans.", &[], begun);
        let exported = all.iter().map(|it| it.exported.load(Relaxed)).sum();
        page.counter(
            "toolbound_spans_exported_total",
            "Spans that a collector took.",
            &[],
            exported,
        );
    }
}
