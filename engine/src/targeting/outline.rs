//! An expression with its values as they were written, for editors that show it as a tree.

use serde::Serialize;

use super::lexer::{Lexer, Token};
use super::{Condition, Expr, Schema, Test};

#[derive(Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outline {
    All(Vec<Outline>),
    Any(Vec<Outline>),
    Not(Box<Outline>),
    /// `operator` is `in`, `not in`, `has` or a comparison.
    Is {
        attribute: String,
        operator: &'static str,
        values: Vec<String>,
    },
}

impl Outline {
    /// `expr` was parsed from `text`.
    pub fn of(expr: &Expr, text: &str, schema: &Schema) -> Outline {
        let each = |parts: &[Expr]| parts.iter().map(|part| Outline::of(part, text, schema)).collect();
        match expr {
            Expr::All(parts) => Outline::All(each(parts)),
            Expr::Any(parts) => Outline::Any(each(parts)),
            Expr::Not(inner) => Outline::Not(Outline::of(inner, text, schema).into()),
            Expr::Is(Condition { attribute, test, negated, span }) => {
                let mut lexer = Lexer::new(&text[span.start as usize..span.end as usize]);
                let mut tokens = std::iter::from_fn(|| Some(lexer.next().0).filter(|token| *token != Token::End));
                let operator = match (test, tokens.nth(1)) {
                    (Test::Present, _) => "has",
                    (Test::Below(_) | Test::AtLeast(_), Some(Token::Sign(sign))) => sign,
                    (_, Some(Token::Word(_))) if *negated => tokens.next().map_or("", |_in| "not in"),
                    _ if *negated => "not in",
                    _ => "in",
                };
                let values = tokens.filter_map(|token| match token {
                    Token::Word(word) => Some(word.into()),
                    Token::Quoted(text) => Some(text.into()),
                    _ => None,
                });
                Outline::Is { attribute: schema[*attribute].name.clone(), operator, values: values.collect() }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn every_spelling_keeps_its_values() {
        let schema = Schema::new([]);
        for (text, operator, values) in [
            ("OS in [iOS, 'in', \"a \\\" b\"]", "in", &["iOS", "in", "a \" b"][..]),
            ("os = not", "in", &["not"]),
            ("os NOT IN in, not", "not in", &["in", "not"]),
            ("os !~ {x}", "not in", &["x"]),
            ("os != x", "not in", &["x"]),
            ("os in []", "in", &[]),
            ("has os", "has", &[]),
            ("os_version <= v9.10", "<=", &["v9.10"]),
            ("(os_version > 9)", ">", &["9"]),
        ] {
            let outline = json!(Outline::of(&crate::targeting::parse(text, &schema).unwrap(), text, &schema));
            assert_eq!([&outline["is"]["operator"], &outline["is"]["values"]], [&json!(operator), &json!(values)]);
        }
    }
}
