//! Spans for turns, model requests and tool calls, as OpenTelemetry's conventions for generative AI
//! (version 1.41) name them, and their metrics.

mod metrics;

use std::time::Instant;

use serde_json::json;
use threadle_config::{AgentKind, Llm};
use threadle_model::{Completion, Delta, ModelError, Request, Stop};
use threadle_proto::pb;
use threadle_record::{ToolCall, Usage};
use threadle_service::metrics::Active;
use threadle_service::telemetry::{self, OpenTelemetrySpanExt};
use threadle_tools::Output;
use tracing::{Instrument, Span};

pub use self::metrics::Metrics;
use self::metrics::{AgentMetrics, Outcome};
use crate::Gateway;
use crate::outcome::Fault;
use crate::turn::Turn;

/// Collectors refuse a batch of a few MiB, and all its spans with it.
const MAX_TEXT_BYTES: usize = 4096;

/// One attempt at a turn.
pub struct Invocation<'a> {
    pub span: Span,
    turn: &'a Turn,
    records_text: bool,
    /// What earlier attempts had used, which they have counted.
    used_before: Usage,
    counted: Option<(&'a AgentMetrics, Instant, Active)>,
}

impl Gateway {
    pub fn invocation<'a>(&'a self, turn: &'a Turn, used_before: Usage) -> Invocation<'a> {
        let request = &turn.request;
        let span = tracing::info_span!(
            "invoke_agent",
            otel.name = format!("invoke_agent {}", request.agent),
            gen_ai.operation.name = "invoke_agent",
            gen_ai.provider.name = match &turn.agent.kind {
                AgentKind::Llm(llm) => llm.provider.name.as_str(),
                _ => "threadle",
            },
            gen_ai.agent.name = request.agent,
            gen_ai.conversation.id = request.session_id,
        );
        let counted = self.metrics.as_ref().map(|metrics| {
            let agent = metrics.agent(&request.agent);
            (agent, Instant::now(), Active::new(&agent.active))
        });
        let records_text = self.host.config.telemetry.record_text;
        Invocation { span, turn, records_text, used_before, counted }
    }

    /// Asks a model once.
    pub async fn complete(
        &self,
        llm: &Llm,
        request: Request<'_>,
        on_delta: &mut (dyn FnMut(Delta<'_>) + Send),
    ) -> Result<Completion, ModelError> {
        let span = tracing::info_span!(
            "chat",
            otel.name = format!("chat {}", llm.model),
            otel.kind = "client",
            gen_ai.operation.name = "chat",
            gen_ai.provider.name = llm.provider.name,
            gen_ai.request.model = llm.model,
            gen_ai.request.max_tokens = llm.max_tokens.map(i64::from),
            gen_ai.request.temperature = llm.temperature,
        );
        let began = Instant::now();
        let result = self.models.complete(llm, request, on_delta).instrument(span.clone()).await;
        let outcome = match &result {
            Ok(Completion { usage, stop, .. }) => {
                record_usage(&span, *usage);
                let reasons = telemetry::list_of(finish_reason(*stop));
                span.set_attribute("gen_ai.response.finish_reasons", reasons);
                "ok"
            }
            Err(error) => {
                let is_transient = matches!(error, ModelError::Transient { .. });
                let kind = if is_transient { "transient" } else { "failed" };
                telemetry::fail(&span, kind);
                kind
            }
        };
        if let Some(metrics) = &self.metrics {
            metrics.model_request(&llm.provider.name, outcome, began.elapsed());
        }
        result
    }

    /// Observes the call of a tool that the agent was granted.
    pub async fn execute(&self, call: &ToolCall, running: impl Future<Output = Output>) -> Output {
        let span = tracing::info_span!(
            "execute_tool",
            otel.name = format!("execute_tool {}", call.name),
            gen_ai.operation.name = "execute_tool",
            gen_ai.tool.name = call.name,
            gen_ai.tool.call.id = call.id,
        );
        let output = running.instrument(span.clone()).await;
        if output.is_error {
            telemetry::fail(&span, "failed");
        }
        if let Some(metrics) = &self.metrics {
            metrics.tool_call(output.is_error);
        }
        output
    }
}

impl Invocation<'_> {
    pub fn end(self, used: Usage, result: &Result<pb::TurnReplied, Fault>) {
        let (usage, request) = (used.since(self.used_before), &self.turn.request);
        let outcome = Outcome::of(result);
        if let Some((agent, began, _)) = &self.counted {
            agent.count(outcome, usage, began.elapsed());
        }
        if !self.span.is_disabled() {
            self.describe(outcome, usage, result.as_ref().ok());
        }
        let (agent, scope) = (&request.agent, &request.scope);
        self.span
            .in_scope(|| tracing::info!(agent, scope, outcome = outcome.name(), "a turn ended"));
    }

    fn describe(&self, outcome: Outcome, usage: Usage, replied: Option<&pb::TurnReplied>) {
        record_usage(&self.span, usage);
        if matches!(outcome, Outcome::Failed | Outcome::Transient) {
            telemetry::fail(&self.span, outcome.name());
        }
        if !self.records_text {
            return;
        }
        let parts = |text: &str| json!([{ "type": "text", "content": text[..text.floor_char_boundary(MAX_TEXT_BYTES)] }]);
        let input = json!([{ "role": "user", "parts": parts(&self.turn.request.prompt) }]);
        self.span.set_attribute("gen_ai.input.messages", input.to_string());
        if let Some(pb::TurnReplied { body, .. }) = replied {
            let output =
                json!([{ "role": "assistant", "parts": parts(body), "finish_reason": "stop" }]);
            self.span.set_attribute("gen_ai.output.messages", output.to_string());
        }
    }
}

fn record_usage(span: &Span, usage: Usage) {
    span.set_attribute("gen_ai.usage.input_tokens", usage.input_tokens.cast_signed());
    span.set_attribute("gen_ai.usage.output_tokens", usage.output_tokens.cast_signed());
    span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cached_tokens.cast_signed());
}

fn finish_reason(stop: Stop) -> &'static str {
    match stop {
        Stop::Done => "stop",
        Stop::Length => "length",
        Stop::ToolUse => "tool_call",
        Stop::Refusal => "content_filter",
    }
}
