//! What a user agent says about its device.

use std::sync::LazyLock;

use hashbrown::HashMap;
use woothee::parser::{Parser, WootheeResult};
use woothee::woothee::VALUE_UNKNOWN;

use crate::names::digest;

/// Reading one takes microseconds, and most requests have one of a few thousand.
const MAX_REMEMBERED: usize = 16_384;
const MAX_READ_BYTES: usize = 1024;

/// What their models begin with.
const MAKES: [(&str, &[&str]); 10] = [
    ("samsung", &["SM-", "GT-", "GALAXY"]),
    ("google", &["PIXEL"]),
    ("xiaomi", &["XIAOMI", "REDMI", "POCO", "MI "]),
    ("motorola", &["MOTO"]),
    ("oneplus", &["ONEPLUS"]),
    ("oppo", &["OPPO", "CPH"]),
    ("realme", &["RMX"]),
    ("vivo", &["VIVO"]),
    ("huawei", &["HUAWEI"]),
    ("nokia", &["NOKIA"]),
];

static BOTS: LazyLock<isbot::Bots> = LazyLock::new(isbot::Bots::default);

/// What it does not say is empty.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Agent {
    pub os: &'static str,
    pub os_version: String,
    pub device_type: &'static str,
    pub make: &'static str,
    pub model: String,
    pub crawler: String,
}

#[derive(Default)]
pub(super) struct Agents(HashMap<u128, Agent>);

/// Compiles the patterns, which would otherwise stall the first requests.
pub(super) fn warm_up() {
    [
        "(iPhone; CPU iPhone OS 1_0 like Mac OS X) Version/1 Safari/1",
        "(Linux; Android 1) Chrome/1",
        "(Windows NT 10.0) Firefox/1",
        "(Mac OS X 10_1)",
        "?",
    ]
    .into_iter()
    .for_each(|text| drop(read(text)));
}

impl Agents {
    pub(super) fn read(&mut self, text: &str) -> &Agent {
        if self.0.len() == MAX_REMEMBERED {
            self.0.clear();
        }
        let text = &text[..text.floor_char_boundary(MAX_READ_BYTES)];
        self.0.entry(digest(0, text)).or_insert_with(|| read(text))
    }
}

fn read(text: &str) -> Agent {
    let WootheeResult { name, category, os, os_version, .. } = Parser::new().parse(text).unwrap_or_default();
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    // An app's own agent names no system, or only its HTTP library, and is no crawler for that.
    let is_crawler = category == "crawler" || !has(&["Dalvik/", "okhttp/", "CFNetwork/"]) && BOTS.is_bot(text);
    if is_crawler {
        let name = if category == "crawler" && name != "misc crawler" { name } else { "other" };
        return Agent { device_type: "crawler", crawler: name.into(), ..Agent::default() };
    }
    let (system, make, device_type) = match os {
        _ if has(&["OpenHarmony", "HarmonyOS"]) => (
            "harmonyos",
            "huawei",
            if has(&["Tablet"]) || !has(&["Phone", "Mobile", "Dalvik/"]) { "tablet" } else { "phone" },
        ),
        _ if has(&["Apple TV", "AppleTV"]) => ("tvos", "apple", "tv"),
        _ if has(&["PlayStation", "Xbox", "Nintendo"]) => ("", "", "console"),
        "" | VALUE_UNKNOWN if has(&["iOS "]) => ("ios", "apple", ""),
        "iOS" => ("ios", "apple", ""),
        "iPhone" | "iPod" => ("ios", "apple", "phone"),
        "iPad" => ("ios", "apple", "tablet"),
        // An Android browser leaves `Mobile` out on a tablet. An app's agent never has it.
        "Android" => ("android", "", if has(&["Mobile", "Dalvik/"]) { "phone" } else { "tablet" }),
        "Mac OSX" => ("macos", "apple", "desktop"),
        "ChromeOS" => ("chromeos", "", "desktop"),
        "Linux" => ("linux", "", "desktop"),
        _ if os.starts_with("Windows") && category == "pc" => ("windows", "", "desktop"),
        _ => ("", "", if category == "appliance" { "console" } else { "" }),
    };
    let is_tv = has(&[
        "SmartTV",
        "SMART-TV",
        "Smart TV",
        "Android TV",
        "Chromecast",
        "BRAVIA",
        "CrKey",
        "HbbTV",
        "Roku",
        "; AFT",
    ]);
    let after = |marker| text.split_once(marker)?.1.split([';', ')', ' ']).next();
    let version = after("OpenHarmony ")
        .or(after("iOS "))
        .or(Some(os_version.trim_start_matches("NT ")).filter(|_| system != "harmonyos"));
    let version = version.filter(|version| {
        !matches!(system, "" | "linux" | "chromeos") && version.split('.').all(|part| part.parse::<u16>().is_ok())
    });
    let model = if matches!(os, "iPhone" | "iPad" | "iPod") { os } else { android_model(text).unwrap_or_default() };
    let is_its_make =
        |(_, prefixes): &&(&str, &[&str])| prefixes.iter().any(|prefix| model.to_ascii_uppercase().starts_with(prefix));
    Agent {
        os: system,
        os_version: version.unwrap_or_default().into(),
        device_type: if is_tv { "tv" } else { device_type },
        make: if make.is_empty() { MAKES.iter().find(is_its_make).map_or("", |&(make, _)| make) } else { make },
        model: model.into(),
        crawler: String::new(),
    }
}

/// Current browsers say `K` in place of it.
fn android_model(text: &str) -> Option<&str> {
    let details = text.split_once("; Android ")?.1;
    let details = details.split_once(") Apple").or_else(|| details.rsplit_once(')'))?.0;
    let is_model = |part: &&str| {
        !matches!(*part, "K" | "wv" | "U" | "Mobile" | "Tablet")
            && !["rv:", "HMSCore", "GMSCore"].iter().any(|other| part.starts_with(other))
    };
    let parts = details.split(';').skip(1).map(str::trim);
    let model =
        parts.clone().find_map(|part| Some(part.split_once(" Build/")?.0)).or_else(|| parts.filter(is_model).last());
    model.filter(is_model).map(|model| model.trim_start_matches("SAMSUNG "))
}
