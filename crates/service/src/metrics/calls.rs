//! Counts and times the calls that come from the network, by method and by how they end.
//! Health checks are left out.

use std::task::{Poll, ready};
use std::time::Instant;

use futures::FutureExt;
use http::{HeaderMap, Request};
use http_body::Body as _;
use threadle_client::Transport;
use threadle_client::body::adapt;
use threadle_proto::{METHODS, Problem};
use tonic::body::Body;
use tonic::{Code, Status};
use tower::{ServiceExt, service_fn};

use super::{Counters, OTHER, add, declare, labels, quick_histograms};

pub(crate) fn counted(inner: Transport) -> Transport {
    let declared = declare(|registry| {
        let ended = add(registry, "calls", "gRPC calls that ended", Counters::default());
        let help = "Time until a gRPC call's answer, or its stream, began";
        (ended, add(registry, "call_seconds", help, quick_histograms()))
    });
    let Some((ended, seconds)) = declared else { return inner };
    Transport::new(service_fn(move |request: Request<Body>| {
        if request.uri().path().starts_with("/grpc.health.") {
            return inner.clone().oneshot(request).left_future();
        }
        let path = request.uri().path().trim_start_matches("/threadle.v1.");
        let method = METHODS.binary_search(&path).map_or(OTHER, |index| METHODS[index]);
        let mut call = Call { ended: ended.clone(), method, code: Code::Cancelled };
        let (seconds, inner, began) = (seconds.clone(), inner.clone(), Instant::now());
        async move {
            let response = inner.oneshot(request).await;
            let elapsed = began.elapsed().as_secs_f64();
            seconds.get_or_create(&labels([("method", method)])).observe(elapsed);
            let response = response.inspect_err(|status| call.fail(status))?;
            call.read(response.headers());
            Ok(response.map(|body| call.follow(body)))
        }
        .right_future()
    }))
}

/// Counted when it is dropped. A call that has no status by then was cancelled by its caller.
struct Call {
    ended: Counters,
    method: &'static str,
    code: Code,
}

impl Call {
    fn follow(mut self, response: Body) -> Body {
        adapt(response, move |body, context| {
            let frame = ready!(body.poll_frame(context));
            match &frame {
                Some(Ok(frame)) => frame.trailers_ref().into_iter().for_each(|it| self.read(it)),
                Some(Err(status)) => self.fail(status),
                None => {}
            }
            Poll::Ready(frame)
        })
    }

    fn read(&mut self, headers: &HeaderMap) {
        if let Some(code) = headers.get("grpc-status") {
            self.code = Code::from_bytes(code.as_bytes());
        }
    }

    fn fail(&mut self, status: &Status) {
        self.code = Problem::from(status.clone()).code;
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        let code = format!("{:?}", self.code);
        self.ended.get_or_create(&labels([("method", self.method), ("code", &code)])).inc();
    }
}
