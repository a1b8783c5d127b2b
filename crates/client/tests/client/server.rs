//! A server whose every call is answered by the test. On the wire, any call is a two-way stream.

use std::time::Duration;

use http::{Request, Response};
use prost::Message;
use threadle_client::{Client, Problem, Transport};
use tokio::sync::{mpsc, oneshot};
use tonic::body::Body;
use tonic::server::Grpc;
use tonic::{Code, Status, Streaming};
use tonic_prost::ProstCodec;
use tower::service_fn;

pub struct Server(mpsc::UnboundedReceiver<(Request<Body>, oneshot::Sender<Response<Body>>)>);

pub struct Call<In, Out> {
    requests: Streaming<In>,
    responses: mpsc::UnboundedSender<Result<Out, Status>>,
}

pub fn connect() -> (Client, Server) {
    let (calls, received) = mpsc::unbounded_channel();
    let transport = service_fn(move |request| {
        let (respond, response) = oneshot::channel();
        calls.send((request, respond)).ok();
        async { response.await.map_err(|_| Status::unavailable("connection refused")) }
    });
    (Client::new(Transport::new(transport)), Server(received))
}

pub fn unavailable() -> Problem {
    Problem::new(Code::Unavailable, "SERVER_STOPPING", "the server is stopping")
}

pub async fn soon<T>(future: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(30), future).await.expect("it should have happened")
}

impl Server {
    pub async fn accept<In, Out>(&mut self, method: &str) -> Call<In, Out>
    where
        In: Message + Default + 'static,
        Out: Message + 'static,
    {
        let (request, respond) = soon(self.0.recv()).await.unwrap();
        assert_eq!(request.uri().path().rsplit('/').next(), Some(method));
        let mut call = None;
        let handler = service_fn(|request: tonic::Request<Streaming<In>>| {
            let (responses, mut queue) = mpsc::unbounded_channel();
            call = Some(Call { requests: request.into_inner(), responses });
            let stream = futures::stream::poll_fn(move |context| queue.poll_recv(context));
            std::future::ready(Ok::<_, Status>(tonic::Response::new(stream)))
        });
        let response =
            Grpc::new(ProstCodec::<Out, In>::default()).streaming(handler, request).await;
        respond.send(response).ok();
        call.unwrap()
    }
}

impl<In, Out> Call<In, Out> {
    /// `None` once the client has hung up.
    pub async fn receive(&mut self) -> Option<In> {
        soon(self.requests.message()).await.unwrap()
    }

    pub fn send(&self, response: Out) {
        self.responses.send(Ok(response)).ok();
    }

    pub fn fail(self, problem: Problem) {
        self.responses.send(Err(problem.into())).ok();
    }
}
