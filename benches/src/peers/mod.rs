//! What adshard is measured against.

pub(crate) mod floor;
pub(crate) mod nginx;
pub(crate) mod prebid;
pub(crate) mod redis;
