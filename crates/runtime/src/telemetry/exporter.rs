//! OTLP over HTTP, through the guard's own client. It runs on the batch processor's thread.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::transform::common::tonic::ResourceAttributesWithSchema;
use opentelemetry_proto::transform::trace::tonic::group_spans_by_resource_and_scope;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use prost::Message as _;
use toolbound_config::Receiver;
use toolbound_deployment::remote::explained;
use toolbound_transport::http::Fetcher;

use crate::Console;

#[derive(Debug)]
pub(super) struct Exporter {
    collector: Receiver,
    fetcher: Fetcher,
    console: Arc<dyn Console>,
    resource: ResourceAttributesWithSchema,
    exported: Arc<AtomicU64>,
    is_failing: AtomicBool,
}

impl Exporter {
    pub(super) fn new(collector: Receiver, fetcher: Fetcher, console: Arc<dyn Console>) -> Self {
        let fetcher = fetcher.allow_origin(&collector.url);
        let (resource, exported, is_failing) = Default::default();
        Self { collector, fetcher, console, resource, exported, is_failing }
    }

    /// Counts the spans that the collector has taken.
    pub(super) fn exported(&self) -> Arc<AtomicU64> {
        Arc::clone(&self.exported)
    }

    /// On a runtime of its own, so that it takes no turn from a session.
    fn post(&self, body: Vec<u8>) -> Result<(), String> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|it| it.to_string())?;
        let Receiver { url, headers, .. } = &self.collector;
        let sent =
            runtime.block_on(self.fetcher.deliver(url, "application/x-protobuf", headers, body));
        // Dropping it waits for a stalled look-up, so that those cannot pile up.
        drop(runtime);
        sent.map_err(|error| explained(&error))
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let count = batch.len() as u64;
        let resource_spans = group_spans_by_resource_and_scope(batch, &self.resource);
        let sent = self.post(ExportTraceServiceRequest { resource_spans }.encode_to_vec());
        self.exported.fetch_add(if sent.is_ok() { count } else { 0 }, Relaxed);
        if self.is_failing.swap(sent.is_err(), Relaxed) != sent.is_err() {
            let text = match &sent {
                Ok(()) => "the collector takes spans again".to_owned(),
                Err(cause) => format!("spans are being dropped: {cause}"),
            };
            self.console.notice("telemetry", &text);
        }
        sent.map_err(OTelSdkError::InternalFailure)
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.resource = resource.into();
    }
}
