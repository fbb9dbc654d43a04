//! Reads Kubernetes' protobuf encoding as JSON with only the wanted fields, so that each kind keeps one decoder.
//! docs/performance.md has what this gains over asking for JSON.

mod messages;

use k8s_openapi::jiff::Timestamp;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};

pub(super) use messages::{LIST_WITHOUT_ITEMS, POD, STATUS};

pub(super) const ACCEPTED: &str = "application/vnd.kubernetes.protobuf, application/json";
pub(super) const MEDIA_TYPE: &[u8] = b"application/vnd.kubernetes.protobuf";
const MAGIC: &[u8] = b"k8s\0";
const ENVELOPE_CONTENT: u32 = 2;
const LIST_ITEMS: u32 = 2;

#[derive(Debug, thiserror::Error)]
#[error("malformed protobuf")]
pub(super) struct Malformed;

/// The wanted fields of a message: number, name in JSON, and shape.
pub(super) type Fields = &'static [(u32, &'static str, Shape)];

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Text,
    Integer,
    /// An integer that is sent even when it is not set.
    IntegerUnlessZero,
    Flag,
    Time,
    Quantity,
    Message(Fields),
    /// A message whose fields JSON shows among its parent's.
    Inline(Fields),
    List(&'static Shape),
    Map(&'static Shape),
}

#[derive(Clone, Copy)]
enum WireValue<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// The message in an answer's body.
pub(super) fn content(body: &[u8]) -> Result<&[u8], Malformed> {
    let content = WireValue::Bytes(body.strip_prefix(MAGIC).ok_or(Malformed)?).field(ENVELOPE_CONTENT)?.bytes()?;
    // Even an empty list has metadata.
    if content.is_empty() { Err(Malformed) } else { Ok(content) }
}

pub(super) fn items(list: &[u8]) -> Result<Vec<&[u8]>, Malformed> {
    let fields = WireValue::Bytes(list).fields()?;
    fields.into_iter().filter(|(number, _)| *number == LIST_ITEMS).map(|(_, item)| item.bytes()).collect()
}

pub(super) fn to_json(message: &[u8], fields: Fields) -> serde_json::Result<String> {
    serde_json::to_string(&AsJson(Shape::Message(fields), &[(0, WireValue::Bytes(message))]))
}

impl<'a> WireValue<'a> {
    /// A missing field, which reads as zero or as empty.
    const UNSET: WireValue<'a> = WireValue::Bytes(&[]);

    fn number(self) -> Result<i64, Malformed> {
        match self {
            WireValue::Number(bits) => Ok(bits.cast_signed()),
            WireValue::Bytes([]) => Ok(0),
            WireValue::Bytes(_) => Err(Malformed),
        }
    }

    fn bytes(self) -> Result<&'a [u8], Malformed> {
        if let WireValue::Bytes(bytes) = self { Ok(bytes) } else { Err(Malformed) }
    }

    fn field(self, wanted: u32) -> Result<WireValue<'a>, Malformed> {
        let mut found = WireValue::UNSET;
        self.each_field(|number, value| {
            if number == wanted {
                found = value;
            }
        })?;
        Ok(found)
    }

    /// Sorted by number.
    fn fields(self) -> Result<Vec<(u32, WireValue<'a>)>, Malformed> {
        let mut fields = Vec::with_capacity(32);
        self.each_field(|number, value| fields.push((number, value)))?;
        fields.sort_by_key(|(number, _)| *number);
        Ok(fields)
    }

    fn each_field(self, mut take: impl FnMut(u32, WireValue<'a>)) -> Result<(), Malformed> {
        let rest = &mut self.bytes()?;
        while !rest.is_empty() {
            match decode_key(rest)? {
                (number, WireType::Varint) => take(number, WireValue::Number(decode_varint(rest)?)),
                (number, WireType::LengthDelimited) => {
                    let length = prost::decode_length_delimiter(&mut *rest)?;
                    take(number, WireValue::Bytes(rest.split_off(..length).ok_or(Malformed)?));
                }
                (number, other) => skip_field(other, number, rest, DecodeContext::default())?,
            }
        }
        Ok(())
    }
}

impl From<prost::DecodeError> for Malformed {
    fn from(_: prost::DecodeError) -> Malformed {
        Malformed
    }
}

/// Every occurrence of one field.
struct AsJson<'a>(Shape, &'a [(u32, WireValue<'a>)]);

impl<'a> Serialize for AsJson<'a> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let AsJson(shape, all) = *self;
        let last = all.last().map_or(WireValue::UNSET, |(_, value)| *value);
        let part =
            |whole: WireValue<'a>, number: u32| whole.field(number).map_err(S::Error::custom).map(|part| [(0, part)]);
        match shape {
            // Go's JSON encoder replaces what is not UTF-8, too.
            Shape::Text => out.serialize_str(&String::from_utf8_lossy(last.bytes().map_err(S::Error::custom)?)),
            Shape::Integer => last.number().map_err(S::Error::custom)?.serialize(out),
            Shape::IntegerUnlessZero => match last.number().map_err(S::Error::custom)? {
                0 => out.serialize_none(),
                number => number.serialize(out),
            },
            Shape::Flag => (last.number().map_err(S::Error::custom)? != 0).serialize(out),
            Shape::Time if matches!(last, WireValue::Bytes([])) => out.serialize_none(),
            Shape::Time => {
                let seconds = last.field(1).and_then(WireValue::number).map_err(S::Error::custom)?;
                match Timestamp::from_second(seconds) {
                    Ok(time) => out.collect_str(&time),
                    Err(_) => out.collect_str(&Timestamp::MAX),
                }
            }
            Shape::Quantity => AsJson(Shape::Text, &part(last, 1)?).serialize(out),
            Shape::Message(fields) | Shape::Inline(fields) => {
                let mut map = out.serialize_map(None)?;
                write_fields(&mut map, fields, last)?;
                map.end()
            }
            Shape::List(shape) => out.collect_seq(all.chunks(1).map(|item| AsJson(*shape, item))),
            Shape::Map(shape) => {
                let mut map = out.serialize_map(None)?;
                for (_, entry) in all {
                    map.serialize_entry(&AsJson(Shape::Text, &part(*entry, 1)?), &AsJson(*shape, &part(*entry, 2)?))?;
                }
                map.end()
            }
        }
    }
}

fn write_fields<M: SerializeMap>(map: &mut M, fields: Fields, message: WireValue<'_>) -> Result<(), M::Error> {
    for all in message.fields().map_err(M::Error::custom)?.chunk_by(|a, b| a.0 == b.0) {
        match fields.iter().find(|(number, ..)| *number == all[0].0) {
            Some((_, _, Shape::Inline(fields))) => write_fields(map, fields, all[0].1)?,
            Some((_, name, shape)) => map.serialize_entry(name, &AsJson(*shape, all))?,
            None => {}
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use prost::encoding::{encode_key, encode_varint};
    use serde_json::{Value, json};

    use super::*;

    fn nested(number: u32, parts: &[&[u8]]) -> Vec<u8> {
        let (mut bytes, content) = (Vec::new(), parts.concat());
        encode_key(number, WireType::LengthDelimited, &mut bytes);
        encode_varint(content.len() as u64, &mut bytes);
        [bytes, content].concat()
    }

    fn read(pod: &[u8]) -> Value {
        serde_json::from_str(&to_json(pod, POD).unwrap()).unwrap()
    }

    #[test]
    fn unknown_fields_of_every_type_are_skipped_wherever_they_stand() {
        let container = |name: &str| nested(2, &[&nested(1, &[name.as_bytes()])]);
        let unknown: &[u8] = &[0xa0, 0x06, 7, 0xa9, 0x06, 1, 2, 3, 4, 5, 6, 7, 8, 0xb5, 0x06, 1, 2, 3, 4];
        let pod = nested(2, &[&container("a"), unknown, &nested(999, &[b"\xff"]), &container("b")]);
        assert_eq!(read(&pod), json!({"spec": {"containers": [{"name": "a"}, {"name": "b"}]}}));
    }

    #[test]
    fn text_that_is_not_utf8_costs_only_its_bad_bytes() {
        let pod = nested(2, &[&nested(19, &[b"a\xff\"b"])]);
        assert_eq!(read(&pod), json!({"spec": {"schedulerName": "a\u{fffd}\"b"}}));
    }

    #[test]
    fn a_cut_message_is_an_error() {
        let list = nested(LIST_ITEMS, &[&nested(1, &[&nested(1, &[b"web"])])]);
        let body = [MAGIC, &nested(ENVELOPE_CONTENT, &[&list])].concat();
        assert_eq!(read(items(content(&body).unwrap()).unwrap()[0]), json!({"metadata": {"name": "web"}}));
        for length in 0..body.len() {
            assert!(content(&body[..length]).is_err(), "{length}");
        }
    }
}
