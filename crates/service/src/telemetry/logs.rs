//! Log lines on standard error: as text, or as one JSON object each, with the trace's ids.

use std::fmt::{self, Debug};
use std::time::SystemTime;

use anyhow::{Context, bail};
use opentelemetry::trace::TraceContextExt;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::{Layer, Registry};

use crate::auth::variable;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text,
    Json,
}

impl Format {
    pub fn from_env() -> anyhow::Result<Self> {
        match &*std::env::var("THREADLE_LOG_FORMAT").unwrap_or_default().trim().to_lowercase() {
            "" | "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            other => bail!("THREADLE_LOG_FORMAT is {other:?}, and must be `text` or `json`"),
        }
    }
}

pub fn layer(
    service: &'static str,
    format: Format,
    level: Level,
) -> anyhow::Result<Box<dyn Layer<Registry> + Send + Sync>> {
    let levels = variable("THREADLE_LOG").unwrap_or_else(|| level.to_string());
    // rmcp logs the errors that it also returns, with a server's whole address and any key in it.
    let levels = format!("rmcp=off,{levels}");
    let levels: Targets = levels.parse().context("THREADLE_LOG is not a list of levels")?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
    Ok(match format {
        Format::Text => lines.with_filter(levels).boxed(),
        Format::Json => lines.event_format(Json { service }).with_filter(levels).boxed(),
    })
}

struct Json {
    service: &'static str,
}

impl<N: for<'a> FormatFields<'a> + 'static> FormatEvent<Registry, N> for Json {
    fn format_event(
        &self,
        _: &FmtContext<'_, Registry, N>,
        mut writer: Writer<'_>,
        event: &Event<'_>,
    ) -> fmt::Result {
        let mut line = Line::default();
        line.put("time", humantime::format_rfc3339_micros(SystemTime::now()).to_string());
        line.put("level", event.metadata().level().as_str());
        line.put("service", self.service);
        line.put("target", event.metadata().target());
        event.record(&mut line);
        let context = opentelemetry::Context::current();
        let span = context.span();
        if span.span_context().is_valid() {
            line.put("trace_id", span.span_context().trace_id().to_string());
            line.put("span_id", span.span_context().span_id().to_string());
        }
        writeln!(writer, "{}", Value::Object(line.0))
    }
}

#[derive(Default)]
struct Line(Map<String, Value>);

impl Line {
    fn put(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.to_owned(), value.into());
    }
}

impl Visit for Line {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.put(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.put(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field.name(), value);
    }
}
