//! The fields of IAB Tech Lab's `openrtb.proto` that we send or read.

use crate::protobuf::Kind::{Double, Integer, Of, Text};
use crate::protobuf::{Message, many, one};

pub const BID_REQUEST: Message = &[
    one("id", 1, Text), many("imp", 2, Of(IMP)), one("site", 3, Of(SITE)), one("app", 4, Of(APP)),
    one("device", 5, Of(DEVICE)), one("user", 6, Of(USER)), one("at", 7, Integer), one("tmax", 8, Integer),
    many("cur", 11, Text), many("bcat", 12, Text), many("badv", 13, Text), one("regs", 14, Of(REGS)),
    one("test", 15, Integer), many("bapp", 16, Text), one("source", 19, Of(SOURCE)),
];
const IMP: Message = &[
    one("id", 1, Text), one("banner", 2, Of(BANNER)), one("video", 3, Of(VIDEO)), one("displaymanager", 4, Text),
    one("displaymanagerver", 5, Text), one("instl", 6, Integer), one("tagid", 7, Text), one("bidfloor", 8, Double),
    one("bidfloorcur", 9, Text), one("pmp", 11, Of(PMP)), one("secure", 12, Integer), one("native", 13, Of(NATIVE)),
    one("exp", 14, Integer), one("audio", 15, Of(AUDIO)), one("rwdd", 18, Integer), one("ext", 99, Of(IMP_EXT)),
];
const IMP_EXT: Message = &[one("gpid", 1, Text), one("tid", 4, Text)];
const BANNER: Message = &[
    one("w", 1, Integer), one("h", 2, Integer), one("pos", 4, Integer), many("btype", 5, Integer),
    many("battr", 6, Integer), many("mimes", 7, Text), one("topframe", 8, Integer), many("api", 10, Integer),
    many("format", 15, Of(SIZE)),
];
const SIZE: Message = &[one("w", 1, Integer), one("h", 2, Integer)];
const VIDEO: Message = &[
    many("mimes", 1, Text), one("linearity", 2, Integer), one("minduration", 3, Integer),
    one("maxduration", 4, Integer), one("w", 6, Integer), one("h", 7, Integer), one("startdelay", 8, Integer),
    many("battr", 10, Integer), many("playbackmethod", 15, Integer), one("pos", 17, Integer),
    many("api", 19, Integer), many("protocols", 21, Integer), one("skip", 23, Integer),
    one("placement", 26, Integer), one("maxseq", 28, Integer), one("poddur", 29, Integer), one("podid", 30, Text),
    one("plcmt", 35, Integer),
];
const AUDIO: Message = &[
    many("mimes", 1, Text), one("minduration", 2, Integer), one("maxduration", 3, Integer),
    many("protocols", 4, Integer), many("battr", 7, Integer),
];
const NATIVE: Message = &[
    one("request", 1, Text), one("ver", 2, Text), many("api", 3, Integer), many("battr", 4, Integer),
];
const PMP: Message = &[one("private_auction", 1, Integer), many("deals", 2, Of(DEAL))];
const DEAL: Message = &[
    one("id", 1, Text), one("bidfloor", 2, Double), one("bidfloorcur", 3, Text), many("wseat", 4, Text),
    one("at", 6, Integer), one("guar", 7, Integer),
];
const SITE: Message = &[
    one("id", 1, Text), one("name", 2, Text), one("domain", 3, Text), many("cat", 4, Text), one("page", 7, Text),
    one("ref", 9, Text), one("publisher", 11, Of(PUBLISHER)), one("keywords", 13, Text), one("mobile", 15, Integer),
];
const APP: Message = &[
    one("id", 1, Text), one("name", 2, Text), one("domain", 3, Text), many("cat", 4, Text), one("ver", 7, Text),
    one("bundle", 8, Text), one("publisher", 11, Of(PUBLISHER)), one("keywords", 13, Text),
    one("storeurl", 16, Text),
];
const PUBLISHER: Message = &[one("id", 1, Text), one("name", 2, Text), one("domain", 4, Text)];
const DEVICE: Message = &[
    one("dnt", 1, Integer), one("ua", 2, Text), one("ip", 3, Text), one("geo", 4, Of(GEO)), one("ipv6", 9, Text),
    one("carrier", 10, Text), one("language", 11, Text), one("make", 12, Text), one("model", 13, Text),
    one("os", 14, Text), one("osv", 15, Text), one("js", 16, Integer), one("connectiontype", 17, Integer),
    one("devicetype", 18, Integer), one("ifa", 20, Text), one("lmt", 23, Integer), one("w", 25, Integer),
    one("h", 26, Integer), one("pxratio", 28, Double),
];
const GEO: Message = &[
    one("lat", 1, Double), one("lon", 2, Double), one("country", 3, Text), one("region", 4, Text),
    one("metro", 6, Text), one("city", 7, Text), one("zip", 8, Text), one("type", 9, Integer),
];
const USER: Message = &[
    one("id", 1, Text), one("buyeruid", 2, Text), one("yob", 3, Integer), one("gender", 4, Text),
    one("keywords", 5, Text), one("customdata", 6, Text), many("data", 8, Of(DATA)), one("consent", 10, Text),
    many("eids", 11, Of(EID)), one("ext", 99, Of(USER_EXT)),
];
const USER_EXT: Message = &[one("consent", 1, Text), many("eids", 2, Of(EID))];
const EID: Message = &[one("source", 1, Text), many("uids", 2, Of(UID))];
const UID: Message = &[one("id", 1, Text), one("atype", 2, Integer)];
const DATA: Message = &[one("id", 1, Text), one("name", 2, Text), many("segment", 3, Of(SEGMENT))];
const SEGMENT: Message = &[one("id", 1, Text), one("name", 2, Text), one("value", 3, Text)];
const REGS: Message = &[
    one("coppa", 1, Integer), one("gpp", 2, Text), many("gpp_sid", 3, Integer), one("gdpr", 4, Integer),
    one("us_privacy", 5, Text), one("ext", 99, Of(REGS_EXT)),
];
const REGS_EXT: Message = &[one("gdpr", 1, Integer), one("us_privacy", 2, Text), one("gpc", 3, Text)];
const SOURCE: Message = &[
    one("fd", 1, Integer), one("tid", 2, Text), one("schain", 4, Of(CHAIN)), one("ext", 99, Of(SOURCE_EXT)),
];
const SOURCE_EXT: Message = &[one("schain", 1, Of(CHAIN))];
const CHAIN: Message = &[one("complete", 1, Integer), many("nodes", 2, Of(NODE)), one("ver", 3, Text)];
const NODE: Message = &[
    one("asi", 1, Text), one("sid", 2, Text), one("rid", 3, Text), one("name", 4, Text), one("domain", 5, Text),
    one("hp", 6, Integer),
];
pub const BID_RESPONSE: Message = &[
    one("id", 1, Text), many("seatbid", 2, Of(SEAT)), one("bidid", 3, Text), one("cur", 4, Text),
    one("nbr", 6, Integer),
];
const SEAT: Message = &[many("bid", 1, Of(BID)), one("seat", 2, Text)];
const BID: Message = &[
    one("id", 1, Text), one("impid", 2, Text), one("price", 3, Double), one("adid", 4, Text), one("nurl", 5, Text),
    one("adm", 6, Text), many("adomain", 7, Text), one("iurl", 8, Text), one("crid", 10, Text),
    many("attr", 11, Integer), one("dealid", 13, Text), one("bundle", 14, Text), many("cat", 15, Text),
    one("w", 16, Integer), one("h", 17, Integer), one("burl", 22, Text), one("lurl", 23, Text),
    one("dur", 32, Integer), one("mtype", 33, Integer),
];
