//! Reads YAML into the tree, with aliases and `<<` merges expanded.

use granit_parser::{Event, Marker, Parser, ScalarStyle, StrInput};
use hashbrown::{HashMap, HashSet};

use super::{MAX_DEPTH, Member, Node, Offset, SyntaxError, Value, too_deep};

/// Aliases may add this many times the text's length, and an allowance. Nested ones could otherwise fill any memory.
const MAX_ALIAS_GROWTH: usize = 100;
const ALIAS_ALLOWANCE: usize = 64 << 20;

pub(super) fn parse(text: &str) -> Result<Node<'_>, SyntaxError> {
    let max_bytes = (text.len() * MAX_ALIAS_GROWTH).min(super::MAX_CATALOG_BYTES) + ALIAS_ALLOWANCE;
    let mut yaml =
        Yaml { parser: Parser::new_from_str(text), anchors: HashMap::new(), bytes: 0, max_aliased: max_bytes };
    let mut root = Node { at: 0, value: Value::Null };
    loop {
        match yaml.event()? {
            (Event::StreamEnd { .. }, _) => return Ok(root),
            (Event::DocumentStart { .. }, at) => match yaml.node(0)? {
                None | Some(Node { value: Value::Null, .. }) => {}
                Some(node) if matches!(root.value, Value::Null) => root = node,
                Some(_) => return Err((at, "a second document begins here; a catalog is one, so remove `---`".into())),
            },
            _ => {}
        }
    }
}

struct Yaml<'a> {
    parser: Parser<'a, StrInput<'a>>,
    /// Each anchored node, and about how much memory it takes.
    anchors: HashMap<usize, (Node<'a>, usize)>,
    bytes: usize,
    /// What aliases may still add.
    max_aliased: usize,
}

fn offset(marker: &Marker) -> Offset {
    marker.byte_offset().unwrap_or(marker.index()) as Offset
}

impl<'a> Yaml<'a> {
    fn event(&mut self) -> Result<(Event<'a>, Offset), SyntaxError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, offset(&span.start))),
            Some(Err(error)) => Err((offset(error.marker()), format!("this is not valid YAML: {}", error.info()))),
            None => Err((0, "the YAML ends too early".into())),
        }
    }

    /// The next node, or `None` at the end of the collection around it.
    fn node(&mut self, depth: usize) -> Result<Option<Node<'a>>, SyntaxError> {
        let (event, at) = self.event()?;
        let bytes_before = self.bytes;
        self.bytes += size_of::<Node>();
        let (value, anchor) = match event {
            _ if depth > MAX_DEPTH => return Err(too_deep(at)),
            Event::Alias { anchor_id, .. } => return self.alias(anchor_id, at).map(Some),
            _ if event.tag().is_some_and(|tag| !tag.is_yaml_core_schema()) => {
                return Err((at, "a value that begins with `!` is a YAML tag; put it in quotes".into()));
            }
            Event::Scalar { value, style, anchor_id, .. } => {
                self.bytes += value.len();
                let is_null = matches!(style, ScalarStyle::Plain { .. })
                    && matches!(&*value, "" | "~" | "null" | "Null" | "NULL");
                (if is_null { Value::Null } else { Value::Text(value) }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } => {
                let items = std::iter::from_fn(|| self.node(depth + 1).transpose());
                (Value::List(items.collect::<Result<_, _>>()?), anchor_id)
            }
            Event::MappingStart { anchor_id, .. } => (Value::Map(self.members(depth + 1)?), anchor_id),
            _ => return Ok(None),
        };
        let node = Node { at, value };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), self.bytes - bytes_before));
        }
        Ok(Some(node))
    }

    fn alias(&mut self, anchor: usize, at: Offset) -> Result<Node<'a>, SyntaxError> {
        let (node, bytes) = self.anchors.get(&anchor).ok_or((at, "an alias cannot be inside its own anchor".into()))?;
        let too_large = || (at, "aliases make this catalog too large; write fewer aliases inside anchors".into());
        self.max_aliased = self.max_aliased.checked_sub(*bytes).ok_or_else(too_large)?;
        if depth_exceeds(node, MAX_DEPTH) {
            return Err(too_deep(at));
        }
        self.bytes += bytes;
        Ok(node.clone())
    }

    fn members(&mut self, depth: usize) -> Result<Box<[Member<'a>]>, SyntaxError> {
        let (mut members, mut merged) = (Vec::new(), Vec::new());
        while let Some(Node { at, value }) = self.node(depth)? {
            let (Value::Text(key), Some(node)) = (value, self.node(depth)?) else {
                return Err((at, "a key must be plain text; check the indentation and the colons".into()));
            };
            match node.value {
                Value::List(sources) if key == "<<" => merged.extend(sources),
                _ if key == "<<" => merged.push(node),
                _ => members.push(Member { at, key, node }),
            }
        }
        for source in merged {
            let Value::Map(inherited) = source.value else {
                return Err((source.at, "`<<` merges only maps; point it at one".into()));
            };
            let own: HashSet<_> = members.iter().map(|member| member.key.clone()).collect();
            members.extend(inherited.into_iter().filter(|member| !own.contains(&member.key)));
        }
        Ok(members.into())
    }
}

fn depth_exceeds(node: &Node<'_>, limit: usize) -> bool {
    match &node.value {
        Value::List(items) => limit == 0 || items.iter().any(|item| depth_exceeds(item, limit - 1)),
        Value::Map(members) => limit == 0 || members.iter().any(|member| depth_exceeds(&member.node, limit - 1)),
        _ => false,
    }
}
