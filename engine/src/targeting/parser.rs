//! Parses a targeting expression and checks it against the schema.

use std::mem;
use std::ops::Range;

use super::lexer::{Lexer, Token};
use super::{AUDIENCE, AttributeId, Condition, Expr, Schema, Test, Value};
use crate::spelling::suggest;

pub const MAX_NESTING: usize = 256;

#[derive(Debug, PartialEq, Eq)]
pub struct TargetingFault {
    pub span: Range<usize>,
    pub message: String,
}

/// Reports every unknown attribute and bad value, up to the first syntax error.
pub fn parse(text: &str, schema: &Schema) -> Result<Expr, Vec<TargetingFault>> {
    let mut lexer = Lexer::new(text);
    let (token, span) = lexer.next();
    if token == Token::End {
        return Ok(Expr::ALWAYS);
    }
    let mut parser = Parser { text, schema, lexer, token, span, consumed: 0, faults: Vec::new() };
    match parser.whole() {
        Ok(expr) if parser.faults.is_empty() => Ok(expr),
        outcome => Err(parser.faults.into_iter().chain(outcome.err()).collect()),
    }
}

type Parsed<T> = Result<T, TargetingFault>;

struct Parser<'a> {
    text: &'a str,
    schema: &'a Schema,
    lexer: Lexer<'a>,
    token: Token<'a>,
    span: Range<usize>,
    /// The end of the last token that was taken.
    consumed: usize,
    faults: Vec<TargetingFault>,
}

impl<'a> Parser<'a> {
    fn whole(&mut self) -> Parsed<Expr> {
        let expr = self.alternatives(0)?;
        if self.token == Token::End { Ok(expr) } else { Err(self.expected("`and` or `or`")) }
    }

    fn alternatives(&mut self, depth: usize) -> Parsed<Expr> {
        let mut alternatives = Vec::new();
        loop {
            let mut factors = vec![self.factor(depth)?];
            while self.take_keyword("and") || self.take("^") || self.take("&&") {
                factors.push(self.factor(depth)?);
            }
            alternatives.push(joined(factors, Expr::All));
            if !(self.take_keyword("or") || self.take("||")) {
                return Ok(joined(alternatives, Expr::Any));
            }
        }
    }

    fn factor(&mut self, depth: usize) -> Parsed<Expr> {
        if depth > MAX_NESTING {
            let message = format!("targeting is nested more than {MAX_NESTING} deep; flatten it");
            return Err(TargetingFault { span: self.span.clone(), message });
        }
        if self.take_keyword("not") {
            // `not (…)` is one level, not two.
            let depth = depth + usize::from(self.token != Token::Sign("("));
            return Ok(Expr::Not(Box::new(self.factor(depth)?)));
        }
        if self.take("(") {
            let inner = self.alternatives(depth + 1)?;
            return if self.take(")") { Ok(inner) } else { Err(self.expected("`and`, `or` or `)`")) };
        }
        self.condition()
    }

    fn condition(&mut self) -> Parsed<Expr> {
        let start = self.span.start as u32;
        let is_presence = self.take_keyword("has");
        if is_presence && matches!(self.token, Token::Word(name) if name.eq_ignore_ascii_case(AUDIENCE)) {
            self.fault("name the lists, as in `audience in [buyers]`".to_owned());
        }
        let attribute = self.attribute()?;
        let (test, negated) = if is_presence { (Test::Present, false) } else { self.test(attribute)? };
        let span = start..self.consumed as u32;
        // An unknown or unchecked attribute is already a fault, so the stand-in is never used.
        Ok(attribute.map_or(Expr::ALWAYS, |attribute| Expr::Is(Condition { attribute, test, negated, span })))
    }

    fn attribute(&mut self) -> Parsed<Option<AttributeId>> {
        let Token::Word(name) = self.token else { return Err(self.expected("an attribute")) };
        let attribute = self.schema.find(name);
        if attribute.is_none() {
            let known = self.schema.attributes().iter().map(|attribute| attribute.name.as_str());
            self.fault(format!(
                "unknown attribute `{name}`; {}",
                suggest(name, known, "declare it under `attributes`")
            ));
        }
        self.advance();
        Ok(attribute.filter(|&id| self.schema.is_checked(id)))
    }

    /// The test after an attribute, and whether it is negated.
    fn test(&mut self, attribute: Option<AttributeId>) -> Parsed<(Test, bool)> {
        if self.take_keyword("not") {
            return if self.take_keyword("in") {
                Ok((self.list(attribute)?, true))
            } else {
                Err(self.expected("`in`"))
            };
        }
        if self.take_keyword("in") {
            return Ok((self.list(attribute)?, false));
        }
        let Token::Sign(sign @ ("~" | "!~" | "=" | "==" | "!=" | "<" | "<=" | ">" | ">=")) = self.token else {
            return Err(self.expected("`in`, `not in`, `=`, `!=`, `<`, `<=`, `>` or `>=`"));
        };
        if let Some(id) = attribute.filter(|&id| sign.starts_with(['<', '>']) && self.schema[id].kind.is_text()) {
            let name = &self.schema[id].name;
            self.fault(format!("`{name}` is a string, and `{sign}` compares integers and versions; use `in` or `=`"));
        }
        self.advance();
        let test = match sign {
            "~" | "!~" => self.list(attribute)?,
            "<" => Test::Below(self.value(attribute)?),
            "<=" => Test::Below(self.value(attribute)?.next()),
            ">" => Test::AtLeast(self.value(attribute)?.next()),
            ">=" => Test::AtLeast(self.value(attribute)?),
            _ => Test::OneOf(vec![self.value(attribute)?]),
        };
        Ok((test, sign.starts_with('!')))
    }

    /// Values separated by commas, in any kind of bracket or in none.
    fn list(&mut self, attribute: Option<AttributeId>) -> Parsed<Test> {
        let brackets = [("[", "]"), ("{", "}"), ("(", ")")];
        let closing = brackets.into_iter().find(|(opening, _)| self.take(opening)).map(|(_, closing)| closing);
        let mut values = Vec::new();
        while closing.is_none_or(|closing| self.token != Token::Sign(closing)) {
            values.push(self.value(attribute)?);
            if !self.take(",") {
                break;
            }
        }
        if let Some(closing) = closing.filter(|closing| !self.take(closing)) {
            return Err(self.expected(&format!("`,` or `{closing}`")));
        }
        values.sort_unstable();
        values.dedup();
        values.shrink_to_fit();
        Ok(Test::OneOf(values))
    }

    fn value(&mut self, attribute: Option<AttributeId>) -> Parsed<Value> {
        let text = match &self.token {
            Token::Word(word) => word,
            Token::Quoted(text) => text.trim(),
            _ => return Err(self.expected("a value")),
        };
        let read = attribute.map(|id| (&self.schema[id], self.schema[id].kind.read(id, text)));
        match read {
            _ if text.is_empty() => self.fault("an empty value counts as missing; use `not has` for that".to_owned()),
            Some((known, None)) => self.fault(format!("`{}` takes {}, not `{text}`", known.name, known.kind.example())),
            Some((known, Some(value))) if known.name == AUDIENCE && self.schema.audience(value).is_none() => {
                self.fault(self.schema.unknown_audience(text))
            }
            _ => {}
        }
        self.advance();
        Ok(read.and_then(|(_, value)| value).unwrap_or(Value(0)))
    }

    fn advance(&mut self) {
        let (token, span) = self.lexer.next();
        self.token = token;
        self.consumed = mem::replace(&mut self.span, span).end;
    }

    fn take(&mut self, sign: &str) -> bool {
        self.take_if(matches!(self.token, Token::Sign(found) if found == sign))
    }

    fn take_keyword(&mut self, keyword: &str) -> bool {
        self.take_if(matches!(self.token, Token::Word(word) if word.eq_ignore_ascii_case(keyword)))
    }

    fn take_if(&mut self, wanted: bool) -> bool {
        if wanted {
            self.advance();
        }
        wanted
    }

    fn fault(&mut self, message: String) {
        self.faults.push(TargetingFault { span: self.span.clone(), message });
    }

    fn expected(&self, what: &str) -> TargetingFault {
        let message = match self.token {
            Token::End => format!("targeting ends too early; add {what}"),
            Token::UnclosedQuote => "this quote is never closed; close it, or quote the whole value".to_owned(),
            Token::Sign(",") => format!("expected {what}, found `,`; write several values as `in [a, b]`"),
            _ => {
                let found = &self.text[self.span.clone()];
                format!("expected {what}, found `{found}`; quote a value that has spaces or signs in it")
            }
        };
        TargetingFault { span: self.span.clone(), message }
    }
}

fn joined(mut parts: Vec<Expr>, join: fn(Vec<Expr>) -> Expr) -> Expr {
    if parts.len() == 1 { parts.remove(0) } else { join(parts) }
}
