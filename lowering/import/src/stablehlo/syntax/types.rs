//! Types, which stay text until an op needs them.

use crate::scan::Cursor;
use crate::unsupported::refuse;
use anyhow::Result;
use convoy_semantics::TensorType;
use std::fmt;

/// A type as it is written.
#[derive(Clone, Copy)]
pub(in crate::stablehlo) struct Type<'s>(&'s str);

/// A tensor type with StableHLO's signedness.
#[derive(Clone, PartialEq)]
pub(in crate::stablehlo) struct Shaped {
    pub tensor: TensorType,
    pub unsigned: bool,
}

impl Type<'_> {
    pub fn resolve(self) -> Result<Shaped> {
        let unsupported = || refuse(format_args!("with the type {}", self.0));
        let inside = self.0.strip_prefix("tensor<").and_then(|rest| rest.strip_suffix('>'));
        let Some(inside) = inside else { return unsupported() };
        let mut parts: Vec<_> = inside.split('x').map(str::trim).collect();
        if parts.contains(&"?") || parts.contains(&"*") {
            return refuse(format_args!("with the type {}, whose shape is not static", self.0));
        }
        let element = parts.pop().unwrap_or_default();
        let unsigned = element.starts_with("ui");
        let signless = if unsigned || element.starts_with("si") { &element[1..] } else { element };
        let shape: Result<Vec<usize>, _> = parts.into_iter().map(str::parse).collect();
        let (Ok(element), Ok(shape)) = (signless.parse(), shape) else { return unsupported() };
        let tensor = TensorType::new(element, shape);
        tensor.validate().map(|()| Shaped { tensor, unsigned })
    }
}

impl fmt::Display for Shaped {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let signless = self.tensor.to_string();
        f.write_str(&if self.unsigned { signless.replace('i', "ui") } else { signless })
    }
}

pub(super) fn parse<'s>(cursor: &mut Cursor<'s>) -> Result<Type<'s>> {
    let start = cursor.offset();
    if !cursor.peek_word().starts_with(|first: char| first.is_ascii_alphabetic() || first == '!') {
        return Err(cursor.expected("a type"));
    }
    cursor.word("a type")?;
    let mut ahead = *cursor;
    if ahead.sees("<") {
        cursor.skip()?;
    }
    Ok(Type(cursor.since(start)))
}

/// Types with commas between them.
pub(super) fn several<'s>(cursor: &mut Cursor<'s>) -> Result<Vec<Type<'s>>> {
    let mut types = vec![parse(cursor)?];
    while cursor.eat(",") {
        types.push(parse(cursor)?);
    }
    Ok(types)
}

/// One type, or any number of them in parentheses, where each may have attributes.
pub(super) fn group<'s>(cursor: &mut Cursor<'s>) -> Result<Vec<Type<'s>>> {
    if !cursor.eat("(") {
        return Ok(vec![parse(cursor)?]);
    }
    cursor.list(")", |cursor| {
        let ty = parse(cursor)?;
        if cursor.sees("{") { cursor.skip().map(|()| ty) } else { Ok(ty) }
    })
}
