//! Splits a targeting expression into words, quoted strings and signs.

use std::borrow::Cow;
use std::ops::Range;

/// Longer signs come before those that they begin with.
const SIGNS: [&str; 19] =
    [",", "[", "]", "(", ")", "{", "}", "!=", "!~", "<=", ">=", "==", "<", ">", "=", "~", "^", "&&", "||"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Token<'a> {
    Word(&'a str),
    Quoted(Cow<'a, str>),
    Sign(&'static str),
    UnclosedQuote,
    /// A character with no meaning here.
    Stray,
    End,
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a str) -> Lexer<'a> {
        Lexer { text, at: 0 }
    }

    pub(super) fn next(&mut self) -> (Token<'a>, Range<usize>) {
        let rest = self.text[self.at..].trim_start();
        let start = self.text.len() - rest.len();
        let (token, length) = match rest.chars().next() {
            None => (Token::End, 0),
            Some(first) if is_word_character(first) => {
                let length = rest.find(|c| !is_word_character(c)).unwrap_or(rest.len());
                (Token::Word(&rest[..length]), length)
            }
            Some(first) => match (closing_quote(first), SIGNS.iter().find(|sign| rest.starts_with(**sign))) {
                (Some(closing), _) => quoted(rest, first, closing),
                (None, Some(sign)) => (Token::Sign(sign), sign.len()),
                (None, None) => (Token::Stray, first.len_utf8()),
            },
        };
        self.at = start + length;
        (token, start..self.at)
    }
}

/// Word processors turn straight quotes into curly ones, so those quote too.
fn closing_quote(opening: char) -> Option<char> {
    match opening {
        '"' | '\'' => Some(opening),
        '“' => Some('”'),
        '‘' => Some('’'),
        _ => None,
    }
}

#[inline]
fn is_word_character(c: char) -> bool {
    c.is_ascii_alphanumeric() || !is_separator(c)
}

/// `;`, `|` and wide commas count, so that a list separated by them is an error and not one long value.
fn is_separator(c: char) -> bool {
    let is_sign = matches!(c, ',' | '[' | ']' | '(' | ')' | '{' | '}' | '!' | '<' | '>' | '=' | '~' | '^' | '&' | '|');
    is_sign || matches!(c, ';' | '，' | '、' | '；') || c.is_whitespace() || closing_quote(c).is_some()
}

/// A backslash makes the next character plain.
fn quoted(rest: &str, opening: char, closing: char) -> (Token<'_>, usize) {
    let mut unescaped = String::new();
    let mut characters = rest.char_indices().skip(1);
    while let Some((at, character)) = characters.next() {
        if character == closing {
            let inner = &rest[opening.len_utf8()..at];
            let text = if inner.len() == unescaped.len() { inner.into() } else { unescaped.into() };
            return (Token::Quoted(text), at + closing.len_utf8());
        }
        unescaped.extend(if character == '\\' { characters.next().map(|(_, next)| next) } else { Some(character) });
    }
    (Token::UnclosedQuote, rest.len())
}
