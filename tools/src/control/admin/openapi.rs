//! The routes as an OpenAPI 3.1 document.

use adshard_engine::catalog::objects::KINDS;
use axum::Json;
use serde_json::{Value, json};

use super::routes::{self, Route};
use crate::control::api;

pub(super) async fn document() -> Json<Value> {
    let mut paths = json!({});
    for route in routes::all() {
        paths[route.path.replace('*', "")][route.method.as_str().to_lowercase()] = operation(&route);
    }
    let failure = json!({ "type": "object", "required": ["error"], "properties": { "error": { "type": "string" } } });
    Json(json!({
        "openapi": "3.1.0",
        "info": { "title": "adshard admin API", "version": env!("CARGO_PKG_VERSION") },
        "security": [{ "token": [] }],
        "paths": paths,
        "components": {
            "securitySchemes": { "token": { "type": "http", "scheme": "bearer" } },
            "responses": { "failure": { "description": "The cause", "content": { "application/json": { "schema": failure } } } },
        },
    }))
}

fn operation(Route { method, path, guard, summary, body, .. }: &Route) -> Value {
    let (text, own) = (json!({ "type": "string" }), path.trim_start_matches(api::PREFIX));
    let in_path = path.split('/').filter(|part| part.starts_with('{')).map(|part| {
        let schema = if part == "{kind}" && own.starts_with(api::OBJECTS) { &json!({ "enum": KINDS }) } else { &text };
        json!({ "name": part.trim_matches(['{', '*', '}']), "in": "path", "required": true, "schema": schema })
    });
    let in_query = guard.query.get_arguments().map(|argument| {
        let (name, about) = (argument.get_id().as_str(), argument.get_help().map(ToString::to_string).unwrap_or_default());
        json!({ "name": name, "in": "query", "required": argument.is_required_set(), "description": about, "schema": text })
    });
    let is_conditional = !method.is_safe() && [api::OBJECT, api::SETTING].contains(&own);
    let condition = is_conditional.then(
        || json!({ "name": "If-Match", "in": "header", "description": "The ETag that was read, or *", "schema": text }),
    );
    let words = own.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut operation = json!({
        "operationId": format!("{}_{}", method.as_str().to_lowercase(), Vec::from_iter(words).join("_")),
        "summary": summary,
        "x-role": guard.role,
        "x-scopes": guard.scopes,
        "parameters": Vec::from_iter(in_path.chain(in_query).chain(condition)),
        "responses": { "200": { "description": "Done" }, "default": { "$ref": "#/components/responses/failure" } },
    });
    if guard.query.get_arguments().any(|argument| argument.get_id() == "canary") {
        operation["responses"]["202"] =
            json!({ "description": "It waits for approval or its time, or runs as a canary: see `change`" });
        let conflicts = [
            ("409", "What it edits has changed, or a canary is running"),
            ("412", "`If-Match` is out of date"),
            ("428", "It exists, and needs `If-Match`"),
        ];
        for (status, description) in conflicts.into_iter().take(if is_conditional { 3 } else { 1 }) {
            operation["responses"][status] =
                json!({ "$ref": "#/components/responses/failure", "description": description });
        }
        operation["responses"]["422"] = json!({ "description": "The catalog would have errors: see `faults`" });
    }
    if let Some(example) = body {
        let (kind, example) =
            serde_json::from_str(example).map_or(("text/plain", json!(example)), |json| ("application/json", json));
        operation["requestBody"] = json!({ "required": true, "content": { kind: { "example": example } } });
    }
    operation
}
