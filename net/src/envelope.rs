//! What a request's headers say about it as a whole: who signed it, and which trace it is part of.

use adshard_engine::signature::{self, sign};
use adshard_engine::time::Second;
use bytes::Bytes;
use http::Method;
use subtle::ConstantTimeEq;

use crate::server::Request;

/// How far a signature's time may be from ours.
pub const MAX_SKEW_SECONDS: u32 = 300;

#[derive(Clone, Default)]
pub struct Envelope {
    signature: String,
    /// The body as it came, or the query of a `GET`.
    signed: Bytes,
    pub parent: Option<Parent>,
}

/// From a W3C `traceparent`.
#[derive(Clone, Copy, Debug)]
pub struct Parent {
    pub trace: u128,
    pub span: u64,
    pub is_sampled: bool,
}

/// A signature that is right.
#[derive(Clone, Copy)]
pub struct Signed {
    /// No other request has it.
    pub fingerprint: u64,
    pub at: Second,
}

impl Parent {
    fn read(header: &str) -> Option<Parent> {
        let [_, trace, span, flags] = Vec::from_iter(header.trim().split('-')).try_into().ok()?;
        let (trace, span) = (u128::from_str_radix(trace, 16).ok()?, u64::from_str_radix(span, 16).ok()?);
        (trace != 0).then_some(Parent { trace, span, is_sampled: u8::from_str_radix(flags, 16).ok()? & 1 != 0 })
    }
}

impl Envelope {
    #[inline]
    pub fn of(request: &Request) -> Option<Box<Envelope>> {
        let headers = request.headers.as_ref()?;
        let [signature, parent] = [signature::HEADER, "traceparent"].map(|name| headers.get(name)?.to_str().ok());
        let query = || Bytes::copy_from_slice(request.uri.query().unwrap_or_default().as_bytes());
        signature.or(parent).map(|_| {
            let signed = if request.method == Method::GET { query() } else { request.body.clone() };
            Box::new(Envelope {
                signature: signature.unwrap_or_default().into(),
                signed,
                parent: parent.and_then(Parent::read),
            })
        })
    }

    /// Whether it was signed lately with one of the secrets. The error has the remedy.
    pub fn verify<'s>(&self, secrets: impl IntoIterator<Item = &'s str>, now: Second) -> Result<Signed, String> {
        let part = |name| self.signature.split(',').find_map(|part| part.trim().strip_prefix(name));
        let [Some(time), Some(nonce), Some(given)] = ["t=", "n=", "v1="].map(part) else {
            return Err(format!(
                "this slot takes only signed requests; send `{}: t=TIME,n=NONCE,v1=HMAC`",
                signature::HEADER
            ));
        };
        let at = time.parse().ok().filter(|_| !nonce.contains('.')).map(Second);
        let at = at.ok_or("a signature has its time in Unix seconds, and a nonce with no dot")?;
        let (parts, given) =
            ([time.as_bytes(), b".", nonce.as_bytes(), b".", &self.signed], given.to_ascii_lowercase());
        if !secrets.into_iter().any(|secret| sign(secret, &parts).as_bytes().ct_eq(given.as_bytes()).into()) {
            return Err("the signature is wrong; it is the HMAC-SHA-256 of TIME.NONCE.BODY, in hex".into());
        }
        if at.0.abs_diff(now.0) > MAX_SKEW_SECONDS {
            return Err(format!(
                "the signature's time is over {MAX_SKEW_SECONDS} s from the server's, which is {}",
                now.0
            ));
        }
        Ok(Signed { fingerprint: u64::from_str_radix(&given[..16], 16).unwrap_or_default(), at })
    }
}
