//! The wire formats, without a socket.

mod adapters;
mod corpus;
