//! A cursor over MLIR text, with errors that have a line and a column.

use anyhow::Result;
use convoy_ir::{Diagnostic, SourcePoint};
use std::fmt::Display;

/// A text file, and where its lines start.
pub(crate) struct File<'s> {
    pub name: &'s str,
    pub text: &'s str,
    lines: Vec<usize>,
}

impl<'s> File<'s> {
    pub fn new(name: &'s str, text: &'s str) -> Self {
        let lines = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { name, text, lines }
    }

    /// The place of a byte.
    pub fn point(&self, at: usize) -> SourcePoint {
        let line = self.lines.partition_point(|&start| start <= at);
        SourcePoint { file: self.name.to_owned(), line, column: at - self.lines[line - 1] + 1 }
    }

    /// A cursor at a place, if that is in this file.
    pub fn cursor_at(&'s self, point: &SourcePoint) -> Option<Cursor<'s>> {
        let at = self.lines.get(point.line.checked_sub(1)?)? + point.column.checked_sub(1)?;
        (point.file == self.name && self.text.is_char_boundary(at)).then_some(Cursor { file: self, at })
    }

    pub fn cursor(&'s self) -> Cursor<'s> {
        Cursor { file: self, at: 0 }
    }

    pub fn error(&self, at: usize, message: impl Display) -> anyhow::Error {
        Diagnostic { point: Some(self.point(at)), name: None, message: format!("{message:#}") }.into()
    }
}

/// A place in a file. Every method first passes over white space and comments.
#[derive(Clone, Copy)]
pub(crate) struct Cursor<'s> {
    pub file: &'s File<'s>,
    at: usize,
}

/// The pieces that text falls into for those who do not parse it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Token<'s> {
    /// A name or a number, with any `%`, `#`, `!`, `^` or `@` before it.
    Word(&'s str),
    /// What stands between quotes, with its escapes.
    Text(&'s str),
    Open(char),
    Close(char),
    Other,
}

impl<'s> Cursor<'s> {
    /// The offset of the next token.
    pub fn offset(&mut self) -> usize {
        loop {
            let rest = self.file.text[self.at..].trim_start();
            self.at = self.file.text.len() - rest.len();
            if !rest.starts_with("//") {
                return self.at;
            }
            self.at += rest.find('\n').unwrap_or(rest.len());
        }
    }

    fn rest(&mut self) -> &'s str {
        &self.file.text[self.offset()..]
    }

    /// What has been read since an offset.
    pub fn since(&self, start: usize) -> &'s str {
        self.file.text[start..self.at].trim_end()
    }

    pub fn is_at_end(&mut self) -> bool {
        self.rest().is_empty()
    }

    /// Whether the next token is the first of its line.
    pub fn starts_line(&mut self) -> bool {
        self.file.text[..self.offset()].trim_end_matches([' ', '\t']).ends_with('\n')
    }

    pub fn sees(&mut self, text: &str) -> bool {
        self.rest().starts_with(text)
    }

    /// Takes this punctuation, if it is next.
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.sees(text);
        self.at += if found { text.len() } else { 0 };
        found
    }

    /// Takes this whole word, if it is next.
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    pub fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(format_args!("'{text}'"))) }
    }

    pub fn expected(&mut self, what: impl Display) -> anyhow::Error {
        let found =
            self.rest().split_whitespace().next().map(|next| next.chars().take(24).collect::<String>());
        let found = found.map_or("the end of the file".to_owned(), |found| format!("'{found}'"));
        self.error(format_args!("expected {what}, but found {found}"))
    }

    pub fn error(&mut self, message: impl Display) -> anyhow::Error {
        self.file.error(self.offset(), message)
    }

    /// The name or number that is next, or nothing.
    pub fn peek_word(&mut self) -> &'s str {
        let rest = self.rest();
        let bytes = rest.as_bytes();
        let is_number = matches!(bytes, [b'0'..=b'9', ..] | [b'-', b'0'..=b'9', ..]);
        let is_value = rest.starts_with('%');
        let belongs = |at: usize| match bytes[at] {
            b'%' | b'#' | b'!' | b'^' | b'@' => at == 0,
            b'-' | b'+' if is_number => at == 0 || matches!(bytes[at - 1], b'e' | b'E'),
            b'-' => is_value,
            byte => byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'$'),
        };
        &rest[..(0..bytes.len()).find(|&at| !belongs(at)).unwrap_or(bytes.len())]
    }

    /// Takes a name or a number. `what` is for the error.
    pub fn word(&mut self, what: &str) -> Result<&'s str> {
        match self.peek_word() {
            "" => Err(self.expected(what)),
            word => {
                self.at += word.len();
                Ok(word)
            }
        }
    }

    pub fn number(&mut self) -> Result<usize> {
        let number = self.peek_word().parse().map_err(|_| self.expected("a whole number"))?;
        self.word("").map(|_| number)
    }

    /// Takes a string, and gives what stands between its quotes.
    pub fn text(&mut self) -> Result<&'s str> {
        let start = self.offset();
        self.expect("\"")?;
        let rest = &self.file.text[self.at..];
        let is_escaped = |end: usize| (end - rest[..end].trim_end_matches('\\').len()) % 2 == 1;
        let end = rest.match_indices('"').map(|(end, _)| end).find(|&end| !is_escaped(end));
        let text = end.map(|end| &rest[..end]).filter(|text| !text.contains('\n'));
        let text = text.ok_or_else(|| self.file.error(start, "this string does not end on its line"))?;
        self.at += text.len() + 1;
        Ok(text)
    }

    /// Takes a name, which may stand in quotes.
    pub fn name(&mut self, what: &str) -> Result<&'s str> {
        if self.sees("\"") { self.text() } else { self.word(what) }
    }

    /// Takes any token; there is none at the end of the file.
    pub fn token(&mut self) -> Result<Option<Token<'s>>> {
        let Some(first) = self.rest().chars().next() else { return Ok(None) };
        if first == '"' {
            return Ok(Some(Token::Text(self.text()?)));
        } else if !self.peek_word().is_empty() {
            return Ok(Some(Token::Word(self.word("")?)));
        } else if ["->", ">=", "<="].iter().any(|sign| self.eat(sign)) {
            return Ok(Some(Token::Other));
        }
        self.at += first.len_utf8();
        Ok(Some(match first {
            '(' | '[' | '{' | '<' => Token::Open(first),
            ')' | ']' | '}' | '>' => Token::Close(first),
            _ => Token::Other,
        }))
    }

    /// Passes over a token or, from an opening bracket, over all up to its match.
    pub fn skip(&mut self) -> Result<()> {
        let (start, mut depth) = (self.offset(), 0usize);
        loop {
            match self.token()? {
                Some(Token::Open(_)) => depth += 1,
                Some(Token::Close(_)) => depth = depth.saturating_sub(1),
                Some(_) => {}
                None => return Err(self.file.error(start, "the file ends before this is closed")),
            }
            if depth == 0 {
                return Ok(());
            }
        }
    }

    /// Takes items with commas between them, and then `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            if !items.is_empty() && !self.eat(",") {
                return Err(self.expected(format_args!("',' or '{close}'")));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }
}

/// The string that a [`Token::Text`] stands for.
pub(crate) fn unescape(text: &str) -> String {
    let (mut bytes, mut rest) = (Vec::new(), text);
    while let Some((plain, escape)) = rest.split_once('\\') {
        let (byte, length) = match escape.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok()) {
            Some(byte) => (byte, 2),
            None if escape.starts_with('n') => (b'\n', 1),
            None if escape.starts_with('t') => (b'\t', 1),
            None if escape.starts_with('"') => (b'"', 1),
            None => (b'\\', usize::from(escape.starts_with('\\'))),
        };
        bytes.extend(plain.bytes().chain([byte]));
        rest = &escape[length..];
    }
    bytes.extend(rest.bytes());
    String::from_utf8_lossy(&bytes).into_owned()
}
