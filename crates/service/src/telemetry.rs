//! Logs, and traces that follow a call across services. Spans carry ids, never a prompt's text.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use http::{HeaderValue, Request};
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use threadle_client::Transport;
use tonic::body::Body;
use tower::{ServiceExt, service_fn};
use tracing::{Instrument, Level, Span};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use crate::Host;

const TRACEPARENT: &str = "traceparent";

static EXPORTING: AtomicBool = AtomicBool::new(false);

pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Logs to standard error as `THREADLE_LOG` says, and exports spans if there is a collector.
    pub fn start(service: &'static str, host: &Host) -> anyhow::Result<Self> {
        let levels = std::env::var("THREADLE_LOG").unwrap_or_else(|_| "warn".to_owned());
        let levels: Targets = levels.parse().context("THREADLE_LOG is not a list of levels")?;
        let logs =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_filter(levels);

        let configured = host.config.telemetry.otlp_endpoint.clone();
        let endpoint = configured.or_else(|| std::env::var("OTEL_EXPORTER_OTLP_ENDPOINT").ok());
        let provider = endpoint.map(|endpoint| provider(service, endpoint)).transpose()?;
        let spans = provider.as_ref().map(|provider| {
            let ours = Targets::new().with_target("threadle", Level::INFO);
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("threadle"))
                .with_filter(ours)
        });
        EXPORTING.store(spans.is_some(), Ordering::Relaxed);
        tracing_subscriber::registry().with(logs).with(spans).try_init()?;
        Ok(Self(provider))
    }

    pub async fn flush(self) {
        let Some(provider) = self.0 else { return };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.shutdown()).await {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}

fn provider(service: &'static str, endpoint: String) -> anyhow::Result<SdkTracerProvider> {
    let exporter = SpanExporter::builder().with_tonic().with_endpoint(endpoint).build();
    Ok(SdkTracerProvider::builder()
        .with_resource(Resource::builder().with_service_name(service).build())
        .with_batch_exporter(exporter.context("cannot export traces")?)
        .build())
}

/// The current span's W3C trace context, or nothing if spans are not exported.
pub fn traceparent() -> String {
    if !EXPORTING.load(Ordering::Relaxed) {
        return String::new();
    }
    let mut carrier = HashMap::new();
    TraceContextPropagator::new().inject_context(&Span::current().context(), &mut carrier);
    carrier.remove(TRACEPARENT).unwrap_or_default()
}

/// Puts a span that has not been entered under the span that `traceparent` names.
pub fn child_of(traceparent: &str, span: Span) -> Span {
    if !traceparent.is_empty() && !span.is_disabled() {
        let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
        // This fails only if spans are logged and not exported, and then nothing is lost.
        let _ = span.set_parent(TraceContextPropagator::new().extract(&carrier));
    }
    span
}

/// Sends the current trace context with each call.
pub(crate) fn traced(transport: Transport) -> Transport {
    Transport::new(transport.map_request(|mut request: Request<Body>| {
        if let Some(value) = HeaderValue::try_from(traceparent()).ok().filter(|it| !it.is_empty()) {
            request.headers_mut().insert(TRACEPARENT, value);
        }
        request
    }))
}

/// Handles each call in a span of its own.
pub(crate) fn spanned(transport: Transport) -> Transport {
    Transport::new(service_fn(move |request: Request<Body>| {
        let method = request.uri().path().trim_start_matches('/');
        let span = tracing::info_span!("rpc", otel.name = method, otel.kind = "server");
        let parent = request.headers().get(TRACEPARENT).and_then(|value| value.to_str().ok());
        let span = child_of(parent.unwrap_or_default(), span);
        transport.clone().oneshot(request).instrument(span)
    }))
}
