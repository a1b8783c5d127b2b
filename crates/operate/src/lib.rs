//! The tools with which an agent drives Threadle itself.
//!
//! Each is written once, over the public [`Client`], so it can do no more than that client may and
//! serves any host that calls tools. To add one, write an [`Operation`] and list it in [`tools`].

mod plans;
mod report;

use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use threadle_client::{Client, Problem};
use threadle_tools::{Context, Output, Spec, Tool, parse_arguments};

/// The names by which an agent's `tools` grant these.
pub const GRANTS: &[&str] = &["plans"];

/// The tools of one of the [`GRANTS`].
pub fn tools(grant: &str, client: &Client) -> Vec<Arc<dyn Tool>> {
    match grant {
        "plans" => vec![tool::<plans::Call>(client)],
        _ => Vec::new(),
    }
}

/// A tool's arguments, and what they do.
trait Operation: DeserializeOwned + Send + 'static {
    fn spec() -> Spec;

    /// The result is shown to the model as JSON.
    fn run(
        self,
        client: &Client,
        context: Context<'_>,
    ) -> impl Future<Output = Result<Value, Problem>> + Send;
}

struct Operator<O> {
    spec: Spec,
    client: Client,
    operation: PhantomData<fn() -> O>,
}

fn tool<O: Operation>(client: &Client) -> Arc<dyn Tool> {
    Arc::new(Operator::<O> { spec: O::spec(), client: client.clone(), operation: PhantomData })
}

#[async_trait::async_trait]
impl<O: Operation> Tool for Operator<O> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    async fn call(&self, arguments: &str, context: Context<'_>) -> Output {
        let result = match parse_arguments::<O>(arguments) {
            Ok(operation) => operation.run(&self.client, context).await.map_err(|it| it.message),
            Err(fault) => Err(fault),
        };
        result.map(|value| value.to_string()).into()
    }
}
