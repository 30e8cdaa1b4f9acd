//! The limit on nesting in MLIR text.

use crate::{Diagnostic, SourcePoint};

/// The deepest nesting of brackets. Parsers recurse on them, and their stack is finite.
const DEEPEST: usize = 200;

/// Refuses MLIR text that is nested too deeply for a parser's stack. Bytecode passes.
pub fn check_nesting(name: &str, source: &[u8]) -> Result<(), Diagnostic> {
    if source.starts_with(b"ML\xefR") {
        return Ok(());
    }
    let mut depth = 0usize;
    // Neither a comment nor a string goes on past its line.
    for (number, line) in source.split(|&byte| byte == b'\n').enumerate() {
        let (mut rest, mut in_string) = (line, false);
        while let [first, after @ ..] = rest {
            rest = after;
            match (in_string, first, after) {
                (true, b'\\', [_, after @ ..])
                | (false, b'-', [b'>', after @ ..])
                | (false, b'<' | b'>', [b'=', after @ ..]) => rest = after,
                (_, b'"', _) => in_string = !in_string,
                (false, b'/', [b'/', ..]) => break,
                (false, b'(' | b'[' | b'{' | b'<', _) => depth += 1,
                (false, b')' | b']' | b'}' | b'>', _) => depth = depth.saturating_sub(1),
                _ => {}
            }
            if depth > DEEPEST {
                let column = line.len() - rest.len();
                return Err(Diagnostic {
                    point: Some(SourcePoint { file: name.to_owned(), line: number + 1, column }),
                    name: None,
                    message: format!("brackets are nested more than {DEEPEST} deep"),
                });
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(text: &str) -> Result<(), String> {
        check_nesting("a.mlir", text.as_bytes()).map_err(|error| error.to_string())
    }

    #[test]
    fn every_kind_of_bracket_counts_up_to_the_limit() {
        let deepest = "([{<".repeat(DEEPEST / 4);
        assert_eq!(check(&format!("{deepest}{}{deepest}", ">}])".repeat(DEEPEST / 4))), Ok(()));
        let refusal = "a.mlir:2:3: brackets are nested more than 200 deep";
        assert_eq!(check(&format!("{deepest}\n  [")), Err(refusal.to_owned()));
    }

    #[test]
    fn strings_comments_and_signs_neither_open_nor_close() {
        let deepest = "[".repeat(DEEPEST);
        for inert in [r#""[""#, r#""\"[""#, r#""]\\""#, r#""//""#, "// [\n", "// ]\n", "->", ">=", "<="] {
            assert_eq!(check(&format!("{deepest}{inert}")), Ok(()), "{inert}");
            assert!(check(&format!("{deepest}{inert}[")).is_err(), "{inert}");
        }
    }

    #[test]
    fn bytecode_is_not_read_as_text() {
        assert_eq!(check_nesting("a.mlirbc", &[b"ML\xefR".as_slice(), &[b'['; 1000]].concat()), Ok(()));
    }
}
