//! The web console's files. They are the same for everyone, and need no token.

use axum::Router;
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS};

/// No script runs but our one file, and it can call only this port. A creative's frame inherits this, and needs its
/// own styles, pictures and videos.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'self' 'unsafe-inline'; \
                      img-src http: https: data:; media-src http: https: blob:; base-uri 'none'; form-action 'none'; \
                      frame-ancestors 'none'";

const FILES: [(&str, &str, &str); 3] = [
    ("/", "text/html; charset=utf-8", include_str!("../../../console/index.html")),
    ("/console.js", "text/javascript; charset=utf-8", include_str!("../../../console/built/console.js")),
    ("/console.css", "text/css; charset=utf-8", include_str!("../../../console/built/console.css")),
];

pub(super) fn files() -> Router {
    FILES.into_iter().fold(Router::new(), |router, (path, kind, text)| {
        let headers = [
            (CONTENT_TYPE, kind),
            (CONTENT_SECURITY_POLICY, POLICY),
            (CACHE_CONTROL, "no-cache"),
            (X_CONTENT_TYPE_OPTIONS, "nosniff"),
            (REFERRER_POLICY, "no-referrer"),
        ];
        router.route(path, get((headers, text)))
    })
}
