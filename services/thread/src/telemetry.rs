//! The span of a run, and the thread service's metrics.

use std::sync::LazyLock;

use threadle_record::thread::{Event, Rest, StateChange, Thread};
use threadle_service::metrics::{self, Active, Counter, Counters, Gauge, add, labels};
use threadle_service::telemetry;
use tracing::Span;

/// In the order of [`Rest`].
const STATES: [&str; 4] = ["idle", "suspended", "ended", "cancelled"];

struct Metrics {
    steps: Counter,
    halts: [Counter; 4],
    active: Gauge,
}

static METRICS: LazyLock<Option<Metrics>> = LazyLock::new(|| {
    metrics::declare(|registry| {
        let halts =
            add(registry, "thread_halts", "Times that a thread came to rest", Counters::default());
        Metrics {
            steps: add(registry, "steps", "Steps that are on disk", Counter::default()),
            halts: STATES.map(|state| halts.get_or_create_owned(&labels([("state", state)]))),
            active: add(
                registry,
                "threads_active",
                "Threads that this replica is advancing",
                Gauge::default(),
            ),
        }
    })
});

pub fn declare() {
    LazyLock::force(&METRICS);
}

/// The span of the part of a run that this process takes, under the call that asked for the run.
pub fn running(thread: &Thread) -> (Span, Option<Active>) {
    let span = tracing::info_span!(
        "invoke_workflow",
        otel.name = format!("invoke_workflow {}", thread.workflow_name),
        gen_ai.operation.name = "invoke_workflow",
        gen_ai.workflow.name = thread.workflow_name,
        thread = %thread.id,
    );
    let asked_in = thread.run.as_ref().map_or("", |run| &run.traceparent);
    (telemetry::child_of(asked_in, span), METRICS.as_ref().map(|it| Active::new(&it.active)))
}

/// Counts and logs events that are on disk.
pub fn committed(thread: &Thread, events: &[Event]) {
    for event in events {
        match event {
            Event::StepMade(_) => METRICS.iter().for_each(|metrics| _ = metrics.steps.inc()),
            Event::StateChanged(StateChange { rest: Some(rest), .. }) => halted(thread, *rest),
            _ => {}
        }
    }
}

fn halted(thread: &Thread, rest: Rest) {
    METRICS.iter().for_each(|metrics| _ = metrics.halts[rest as usize].inc());
    tracing::info!(thread = %thread.id, state = STATES[rest as usize], "a thread came to rest");
}
