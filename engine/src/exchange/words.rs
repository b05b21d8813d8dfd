//! Finds sensitive words, however they are disguised by width, case, accents, traditional script or inserted symbols.

use aho_corasick::AhoCorasick;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub struct Words(AhoCorasick);

/// Letters and digits alone, and the offsets in that where a word began or ended.
pub(crate) fn normalise(text: &str) -> (String, Vec<usize>) {
    let simplified = if text.is_ascii() { text.into() } else { std::borrow::Cow::Owned(fast2s::convert(text)) };
    let (mut plain, mut edges, mut was_spelt) = (String::with_capacity(text.len()), Vec::new(), false);
    for letter in simplified.nfkd().filter(|&letter| !is_combining_mark(letter)).flat_map(char::to_lowercase) {
        // Scripts from Thai on are mostly written without spaces, so a word may begin at any of their letters.
        let is_spelt = letter.is_alphanumeric() && letter < '\u{e00}';
        edges.extend((!is_spelt || !was_spelt).then_some(plain.len()));
        plain.extend(letter.is_alphanumeric().then_some(letter));
        was_spelt = is_spelt;
    }
    edges.push(plain.len());
    (plain, edges)
}

impl Words {
    /// They must be normalised. `None` if there are none.
    pub(crate) fn new<'w>(words: impl ExactSizeIterator<Item = &'w str>) -> Option<Words> {
        (words.len() > 0).then(|| Words(AhoCorasick::new(words).expect("a catalog's words fit")))
    }

    /// Whole words only, so that "has example" and "Sussex" are innocent.
    pub(crate) fn find(&self, text: &str) -> Option<String> {
        let (plain, edges) = normalise(text);
        let is_whole =
            |found: &aho_corasick::Match| [found.start(), found.end()].iter().all(|at| edges.binary_search(at).is_ok());
        self.0.find_overlapping_iter(&plain).find(is_whole).map(|found| plain[found.range()].into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_disguised_word_is_found_and_part_of_another_is_not() {
        let listed = ["sex", "Free Money", "赌博"].map(|word| normalise(word).0);
        let words = Words::new(listed.iter().map(String::as_str)).unwrap();
        for text in ["SEX!", "Ｓｅｘ", "s.e-x now", "séx", "s\u{200b}ex", "FREEMONEY", "网上賭★博平台", "看sex片"]
        {
            assert!(words.find(text).is_some(), "{text}");
        }
        for text in ["Sussex", "has example", "sextet", "博物馆", ""] {
            assert_eq!(words.find(text), None, "{text}");
        }
    }
}
