//! Logs, and traces that follow a call across services. Spans carry ids and names, and no text
//! unless the config asks for it.

mod logs;

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Context;
use http::{HeaderValue, Request};
use opentelemetry::Value;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracerProvider;
use threadle_client::Transport;
use threadle_config::Config;
use tonic::body::Body;
use tonic::transport::{Certificate, ClientTlsConfig};
use tower::{ServiceExt, service_fn};
use tracing::{Instrument, Level, Span};
pub use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

use self::logs::Format;
use crate::auth::variable;
use crate::server::read;

const TRACEPARENT: &str = "traceparent";
const ROUTINE: [&str; 2] = ["grpc.health.", "threadle.v1.Ledger/"];

static TRACING: AtomicBool = AtomicBool::new(false);

pub struct Telemetry(Option<SdkTracerProvider>);

impl Telemetry {
    /// Logs to standard error as `THREADLE_LOG` and `THREADLE_LOG_FORMAT` say, and exports spans if
    /// there is a collector. Only the first call in a process does anything.
    pub fn start(service: &'static str, config: &Config) -> anyhow::Result<Self> {
        Self::start_at(service, config, Level::WARN)
    }

    /// The same, with the level to log at if `THREADLE_LOG` is not set.
    pub fn start_at(service: &'static str, config: &Config, level: Level) -> anyhow::Result<Self> {
        if tracing::dispatcher::has_been_set() {
            return Ok(Self(None));
        }
        let (format, collector) = (Format::from_env()?, collector(config));
        // JSON logs name traces, so those need their ids even if nobody collects them.
        let is_tracing = collector.is_some() || format == Format::Json;
        let provider = is_tracing.then(|| provider(service, collector)).transpose()?;
        let spans = provider.as_ref().map(|provider| {
            // No log line is exported, because it may quote what an agent said.
            let ours = filter_fn(|it| it.is_span() && it.target().starts_with("threadle"));
            tracing_opentelemetry::layer()
                .with_tracer(provider.tracer("threadle"))
                .with_location(false)
                .with_threads(false)
                .with_tracked_inactivity(false)
                .with_filter(ours.with_max_level_hint(Level::INFO))
        });
        TRACING.store(is_tracing, Ordering::Relaxed);
        tracing_subscriber::registry()
            .with(logs::layer(service, format, level)?)
            .with(spans)
            .try_init()?;
        Ok(Self(provider))
    }

    pub async fn flush(self) {
        let Some(provider) = self.0 else { return };
        if let Ok(Err(error)) = tokio::task::spawn_blocking(move || provider.shutdown()).await {
            tracing::warn!("the last spans were not exported: {error}");
        }
    }
}

/// Where spans are exported to.
pub fn collector(config: &Config) -> Option<String> {
    config.telemetry.otlp_endpoint.clone().or_else(|| variable("OTEL_EXPORTER_OTLP_ENDPOINT"))
}

fn provider(service: &'static str, collector: Option<String>) -> anyhow::Result<SdkTracerProvider> {
    let resource = Resource::builder().with_service_name(service).build();
    let mut provider = SdkTracerProvider::builder().with_resource(resource);
    if let Some(endpoint) = collector {
        provider =
            provider.with_batch_exporter(exporter(endpoint).context("cannot export traces")?);
    }
    Ok(provider.build())
}

/// The library reads no variable for certificates, and by itself trusts no authority.
fn exporter(endpoint: String) -> anyhow::Result<SpanExporter> {
    let mut builder = SpanExporter::builder().with_tonic();
    if !endpoint.to_ascii_lowercase().starts_with("http://") {
        let tls = match variable("OTEL_EXPORTER_OTLP_CERTIFICATE") {
            Some(ca) => {
                ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(ca.as_ref())?))
            }
            None => ClientTlsConfig::new().with_native_roots(),
        };
        builder = builder.with_tls_config(tls);
    }
    Ok(builder.with_endpoint(endpoint).build()?)
}

/// The current span's W3C trace context, or nothing if there are no traces.
pub fn traceparent() -> String {
    if !TRACING.load(Ordering::Relaxed) {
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

/// Marks a span as failed. `kind` must come from a fixed list.
pub fn fail(span: &Span, kind: &'static str) {
    span.set_attribute("error.type", kind);
    span.set_status(opentelemetry::trace::Status::error(kind));
}

/// A value for an attribute that holds a list of texts, of which there is one.
pub fn list_of(text: &'static str) -> Value {
    Value::Array(vec![opentelemetry::StringValue::from(text)].into())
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
        let parent = request.headers().get(TRACEPARENT).and_then(|value| value.to_str().ok());
        // Probes and the services' polling would each begin a trace, several times a second.
        let is_routine = ROUTINE.iter().any(|service| method.starts_with(service));
        let span = if is_routine && parent.is_none() && Span::current().is_none() {
            Span::none()
        } else {
            let span = tracing::info_span!("rpc", otel.name = method, otel.kind = "server");
            child_of(parent.unwrap_or_default(), span)
        };
        transport.clone().oneshot(request).instrument(span)
    }))
}
