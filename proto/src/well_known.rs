//! Conversions to protobuf's well-known types.

use pbjson_types::value::Kind;
use pbjson_types::{ListValue, Struct, Timestamp};
use serde_json::{Map, Value};

/// Each level of a `Struct` is up to three messages, and decoders refuse more than a hundred.
const MAX_DEPTH: u32 = 30;

/// A time, from milliseconds since the Unix epoch.
pub fn timestamp(millis: u64) -> Timestamp {
    Timestamp { seconds: (millis / 1000) as i64, nanos: (millis % 1000) as i32 * 1_000_000 }
}

/// A JSON object as a `Struct`, or `None` if it is no object or too deep for clients to decode.
pub fn output_struct(json: &str) -> Option<Struct> {
    fields(serde_json::from_str(json).ok()?, MAX_DEPTH)
}

fn fields(object: Map<String, Value>, depth: u32) -> Option<Struct> {
    let fields = object.into_iter().map(|(key, field)| Some((key, value(field, depth)?)));
    Some(Struct { fields: fields.collect::<Option<_>>()? })
}

fn value(json: Value, depth: u32) -> Option<pbjson_types::Value> {
    let depth = depth.checked_sub(1)?;
    let kind = match json {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number) => Kind::NumberValue(number.as_f64()?),
        Value::String(text) => Kind::StringValue(text),
        Value::Array(items) => {
            let values = items.into_iter().map(|item| value(item, depth));
            Kind::ListValue(ListValue { values: values.collect::<Option<_>>()? })
        }
        Value::Object(object) => Kind::StructValue(fields(object, depth)?),
    };
    Some(pbjson_types::Value { kind: Some(kind) })
}
