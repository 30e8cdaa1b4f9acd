//! The `loc(…)` of an op or an argument.

use super::Program;
use crate::scan::{Cursor, Token};
use anyhow::Result;

/// The first name and the first place that a location mentions: for JAX, the primitive and its line of Python.
#[derive(Clone, Copy, Default)]
pub(in crate::stablehlo) struct Origin<'s> {
    pub name: Option<&'s str>,
    /// The file, line and column.
    pub point: Option<(&'s str, usize, usize)>,
}

/// Passes over a location, if one is next, and gives its start. Its aliases may be defined further down.
pub(super) fn skip<'s>(cursor: &mut Cursor<'s>) -> Result<Option<Cursor<'s>>> {
    if !cursor.eat_word("loc") {
        return Ok(None);
    }
    let start = *cursor;
    if cursor.sees("(") { cursor.skip().map(|()| Some(start)) } else { Err(cursor.expected("'('")) }
}

impl<'s> Program<'s> {
    /// Reads a location that has been passed over.
    pub fn origin(&self, mut cursor: Cursor<'s>) -> Origin<'s> {
        let (mut origin, mut depth) = (Origin::default(), 0);
        while let Ok(Some(token)) = cursor.token() {
            let found = match token {
                Token::Text(file) if cursor.sees(":") => {
                    let mut number = || if cursor.eat(":") { cursor.number().unwrap_or(0) } else { 0 };
                    Origin { name: None, point: Some((file, number(), number())) }
                }
                Token::Text(name) => Origin { name: Some(name), point: None },
                Token::Word(alias) => self.aliases.get(alias).copied().unwrap_or_default(),
                Token::Open(_) => {
                    depth += 1;
                    continue;
                }
                Token::Close(_) if depth == 1 => break,
                Token::Close(_) => {
                    depth -= 1;
                    continue;
                }
                Token::Other => continue,
            };
            origin = Origin { name: origin.name.or(found.name), point: origin.point.or(found.point) };
        }
        origin
    }
}
