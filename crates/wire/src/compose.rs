//! Writing messages. `params`, `result` and `data` are JSON text.

use toolbound_jcs::quote;

use crate::Id;

/// A request.
pub fn request(id: &Id, method: &str, params: &str) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"method":{},"params":{params}}}"#, quote(method))
}

/// A notification.
pub fn notification(method: &str, params: Option<&str>) -> String {
    let params = params.map(|params| format!(r#","params":{params}"#)).unwrap_or_default();
    format!(r#"{{"jsonrpc":"2.0","method":{}{params}}}"#, quote(method))
}

/// A response that carries a `result` or an `error` object.
pub fn response(id: Option<&Id>, outcome: Result<&str, &str>) -> String {
    let id = id.map_or("null", Id::as_json);
    match outcome {
        Ok(result) => format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#),
        Err(error) => format!(r#"{{"jsonrpc":"2.0","id":{id},"error":{error}}}"#),
    }
}

/// An error response.
pub fn error(id: Option<&Id>, code: i64, message: &str, data: Option<&str>) -> String {
    let data = data.map(|data| format!(r#","data":{data}"#)).unwrap_or_default();
    response(id, Err(&format!(r#"{{"code":{code},"message":{}{data}}}"#, quote(message))))
}

/// An error response whose `data.reason` is a stable code.
pub fn failure(id: Option<&Id>, code: i64, reason: &str, message: &str) -> String {
    error(id, code, message, Some(&format!(r#"{{"reason":{}}}"#, quote(reason))))
}

/// The method that withdraws a request.
pub const CANCELLED: &str = "notifications/cancelled";

/// The notification that withdraws a request.
pub fn cancellation(id: &Id) -> String {
    notification(CANCELLED, Some(&format!(r#"{{"requestId":{id}}}"#)))
}
