//! One trace follows a run through the three binaries, as an OTLP collector sees it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures::TryStreamExt;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use threadle_tests::{Layout, Server};
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status};

use crate::common::{REVIEW, assert_holds, home, run_request};

/// Each span, with the name of the service that sent it.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<(String, Span)>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        for batch in request.into_inner().resource_spans {
            let mut attributes = batch.resource.unwrap().attributes.into_iter();
            let name =
                attributes.find(|it| it.key == "service.name").and_then(|it| it.value?.value);
            let Some(Value::StringValue(name)) = name else { panic!("the service has no name") };
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.0.lock().unwrap().extend(spans.map(|span| (name.clone(), span)));
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_callers_trace_goes_through_all_three_binaries_and_holds_no_prompt() {
    let (collector, incoming) =
        (Collector::default(), TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap());
    let home =
        home(&format!("[telemetry]\notlp_endpoint = 'http://{}'", incoming.local_addr().unwrap()));
    let service = TraceServiceServer::new(collector.clone());
    tokio::spawn(tonic::transport::Server::builder().serve_with_incoming(service, incoming));
    let mut server = Server::start(&home, Layout::Apart);

    let mut request = Request::new(run_request(REVIEW, "Confidential.", "rehearsal"));
    let traceparent = format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8));
    request.metadata_mut().insert("traceparent", traceparent.parse().unwrap());
    let events = server.client().thread_service().run_thread(request).await.unwrap().into_inner();
    events.try_collect::<Vec<_>>().await.unwrap();
    for &part in Layout::Apart.parts().iter().rev() {
        server.stop(part).exits(0);
    }

    let mut spans = collector.0.lock().unwrap().clone();
    assert_holds(&format!("{spans:?}"), &[], &["Confidential"]);
    spans.retain(|(_, span)| span.trace_id == [0xab; 16]);
    let named = |service: &str, name: &str| -> Vec<&Span> {
        let found = spans.iter().filter(|(from, span)| from == service && span.name == name);
        found.map(|(_, span)| span).collect()
    };
    let steps: BTreeSet<_> =
        named("threadle-thread", "step").iter().map(|it| &it.span_id).collect();
    assert_eq!(steps.len(), 4);
    for (service, name) in [("threadle-gateway", "turn"), ("threadle-step", "commit")] {
        let parents: BTreeSet<_> =
            named(service, name).iter().map(|it| &it.parent_span_id).collect();
        assert!(parents.is_superset(&steps), "a step has no {name} under it");
    }
    let call = named("threadle-thread", "threadle.v1.ThreadService/RunThread");
    assert_eq!(call[0].parent_span_id, [0xcd; 8]);
}
