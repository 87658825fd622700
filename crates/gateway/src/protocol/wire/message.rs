use std::io::{self, Write};
use std::sync::LazyLock;

use mcp_verify_policy::fold_case;
use serde_json::{Map, Number, Value, json};

use super::{Method, json};

pub mod code {
    pub const PARSE: i32 = -32700;
    pub const REQUEST: i32 = -32600;
    pub const METHOD: i32 = -32601;
    pub const PARAMS: i32 = -32602;
    pub const INTERNAL: i32 = -32603;
    /// The request needs a capability that the client did not declare.
    pub const CAPABILITY: i32 = -32021;
    /// Refused by policy. It lies outside the range that JSON-RPC and MCP keep for themselves.
    pub const REFUSED: i32 = -31001;
}

/// Every key that a rule reads. A parser that ignores case, as Go's does, would take `Method` or
/// `paramſ` for one of them.
const KEYS: &str = "jsonrpc id method params result error name arguments uri uriTemplate ref _meta cursor nextCursor \
    tools prompts resourceTemplates instructions capabilities content contents messages structuredContent isError \
    resultType task taskId inputRequests inputResponses requestState roots requestId progressToken inputSchema \
    outputSchema includeContext";

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Id {
    Number(Number),
    Text(String),
    /// A request of the gateway's own, which no peer can name.
    Own(u64),
    /// A host's id that was already in use, with a serial number that tells the two requests apart.
    Repeated(u64, Box<Id>),
    /// The id of an error about a message whose own id could not be read.
    Unknown,
}

/// A request or a notification.
#[derive(Clone, Debug)]
pub struct Call {
    pub method: Method,
    /// An object whose `_meta`, if any, is an object too; or null if there were none.
    pub params: Value,
    /// Fields that JSON-RPC does not define.
    pub extra: Map<String, Value>,
}

#[derive(Clone, Debug)]
pub struct Reply {
    /// The result or the error, each an object.
    pub outcome: Result<Value, Value>,
    pub extra: Box<Map<String, Value>>,
}

#[derive(Debug)]
pub enum Message {
    Request(Id, Call),
    Notification(Call),
    Response(Id, Reply),
}

impl Id {
    pub fn parse(value: &Value) -> Option<Self> {
        match value {
            Value::Number(number) => Some(Self::Number(number.clone())),
            Value::String(text) => Some(Self::Text(text.clone())),
            _ => None,
        }
    }

    /// The number of a request of ours. Some servers answer `2` as `"2"` or `2.0`, and the official
    /// clients accept that.
    pub fn as_u64(&self) -> Option<u64> {
        let text = match self {
            Self::Number(number) => number.as_str(),
            Self::Text(text) => text,
            _ => return None,
        };
        let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
        whole.parse().ok().filter(|_| fraction.bytes().all(|digit| digit == b'0'))
    }

    pub fn to_value(&self) -> Value {
        match self {
            Self::Number(number) => number.clone().into(),
            Self::Text(text) => text.clone().into(),
            Self::Repeated(_, id) => id.to_value(),
            Self::Own(_) | Self::Unknown => Value::Null,
        }
    }
}

impl Call {
    pub fn new(method: Method, params: Value) -> Self {
        Self { method, params, extra: Map::new() }
    }

    pub fn text(&self, param: &str) -> &str {
        self.params[param].as_str().unwrap_or_default()
    }
}

impl Reply {
    pub fn result(result: Value) -> Self {
        Self { outcome: Ok(result), extra: Box::default() }
    }

    pub fn error(code: i32, message: impl std::fmt::Display) -> Self {
        Self {
            outcome: Err(json!({"code": code, "message": format!("mcp-verify: {message}")})),
            extra: Box::default(),
        }
    }
}

impl Message {
    pub fn notification(method: Method, params: Value) -> Self {
        Self::Notification(Call::new(method, params))
    }

    /// Accepts only what every peer reads the same way.
    pub fn parse(value: Value) -> Result<Self, &'static str> {
        let Value::Object(mut extra) = value else { return Err("a message must be a JSON object") };
        let disguised = extra.keys().any(|key| is_disguised(key));
        if disguised
            || ["params", "result"].iter().any(|part| extra.get(*part).is_some_and(has_disguised_key))
        {
            return Err("a key differs from one of the protocol's only by letter case");
        }
        let [version, id, method, params, result, error] =
            ["jsonrpc", "id", "method", "params", "result", "error"].map(|key| extra.shift_remove(key));
        if version.is_none_or(|version| version != "2.0") {
            return Err("`jsonrpc` must be \"2.0\"");
        }
        let well_formed =
            |part: &Value| part.is_object() && (part["_meta"].is_null() || part["_meta"].is_object());
        let known_id = || id.as_ref().and_then(Id::parse).ok_or("an id must be a string or a number");
        // Some serialisers write every field of a message, with null for those that it lacks.
        let [method, result, error] = [method, result, error].map(|part| part.filter(|part| !part.is_null()));
        match (method, result, error) {
            (Some(Value::String(method)), None, None) => {
                let call = Call { method: method.as_str().into(), params: params.unwrap_or_default(), extra };
                if !call.params.is_null() && !well_formed(&call.params) {
                    return Err("`params` and its `_meta` must be objects");
                }
                Ok(if id.is_some() { Self::Request(known_id()?, call) } else { Self::Notification(call) })
            }
            (None, Some(result), None) if well_formed(&result) => {
                Ok(Self::Response(known_id()?, Reply { outcome: Ok(result), extra: extra.into() }))
            }
            (None, None, Some(error)) if error.is_object() => Ok(Self::Response(
                known_id().unwrap_or(Id::Unknown),
                Reply { outcome: Err(error), extra: extra.into() },
            )),
            _ => {
                Err("a message must have exactly one of a `method`, a `result` object and an `error` object")
            }
        }
    }

    pub fn into_line(self) -> Vec<u8> {
        let mut line = Vec::with_capacity(256);
        self.write_line(&mut line).expect("a JSON value can be written");
        line
    }

    pub fn write_line(self, output: &mut impl Write) -> io::Result<()> {
        // MCP forbids a null id, and clients drop an error that has one.
        let id = match &self {
            Self::Request(id, _) | Self::Response(id, _) if *id != Id::Unknown => Some(id.to_value()),
            _ => None,
        };
        let (method, (part, body), extra) = match self {
            Self::Request(_, call) | Self::Notification(call) => {
                (Some(Value::from(&*call.method)), ("params", call.params), call.extra)
            }
            Self::Response(_, Reply { outcome: Ok(result), extra }) => (None, ("result", result), *extra),
            Self::Response(_, Reply { outcome: Err(error), extra }) => (None, ("error", error), *extra),
        };
        let body = Some(body).filter(|body| !body.is_null());
        let own = [("jsonrpc", Some("2.0".into())), ("id", id), ("method", method), (part, body)];
        let own = own.iter().filter_map(|(key, value)| Some((*key, value.as_ref()?)));
        json::object(own.chain(extra.iter().map(|(key, value)| (key.as_str(), value))), output)?;
        output.write_all(b"\n")?;
        // Flushing comes before the message is freed, which takes a while if it is large.
        output.flush()
    }
}

pub fn has_disguised_key(object: &Value) -> bool {
    object.as_object().is_some_and(|object| object.keys().any(|key| is_disguised(key)))
}

fn is_disguised(key: &str) -> bool {
    static KNOWN: LazyLock<Vec<&str>> = LazyLock::new(|| KEYS.split(' ').collect());
    let folded = if key.is_ascii() { std::borrow::Cow::from(key) } else { fold_case(key).into() };
    KNOWN.iter().any(|known| known.eq_ignore_ascii_case(&folded) && *known != key)
}
