//! The fields of `ads.proto`.

use crate::protobuf::Kind::{Double, Integer, Json, Map, Of, Text, Texts};
use crate::protobuf::{Message, many, one};

pub const REQUEST: Message = &[
    one("device", 1, Of(DEVICE)), one("attributes", 2, Map(&Texts)), many("slots", 3, Of(WANTED)),
    one("privacy", 4, Of(PRIVACY)), one("timeout_ms", 5, Integer), one("test", 6, Integer), one("preview", 7, Text),
    one("preload", 8, Integer), one("reward", 9, Of(REWARD)), one("site", 10, Json), one("app", 11, Json),
    one("buyer_ids", 12, Map(&Text)), one("buyer_tokens", 13, Map(&Text)), one("sealed_device", 14, Text),
];
const DEVICE: Message = &[
    one("id", 1, Text), one("ip", 2, Text), one("ipv6", 3, Text), one("ua", 4, Text), one("lat", 5, Double),
    one("lon", 6, Double), one("ids", 7, Map(&Text)), one("width", 8, Integer), one("height", 9, Integer),
];
const WANTED: Message = &[one("id", 1, Text), one("count", 2, Integer), one("cached", 3, Texts), one("incumbent", 4, Text)];
const PRIVACY: Message = &[
    one("limit_ad_tracking", 1, Integer), one("personalised", 2, Integer), one("minor", 3, Integer),
    one("coppa", 4, Integer), one("gpc", 5, Integer), one("gdpr", 6, Integer), one("tcf", 7, Text), one("gpp", 8, Text),
    many("gpp_sid", 9, Integer), one("us_privacy", 10, Text),
];
const REWARD: Message = &[one("user_id", 1, Text), one("custom_data", 2, Text)];

pub(super) const RESPONSE: Message = &[
    one("request_id", 1, Text), many("slots", 2, Of(SLOT)), many("warnings", 3, Text), one("test", 4, Integer),
];
const SLOT: Message = &[one("id", 1, Text), many("ads", 2, Of(AD)), one("fallback", 3, Of(FALLBACK)), one("shadow", 4, Integer)];
const AD: Message = &[
    one("campaign", 1, Text), one("dsp", 2, Text), one("creative", 3, Text), one("deal", 4, Text),
    one("content", 5, Of(CONTENT)), one("impression_url", 6, Text), one("click_url", 7, Text),
    one("trackers", 8, Map(&Texts)), one("style", 9, Text), one("crop", 10, Of(CROP)), one("position", 11, Integer),
    one("interaction", 12, Of(INTERACTION)), one("feedback_url", 13, Text), one("reward_url", 14, Text),
    one("cache_key", 15, Text), one("expires_in", 16, Integer),
];
const CONTENT: Message = &[
    one("title", 1, Text), one("description", 2, Text), one("image_url", 3, Text), one("landing_url", 4, Text),
    one("video", 5, Of(VIDEO)), one("width", 6, Integer), one("height", 7, Integer), one("markup", 8, Text),
    one("fields", 9, Map(&Text)), many("actions", 10, Of(ACTION)), one("format", 11, Text), one("seconds", 12, Integer),
    one("bundle", 13, Text), one("app", 14, Json), one("skadn", 15, Json), one("dsa", 16, Json),
];
const VIDEO: Message = &[
    one("url", 1, Text), one("mime", 2, Text), one("seconds", 3, Integer), one("width", 4, Integer),
    one("height", 5, Integer),
];
const ACTION: Message = &[
    one("type", 1, Text), one("url", 2, Text), one("id", 3, Text), one("path", 4, Text), one("bundle", 5, Text),
    one("app", 6, Map(&Text)),
];
const CROP: Message = &[one("left", 1, Integer), one("top", 2, Integer), one("width", 3, Integer), one("height", 4, Integer)];
const INTERACTION: Message = &[
    one("label", 1, Text), one("close_after", 2, Integer), one("close_position", 3, Text), one("countdown", 4, Integer),
    one("click_area", 5, Text), one("shake", 6, Of(SHAKE)), one("swipe", 7, Integer), one("confirm_download", 8, Integer),
];
const SHAKE: Message = &[one("acceleration", 1, Integer), one("angle", 2, Integer), one("seconds", 3, Integer)];
const FALLBACK: Message = &[
    one("timeout_ms", 1, Integer), one("retry", 2, Integer), one("longest_retry", 3, Integer),
    many("waterfall", 4, Of(NETWORK)),
];
const NETWORK: Message = &[one("network", 1, Text), one("placement", 2, Text)];
