//! Who is calling, whether they may, and the record of what they did.

use std::sync::Arc;

use adshard_engine::catalog;
use adshard_engine::signature::sign;
use adshard_engine::time::Second;
use adshard_storage::registry::Record;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use http::StatusCode;
use http::header::{AUTHORIZATION, CONNECTION, WWW_AUTHENTICATE};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use subtle::ConstantTimeEq;

use super::{Answer, Named, Params, Refusal, Shared, parsed};
use crate::control::api::{Page, PageQuery, Role, Scope, TokenQuery};
use crate::control::{Conflict, Control, changes, now};

/// Whoever has `admin.token`, and the author of a catalog that `serve` imports.
const RESERVED_NAMES: [&str; 2] = ["admin", "start-up"];
const MAX_NAME_BYTES: usize = 128;
const MAX_AUDITED_BYTES: usize = 2048;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Caller {
    pub name: String,
    pub role: Role,
    /// With the ID of the advertiser, publisher or DSP.
    pub scope: Option<(Scope, String)>,
}

/// It is sent as `NAME.SECRET`.
#[derive(Serialize, Deserialize)]
struct Token {
    caller: Caller,
    digest: String,
    created: Second,
    expires: Option<Second>,
}

impl Record for Token {
    const KIND: &str = "token";
}

#[derive(Serialize, Deserialize)]
pub(super) struct Deed {
    id: u64,
    time: String,
    by: String,
    call: String,
    status: u16,
    /// The version or the change that it made.
    made: Option<String>,
}

impl Record for Deed {
    const KIND: &str = "deed";
}

/// A response's note to the audit log.
#[derive(Clone)]
pub(super) struct Made(pub String);

/// What a route asks of its callers.
pub(super) struct Guard {
    pub role: Role,
    /// Tokens with one of these may call it too, and its handler keeps them to what is theirs.
    pub scopes: &'static [Scope],
    pub is_audited: bool,
    pub query: clap::Command,
}

fn digest(token: &str) -> String {
    sign(token, &[b"adshard token"])
}

pub(super) fn check_name(name: &str) -> Result<(), Refusal> {
    let is_plain = (1..=MAX_NAME_BYTES).contains(&name.len())
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-@".contains(&byte));
    is_plain
        .then_some(())
        .ok_or_else(|| Refusal::bad_request(format!("a name has up to {MAX_NAME_BYTES} letters, digits and `._-@`")))
}

pub(super) async fn identify(
    State((control, first)): State<(Arc<Control>, Arc<str>)>,
    mut request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let credentials = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    let given =
        credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).map_or("", |(_, given)| given.trim());
    let is_same = |a: &str, b: &str| bool::from(a.as_bytes().ct_eq(b.as_bytes()));
    let caller = if is_same(given, &first) {
        Some(Caller { name: RESERVED_NAMES[0].into(), role: Role::Admin, scope: None })
    } else {
        let token = control.registry.get::<Token>(given.rsplit_once('.').unwrap_or_default().0)?;
        token
            .filter(|token| is_same(&token.digest, &digest(given)) && token.expires.is_none_or(|at| now() < at))
            .map(|token| token.caller)
    };
    let Some(caller) = caller else {
        let remedy = "send `Authorization: Bearer TOKEN`, with the token from admin.token in the data folder, or one that is in `adshard token list`";
        return Ok((
            [(WWW_AUTHENTICATE, "Bearer"), (CONNECTION, "close")],
            Refusal(StatusCode::UNAUTHORIZED, remedy.into()),
        )
            .into_response());
    };
    request.extensions_mut().insert(caller);
    Ok(next.run(request).await)
}

impl Guard {
    fn admit(&self, caller: &Caller, query: &str) -> Result<(), Refusal> {
        caller.expect(self.role)?;
        if let Some((_, id)) = caller.scope.as_ref().filter(|(scope, _)| !self.scopes.contains(scope)) {
            return Err(Refusal(StatusCode::FORBIDDEN, format!("this token is limited to `{id}`, and cannot do this")));
        }
        // A misspelt `canary` or `at` must not put a change live at once.
        let known = Vec::from_iter(self.query.get_arguments().map(|argument| argument.get_id().as_str()));
        url::form_urlencoded::parse(query.as_bytes()).find(|(name, _)| !known.contains(&&**name)).map_or(
            Ok(()),
            |(name, _)| {
                Err(Refusal::bad_request(format!(
                    "unknown field `{name:.64}`; this path takes {}",
                    if known.is_empty() { "none".into() } else { known.join(", ") }
                )))
            },
        )
    }
}

impl Caller {
    pub(super) fn expect(&self, role: Role) -> Result<(), Refusal> {
        let refusal = || {
            Refusal(
                StatusCode::FORBIDDEN,
                format!("this needs the role {}, and `{}` has {}", json!(role), self.name, json!(self.role)),
            )
        };
        (self.role >= role).then_some(()).ok_or_else(refusal)
    }
}

pub(super) async fn authorise(
    State((control, guard)): State<(Arc<Control>, Arc<Guard>)>,
    Extension(caller): Extension<Caller>,
    request: Request,
    next: Next,
) -> Result<Response, Refusal> {
    let (call, is_read) = (format!("{} {}", request.method(), request.uri()), request.method().is_safe());
    let admitted = guard.admit(&caller, request.uri().query().unwrap_or_default());
    let answer = async move {
        let response = match admitted {
            Ok(()) => next.run(request).await,
            Err(refusal) => refusal.into_response(),
        };
        if guard.is_audited {
            let (call, status) =
                (format!("{:.MAX_AUDITED_BYTES$}", call.trim_end_matches('?')), response.status().as_u16());
            let made = response.extensions().get().map(|Made(made)| made.clone());
            tracing::info!(by = caller.name, status, "{call}");
            let deed = |id| Deed { id, time: now().timestamp().to_string(), by: caller.name, call, status, made };
            if let Err(error) = control.registry.append(deed) {
                tracing::error!("the audit log cannot be written: {error}");
            }
        }
        response
    };
    // A change runs to its end, so that a client that hangs up does not leave it stored and not served.
    Ok(if is_read { answer.await } else { tokio::spawn(answer).await? })
}

pub(super) async fn audit(State(control): Shared, Params(query): Params<PageQuery>) -> Answer<Page<Deed>> {
    query.page(control.registry.page(query.before()?, query.limit()?)?, |deed: &Deed| deed.id.to_string())
}

pub(super) async fn tokens(State(control): Shared) -> Answer<Vec<Value>> {
    let time = |at: Second| at.timestamp().to_string();
    let shown = |(name, Token { caller: Caller { role, scope, .. }, created, expires, .. })| {
        let scope = scope.map(|(scope, id)| json!({ json!(scope).as_str().unwrap_or_default(): id }));
        json!({ "name": name, "role": role, "scope": scope, "created": time(created), "expires": expires.map(time) })
    };
    Ok(Json(control.registry.all()?.into_iter().map(shown).collect()))
}

pub(super) async fn issue(
    State(control): Shared,
    Named(name): Named<String>,
    Params(query): Params<TokenQuery>,
) -> Answer<Value> {
    check_name(&name)?;
    if RESERVED_NAMES.contains(&name.as_str()) || control.registry.get::<Token>(&name)?.is_some() {
        return Err(Conflict(format!("the name `{name}` is taken; revoke that token, or choose another")).into());
    }
    let scopes = [(Scope::Advertiser, query.advertiser), (Scope::Publisher, query.publisher), (Scope::Dsp, query.dsp)];
    let mut scopes = scopes.into_iter().filter_map(|(scope, id)| Some((scope, id?)));
    let caller = Caller { name: name.clone(), role: query.role, scope: scopes.next() };
    if scopes.next().is_some() || caller.scope.is_some() && !matches!(caller.role, Role::Viewer | Role::Trafficker) {
        return Err(Refusal::bad_request(
            "only a viewer or a trafficker can be limited, and to one advertiser, publisher or DSP",
        ));
    }
    let expires = parsed("expires", query.expires.as_deref(), catalog::seconds)?.map(|seconds| now().plus(seconds));
    let token = format!("{name}.{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
    control.registry.put(&name, &Token { caller, digest: digest(&token), created: now(), expires })?;
    Ok(Json(json!({ "token": token })))
}

pub(super) async fn revoke(
    State(control): Shared,
    Extension(caller): Extension<Caller>,
    Named(name): Named<String>,
) -> Answer<Vec<Value>> {
    if !control.registry.remove::<Token>(&name)? {
        return Err(Refusal::not_found(format!("token `{name}`")));
    }
    changes::reject_all_of(&control, &name, &caller.name).await?;
    tokens(State(control)).await
}
