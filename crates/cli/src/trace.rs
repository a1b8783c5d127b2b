//! A command's own span, at the root of its trace or under the one that `TRACEPARENT` names.

use threadle_config::Config;
use threadle_service::telemetry::{self, Telemetry};
use tracing::Span;

use crate::args::Command;
use crate::output::Output;

pub struct Trace(Option<(Span, Telemetry)>);

impl Trace {
    /// Does nothing without a collector, or for a server, whose calls each have their own trace.
    pub fn start(config: &Config, command: &Command, out: Output) -> anyhow::Result<Self> {
        if matches!(command, Command::Serve { .. }) || telemetry::collector(config).is_none() {
            return Ok(Self(None));
        }
        let telemetry = Telemetry::start_at("threadle-cli", config, out.log_level())?;
        let parent = std::env::var("TRACEPARENT").unwrap_or_default();
        let span = tracing::info_span!("threadle", otel.kind = "client");
        Ok(Self(Some((telemetry::child_of(parent.trim(), span), telemetry))))
    }

    pub fn span(&self) -> Span {
        self.0.as_ref().map_or_else(Span::none, |(span, _)| span.clone())
    }

    pub async fn finish(self) {
        if let Some((span, telemetry)) = self.0 {
            drop(span);
            telemetry.flush().await;
        }
    }
}
