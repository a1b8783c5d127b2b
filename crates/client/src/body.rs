//! Lets a layer watch, change or cut short the frames of a request or a response.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use http_body::Frame;
use prost::bytes::Bytes;
use tonic::Status;
use tonic::body::Body;

type Polled = Poll<Option<Result<Frame<Bytes>, Status>>>;

/// A body whose frames are those that `poll` gives for `body`. It ends with the first error or
/// trailers, and `body` is dropped then.
pub fn adapt<F>(body: Body, poll: F) -> Body
where
    F: FnMut(Pin<&mut Body>, &mut Context<'_>) -> Polled + Send + Unpin + 'static,
{
    Body::new(Adapted { body: Some(body), poll })
}

struct Adapted<F> {
    body: Option<Body>,
    poll: F,
}

impl<F: FnMut(Pin<&mut Body>, &mut Context<'_>) -> Polled + Unpin> http_body::Body for Adapted<F> {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        let Self { body: Some(body), poll } = &mut *self else { return Poll::Ready(None) };
        let frame = ready!(poll(Pin::new(body), context));
        if !matches!(&frame, Some(Ok(frame)) if frame.is_data()) {
            self.body = None;
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.body.as_ref().is_none_or(Body::is_end_stream)
    }
}
