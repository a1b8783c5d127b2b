//! A scripted model server for Threadle's tests.
//!
//! It listens on loopback, speaks the OpenAI and the Anthropic API, streamed or not, and asks a
//! closure what to answer. It runs on its own OS thread, so any test can use it. For coding
//! agents it also streams OpenAI's Responses API and the Gemini API.
//!
//! ```
//! use threadle_scripted_model::{Answer, ScriptedModel};
//!
//! let model = ScriptedModel::start(|request| match request.number {
//!     0 => Answer::error(429, "slow down").header("retry-after", "1"),
//!     _ => Answer::text(format!("You said: {}", request.last_user_text())),
//! });
//! let config = format!("[providers.test]\napi = 'openai'\nbase_url = '{}'", model.url());
//! ```

mod answer;
mod anthropic;
mod gate;
mod gemini;
mod openai;
mod response;
mod responses;
mod rules;
mod seen;

use std::net::SocketAddr;
use std::sync::Arc;
use std::thread::JoinHandle;

use axum::Router;
use axum::extract::{Request, State};
use axum::response::Response;
use axum::serve::ListenerExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;

pub use answer::Answer;
pub use gate::Gate;
pub use rules::{assert_valid_for_anthropic, assert_valid_for_openai};
pub use seen::{Api, Seen};

/// The server. Dropping it closes its port and every open connection.
pub struct ScriptedModel {
    address: SocketAddr,
    script: Arc<Script>,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

struct Script {
    answer: Box<dyn Fn(&Seen) -> Answer + Send + Sync>,
    requests: Mutex<Vec<Seen>>,
}

impl ScriptedModel {
    /// Serves on a free port. `answer` may block, and runs for several requests at once.
    pub fn start(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let listener =
            std::net::TcpListener::bind("127.0.0.1:0").expect("loopback has a free port");
        let address = listener.local_addr().expect("a bound socket has an address");
        listener.set_nonblocking(true).expect("a new socket can be made non-blocking");
        let script = Arc::new(Script { answer: Box::new(answer), requests: Mutex::default() });
        let router = Router::new().fallback(handle).with_state(Arc::clone(&script));
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            let runtime = runtime.expect("the system can start a runtime");
            runtime.spawn(serve(listener, router));
            let _ = runtime.block_on(stopped);
            // A script that is still blocked must not hang the test.
            runtime.shutdown_background();
        });
        Self { address, script, running: Some((stop, thread)) }
    }

    /// A provider's `base_url`, for either API. It ends in `/v1`.
    pub fn url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Every request so far, oldest first, including those that are not answered yet.
    pub fn requests(&self) -> Vec<Seen> {
        self.script.requests.lock().clone()
    }
}

impl Drop for ScriptedModel {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

async fn serve(listener: std::net::TcpListener, router: Router) {
    let listener = tokio::net::TcpListener::from_std(listener).expect("a runtime is running");
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    axum::serve(listener, router).await.expect("axum serves until it is dropped");
}

async fn handle(State(script): State<Arc<Script>>, request: Request) -> Response {
    let Some(mut seen) = Seen::read(request).await else {
        return response::error(Api::OpenAi, 404, "this is not a request to a model");
    };
    {
        let mut requests = script.requests.lock();
        seen.number = requests.len();
        requests.push(seen.clone());
    }
    let api = seen.api;
    match tokio::task::spawn_blocking(move || ((script.answer)(&seen), seen)).await {
        Ok((answer, seen)) => response::respond(answer, &seen).await,
        // Clients do not retry this status, so the test fails at once.
        Err(panic) => response::error(api, 418, &format!("the script failed: {panic}")),
    }
}
