//! What an editor of targeting needs: the attributes, and each expression's faults or its tree.

use adshard_engine::targeting::{self, Kind, Outline, TargetingFault};
use axum::extract::State;
use axum::{Extension, Json};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_blocking;

use super::access::Caller;
use super::{Answer, Document, Shared};

const MAX_FAULTS: usize = 20;

pub(super) async fn attributes(State(control): Shared, Extension(caller): Extension<Caller>) -> Json<Value> {
    let snapshot = control.snapshot();
    let (root, schema) = (snapshot.root(), snapshot.root().schema());
    Json(Value::from_iter(schema.attributes().iter().map(|attribute| {
        let kind = match attribute.kind {
            Kind::Integer => "integer",
            Kind::Version => "version",
            Kind::String | Kind::Spelled(_) => "string",
        };
        let values = root.known_values(&attribute.name, caller.scope.as_ref().map(|(_, id)| id.as_str()));
        json!({ "name": attribute.name, "type": kind, "values": values })
    })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Expression {
    targeting: String,
}

pub(super) async fn check(
    State(control): Shared,
    Document(Expression { targeting: text }): Document<Expression>,
) -> Answer<Value> {
    spawn_blocking(move || {
        let schema = control.snapshot().root().schema();
        let fault = |TargetingFault { span, message }| {
            let [start, end] = [span.start, span.end].map(|at| text[..at].chars().count());
            json!({ "start": start, "end": end, "message": message })
        };
        Ok(Json(match targeting::parse(&text, &schema) {
            Ok(expr) => json!({ "faults": [], "tree": Outline::of(&expr, &text, &schema) }),
            Err(faults) => {
                json!({ "faults": Value::from_iter(faults.into_iter().take(MAX_FAULTS).map(fault)), "tree": null })
            }
        }))
    })
    .await?
}
