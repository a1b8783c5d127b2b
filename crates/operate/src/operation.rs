//! Makes a tool of a struct of arguments, whose doc comments are what a model is told.

use std::marker::PhantomData;
use std::sync::Arc;

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use threadle_client::{Client, Problem};
use threadle_tools::{Context, Output, Spec, Tool, parse_arguments};
use tonic::Code;

/// A tool's arguments, and what they do.
pub trait Operation: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    /// It leaves every thread, plan, session and workspace as it was.
    const READ_ONLY: bool;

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

pub fn tool<O: Operation>(client: &Client) -> Arc<dyn Tool> {
    let spec = spec::<O>(O::NAME);
    Arc::new(Operator::<O> { spec, client: client.clone(), operation: PhantomData })
}

/// In the plainest JSON Schema, since providers differ in what else they accept.
fn spec<Arguments: JsonSchema>(name: &str) -> Spec {
    let settings = SchemaSettings::default().with(|it| it.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Arguments>();
    let description = schema.remove("description").unwrap_or_default();
    let description = description.as_str().unwrap_or_default().to_owned();
    let fields = schema.ensure_object();
    fields.retain(|key, _| key != "$schema" && key != "title");
    let properties = fields.entry("properties").or_insert_with(|| json!({}));
    for property in properties.as_object_mut().into_iter().flat_map(|it| it.values_mut()) {
        let Some(property) = property.as_object_mut() else { continue };
        property.remove("format");
        // An optional argument is left out, not null.
        if let Some(Value::Array(types)) = property.get("type") {
            let first = types[0].clone();
            property.insert("type".to_owned(), first);
        }
        if let Some(Value::Array(choices)) = property.get_mut("enum") {
            choices.retain(|choice| !choice.is_null());
        }
    }
    Spec { name: name.to_owned(), description, parameters: schema.to_value() }
}

#[async_trait::async_trait]
impl<O: Operation> Tool for Operator<O> {
    fn spec(&self) -> &Spec {
        &self.spec
    }

    fn is_read_only(&self) -> bool {
        O::READ_ONLY
    }

    async fn call(&self, arguments: &str, context: Context<'_>) -> Output {
        let result = match parse_arguments::<O>(arguments) {
            Ok(operation) => operation.run(&self.client, context).await.map_err(explained),
            Err(fault) => Err(fault),
        };
        result.map(|value| value.to_string()).into()
    }
}

fn explained(Problem { message, hint, .. }: Problem) -> String {
    if hint.is_empty() { message } else { format!("{message}\nhint: {hint}") }
}

pub fn invalid(message: impl std::fmt::Display) -> Problem {
    Problem::new(Code::InvalidArgument, "INVALID_REQUEST", message)
}

/// A number that a call may choose.
pub struct Bound {
    pub name: &'static str,
    pub default: u32,
    pub least: u32,
    pub most: u32,
}

impl Bound {
    pub fn check(&self, asked: Option<u32>) -> Result<u32, Problem> {
        let Self { name, default, least, most } = *self;
        let value = Some(asked.unwrap_or(default)).filter(|it| (least..=most).contains(it));
        value.ok_or_else(|| invalid(format_args!("`{name}` must be from {least} to {most}")))
    }
}
