//! Importing lists and profiles as people hand them over, and keeping them through merges and restarts.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{Cursor, Write};

use adshard_engine::device::{DeviceId, Salt, UserKey};
use adshard_engine::time::Second;
use adshard_storage::DataFolder;
use adshard_storage::audiences::import::{Import, ImportReport, Input, Progress};
use adshard_storage::audiences::{Audiences, Kind, Load, Record};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use tempfile::TempDir;

const SALT: Salt = Salt([7; 16]);
const IDS: [&str; 3] = [
    "6d92078a-8246-4ba4-ae5b-76104861e7dc",
    "38400000-8cf0-11bd-b23e-10b96e40000d",
    "0f6b1c52-77aa-4d0e-9a51-3c2b8e6f4d10",
];

fn key(id: &str) -> UserKey {
    DeviceId::new(id).unwrap().key(&SALT)
}

struct Store(Audiences, TempDir);

impl Store {
    fn new() -> Store {
        let directory = tempfile::tempdir().unwrap();
        Store(Audiences::open(&DataFolder::at(directory.path())).unwrap(), directory)
    }

    fn reopen(self) -> Store {
        Store(Audiences::open(&DataFolder::at(self.1.path())).unwrap(), self.1)
    }

    fn import(&self, id: &str, kind: Kind, column: Option<&str>, bytes: &[u8]) -> Result<ImportReport, String> {
        let (mut scratch, version) = (self.0.scratch().unwrap(), self.0.next_version());
        scratch.write_all(bytes).unwrap();
        let import = Import { kind, column, salt: &SALT, progress: &Progress::default() };
        let (file, report) = self.0.import(Input::File(scratch.file), import).map_err(|error| error.to_string())?;
        let record =
            Record { kind, version, report: Some(report.clone()), confirmed: Second(0), source: None, owner: None };
        assert!(self.0.commit(id, record, Some(file)).unwrap());
        Ok(report)
    }

    fn members(&self, id: &str) -> BTreeSet<UserKey> {
        let library = self.0.library();
        library.members(&library.lists[id]).collect()
    }

    fn files(&self) -> Vec<std::path::PathBuf> {
        let all = std::fs::read_dir(self.1.path().join("audiences")).unwrap().map(|file| file.unwrap().path());
        all.filter(|path| !path.ends_with("manifest.json")).collect()
    }
}

/// `A`, `B` and `C` between braces stand for the IDs.
fn text(pattern: &str) -> Vec<u8> {
    pattern.replace("{A}", IDS[0]).replace("{B}", &IDS[1].to_uppercase()).replace("{C}", IDS[2]).into()
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).unwrap()
}

fn zip(entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        archive.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn workbook(fill: impl FnOnce(&mut rust_xlsxwriter::Worksheet)) -> Vec<u8> {
    let mut workbook = rust_xlsxwriter::Workbook::new();
    fill(workbook.add_worksheet());
    workbook.add_worksheet();
    workbook.save_to_buffer().unwrap()
}

#[test]
fn a_list_is_the_same_however_it_was_saved() {
    let plain = text("{A}\n{B}\n{C}\n");
    let utf16 = String::from_utf8(text("\u{feff}idfa\tnote\r\n{A}\tü\r\n{B}\t\r\n{C}\t\r\n")).unwrap();
    let texts = [
        "{A}\r\n\r\n  {B}\t\r\n{C}",
        "{A}\r{B}\r{C}\r",
        "\u{feff}Device ID\n\"{A}\"\n'{B}'\n=\"{C}\"\n",
        "Buyers, January 2027\n\nexported by the shop\nidfa\n{A}\n{B}\n{C}\n",
        "# a comment\n{A}\n{B}\n{C}\n",
        "kunden\n{A}\n{B}\n{C}\n",
        "{A},\n{B},\n{C},\n",
        "id,idfa,spend\n1,{A},\"1,5\"\n2,{B},2\n,,\n3,{C},\"two\nlines\"\n",
        "sep=;\nReport;;\n\nName;Kennung;Betrag\nAnn;{A};1,5\nBo;{B};2,5\nCy;{C};3\n",
        "{A};1,5\n{B};2,5\n{C};3,5",
        "Buyers\n2026-03-01\nidfa\n{{A}}\n{B}\n{C}",
        "order_id,idfa\n{B},{A}\n{B},{B}\n{B},{C}",
        "7|{A}\n8|{B}\n9|{C}\n",
    ];
    let packed = [
        utf16.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [gzip(&plain[..50]), gzip(&plain[50..])].concat(),
        zstd::encode_all(&plain[..], 1).unwrap(),
        zip(&[("a/1.csv", text("gaid\n{A}\n{B}")), ("__MACOSX/._1.csv", vec![0, 5]), ("2.txt.gz", gzip(&text("{C}")))]),
        workbook(|sheet| {
            sheet.write(0, 0, "Buyers").unwrap().write_row(2, 1, ["Spend", "IDFA"]).unwrap();
            sheet.write_column(3, 1, [1.5, 2.0, 3.0]).unwrap().write_column(3, 2, IDS).unwrap();
        }),
    ];
    let store = Store::new();
    for bytes in texts.map(text).into_iter().chain([plain]).chain(packed) {
        let shown = String::from_utf8_lossy(&bytes);
        let report = store.import("l", Kind::List, None, &bytes).unwrap_or_else(|error| panic!("{shown:?}: {error}"));
        assert_eq!((report.rows, report.rejected, store.members("l")), (3, 0, IDS.map(key).into()), "{shown:?}");
    }
}

#[test]
fn rejects_have_their_lines_and_duplicates_are_counted() {
    let bytes = text(
        "idfa,note\r\n{A},\"a\nb\"\r\n\r\n00000000-0000-0000-0000-000000000000,\r\n{A},\r\nnot one,\r\n{B},\r\n1.23457E+14,\r\n,x\r\n",
    );
    let report = Store::new().import("l", Kind::List, None, &bytes).unwrap();
    assert_eq!([report.rows, report.ids, report.duplicates, report.rejected], [7, 2, 1, 4]);
    let expected = [
        "line 5: this ID names no one",
        "line 7: an ID has no spaces",
        "line 9: a spreadsheet has rounded",
        "line 10: it has no ID",
    ];
    assert!(
        report.first_rejects.iter().zip(expected).all(|(found, start)| found.to_string().starts_with(start)),
        "{report:?}"
    );
}

#[test]
fn a_file_that_is_ambiguous_or_no_list_is_refused_and_the_old_version_stays() {
    let store = Store::new();
    store.import("l", Kind::List, None, b"old").unwrap();
    let whole = gzip(&text(&"{A}\n".repeat(1000)));
    for (bytes, column, expected) in [
        (text("idfa,gaid\n{A},{B}\n"), None, "could be in column `idfa`, `gaid`"),
        (text("{A},{B},{C}"), None, "could be in column 1, 2, 3"),
        (text("idfa,gaid\n{A},{B}\n"), Some("oaid"), "no column `oaid`; it has `idfa`, `gaid`"),
        (text("id,madid\n{A},{B}\n"), None, "could be in column `id`, `madid`"),
        (text("customer,created\nu1,20260101120000\n"), None, "could be in column `customer`, `created`"),
        (text(&format!("idfa,gaid\n{}", "{A},\n".repeat(300))), None, "could be in column `idfa`, `gaid`"),
        (text("idfa,name\n{A},\"Big Al\n{B},Bo\n"), None, "line 2 opens a quote"),
        (text("customer_id\n"), None, "no usable ID"),
        (text("{}"), None, "no usable ID; line 1"),
        (text("{A} 1\n{B} 2"), None, "no usable ID; line 1"),
        (Vec::new(), None, "no usable ID"),
        (text("device_id\n\n"), None, "no usable ID"),
        (text("null\n00000000\n"), None, "no usable ID; line 1"),
        (text("<html>\n<body>\nSorry\n</body>\n</html>\n"), None, "only 1 of 5 rows"),
        (whole[..whole.len() - 9].to_vec(), None, "cannot be read"),
        (text(&format!("\"{}", "{A}\n".repeat(5000))), None, "line 1 is too long, or opens a quote"),
        (workbook(|sheet| _ = sheet.write(0, 0, 1.2345678901234567e18)), None, "a spreadsheet has rounded"),
    ] {
        let error = store.import("l", Kind::List, column, &bytes).unwrap_err();
        assert!(error.contains(expected), "wanted `{expected}`, found `{error}`");
    }
    assert_eq!((store.members("l"), store.files().len()), ([key("old")].into(), 1));
    for column in ["GAID", "2"] {
        store.import("l", Kind::List, Some(column), &text("idfa,gaid\n{A},{B}\n")).unwrap();
        assert_eq!(store.members("l"), [key(IDS[1])].into());
    }
}

#[test]
fn profiles_come_wide_or_long_with_weights_and_expiries() {
    let store = Store::new();
    let tags = |bytes: &str| {
        let report = store.import("p", Kind::Profiles, None, &text(bytes)).unwrap();
        let profiles = store.0.library().profiles["p"].clone();
        let tags = profiles.tags_of(&key(IDS[0]), Second(1_800_000_000));
        let tags = BTreeSet::from_iter(tags.map(|(tag, (name, value))| format!("{name}={value}:{}", tag.weight)));
        (Vec::from_iter(tags).join(" "), report.rejected)
    };
    assert_eq!(
        tags("IDFA;Interest;Age\n{A};Golf|travel;31\n{B};tea;"),
        ("age=31:100 interest=golf:100 interest=travel:100".into(), 0)
    );
    let long = "device_id,attribute,value,weight,expires\n{A},interest,golf,0.3,\n{A},interest,GOLF,80%,2030-01-01\n{A},interest,old,1,2020-01-01\n{A},interest,bad,7,\n";
    assert_eq!(tags(long), ("interest=golf:30 interest=golf:80".into(), 1));
    assert_eq!(tags("Device,iOS\nos,device_id\nios,u1\nx,u2\ny,u3,z"), (String::new(), 1));
    for (bytes, expected) in
        [("idfa,likes\n{A},", "no tag"), ("idfa,attribute,value,until\n{A},a,b,c", "`until` would be ignored")]
    {
        assert!(store.import("p", Kind::Profiles, None, &text(bytes)).unwrap_err().contains(expected));
    }
    assert!(store.import("p", Kind::Profiles, None, &text("{A}\n")).unwrap_err().contains("profiles need a header"));
}

#[test]
fn lists_agree_with_plain_sets_through_merges_erasures_and_restarts() {
    let (mut store, mut rng, mut plain) =
        (Store::new(), StdRng::seed_from_u64(1), BTreeMap::<String, BTreeSet<UserKey>>::new());
    for _ in 0..150 {
        let (id, device) = (format!("l{}", rng.random_range(0..12)), |number: u32| format!("d{number}"));
        match rng.random_range(0..10) {
            0 => store = store.reopen(),
            1 => {
                let erased = key(&device(rng.random_range(0..50)));
                store.0.erase(&[erased]).unwrap();
                plain.values_mut().for_each(|members| _ = members.remove(&erased));
            }
            2 => {
                let record = Record {
                    kind: Kind::List,
                    version: store.0.next_version(),
                    report: None,
                    confirmed: Second(0),
                    source: None,
                    owner: None,
                };
                store.0.commit(&id, record, None).unwrap();
                plain.insert(id, BTreeSet::new());
            }
            3 | 4 => drop(store.0.merge_if_due(Load::Quiet).unwrap()),
            _ => {
                let devices = Vec::from_iter((0..rng.random_range(1..40)).map(|_| device(rng.random_range(0..50))));
                store.import(&id, Kind::List, None, devices.join("\n").as_bytes()).unwrap();
                plain.insert(id, devices.iter().map(|device| key(device)).collect());
            }
        }
        assert!(plain.iter().all(|(id, members)| store.members(id) == *members));
    }
    while store.0.merge_if_due(Load::Quiet).unwrap() {}
    assert_eq!(store.files().len(), 1);
}

#[test]
fn an_earlier_change_that_ends_later_takes_no_effect() {
    let store = Store::new();
    let (version, file) = (store.0.next_version(), store.0.write(1, |writer| writer.push(key("early"), &[0])).unwrap());
    store.import("l", Kind::List, None, b"late").unwrap();
    let record = Record {
        kind: Kind::List,
        version,
        report: Some(ImportReport::default()),
        confirmed: Second(0),
        source: None,
        owner: None,
    };
    assert!(!store.0.commit("l", record, Some(file)).unwrap());
    assert_eq!((store.members("l"), store.files().len()), ([key("late")].into(), 1));
}

#[test]
fn a_damaged_list_is_withdrawn_and_never_served_in_part() {
    let store = Store::new();
    store.import("l", Kind::List, None, &text("{A}\n{B}")).unwrap();
    let mut bytes = std::fs::read(&store.files()[0]).unwrap();
    bytes[20] ^= 1;
    std::fs::write(&store.files()[0], bytes).unwrap();
    assert!(store.reopen().0.library().lists["l"].is_withdrawn);
}
