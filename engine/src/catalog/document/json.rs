//! Reads JSON into the tree.

use jiter::{JiterError, Peek};

use super::{MAX_DEPTH, Member, Node, Offset, SyntaxError, Value, too_deep};
use crate::json::JsonReader;

pub(super) fn parse(text: &str) -> Result<Node<'_>, SyntaxError> {
    let mut json = JsonReader::new(text);
    let root = node(&mut json, 0).map_err(|Failure(error)| error)?;
    json.finish().map_err(|error| Failure::from(error).0)?;
    Ok(root)
}

struct Failure(SyntaxError);

impl From<JiterError> for Failure {
    fn from(error: JiterError) -> Failure {
        Failure((error.index as Offset, format!("this is not valid JSON: {}", error.error_type)))
    }
}

fn node<'a>(json: &mut JsonReader<'a>, depth: usize) -> Result<Node<'a>, Failure> {
    let peek = json.peek()?;
    let at = json.position() as Offset;
    let value = match peek {
        _ if depth > MAX_DEPTH => return Err(Failure(too_deep(at))),
        Peek::Array => {
            let mut items = Vec::new();
            json.items::<Failure>(|json| node(json, depth + 1).map(|item| items.push(item)))?;
            Value::List(items.into())
        }
        Peek::Object => {
            let mut members = Vec::new();
            json.members::<Failure>(|json, key| {
                let node = node(json, depth + 1)?;
                members.push(Member { at: json.position_of(&key).map_or(node.at, |at| at as Offset), key, node });
                Ok(())
            })?;
            Value::Map(members.into())
        }
        _ => json.scalar(peek)?.map_or(Value::Null, Value::Text),
    };
    Ok(Node { at, value })
}
