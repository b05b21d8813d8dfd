//! One spelling for makes, models, carriers and networks, in catalogs and requests alike.

use crate::names::fold;

#[derive(Clone, Copy, Debug, PartialEq, Eq, rkyv::Archive, rkyv::Serialize)]
#[rkyv(derive(Clone, Copy))]
pub enum Spelling {
    Make,
    Model,
    Carrier,
    Network,
}

const COMPANY_WORDS: [&str; 14] = [
    "inc",
    "corp",
    "corporation",
    "co",
    "ltd",
    "llc",
    "limited",
    "electronics",
    "technologies",
    "technology",
    "communications",
    "mobility",
    "global",
    "wireless",
];

impl Spelling {
    pub(super) fn of_attribute(name: &str) -> Option<Spelling> {
        match name {
            "make" => Some(Spelling::Make),
            "model" => Some(Spelling::Model),
            "carrier" => Some(Spelling::Carrier),
            "network" => Some(Spelling::Network),
            _ => None,
        }
    }

    /// Letters, digits and `+` alone, and then the usual name.
    pub(super) fn apply(self, text: &str, out: &mut String) -> Option<&'static str> {
        let folded;
        let text = if text.is_ascii() { text } else { (folded = fold(text), &folded).1 };
        let is_company = matches!(self, Spelling::Make | Spelling::Carrier);
        for word in text.split(|c: char| !c.is_alphanumeric() && c != '+') {
            if out.is_empty() || !is_company || !COMPANY_WORDS.iter().any(|suffix| suffix.eq_ignore_ascii_case(word)) {
                out.push_str(word);
            }
        }
        out.make_ascii_lowercase();
        match self {
            Spelling::Make => make(out),
            Spelling::Model => None,
            Spelling::Carrier => carrier(out),
            Spelling::Network => network(out),
        }
    }
}

fn make(name: &str) -> Option<&'static str> {
    Some(match name {
        "苹果" | "iphone" => "apple",
        "三星" => "samsung",
        "华为" => "huawei",
        "荣耀" | "hihonor" => "honor",
        "小米" | "mi" | "redmi" | "poco" => "xiaomi",
        "一加" => "oneplus",
        "魅族" => "meizu",
        "中兴" => "zte",
        "lge" => "lg",
        "moto" => "motorola",
        "hmd" => "nokia",
        "asustek" | "asustekcomputer" => "asus",
        _ => return None,
    })
}

/// Numbers are mobile country and network codes.
fn carrier(name: &str) -> Option<&'static str> {
    Some(match name {
        "中国移动" | "移动" | "cmcc" | "46000" | "46002" | "46004" | "46007" | "46008" => "chinamobile",
        "中国联通" | "联通" | "chnunicom" | "cucc" | "46001" | "46006" | "46009" => "chinaunicom",
        "中国电信" | "电信" | "chnct" | "ctcc" | "46003" | "46005" | "46011" => "chinatelecom",
        "中国广电" | "46015" => "chinabroadnet",
        "310410" => "att",
        "311480" => "verizon",
        "tmobileus" | "tmobileusa" | "310260" => "tmobile",
        _ => return None,
    })
}

fn network(name: &str) -> Option<&'static str> {
    Some(match name {
        "wlan" => "wifi",
        "gsm" | "gprs" | "edge" | "cell2g" => "2g",
        "umts" | "wcdma" | "hspa" | "hspa+" | "hsdpa" | "hsupa" | "evdo" | "tdscdma" | "cell3g" => "3g",
        "lte" | "lte+" | "ltea" | "4glte" | "cell4g" => "4g",
        "nr" | "nrnsa" | "5gnr" | "5gsa" | "5gnsa" | "cell5g" => "5g",
        _ => return None,
    })
}

impl ArchivedSpelling {
    pub(super) fn get(self) -> Spelling {
        [Spelling::Make, Spelling::Model, Spelling::Carrier, Spelling::Network][self as usize]
    }
}
